"""A file in a client's settings folder that is wholly ours, such as a policy or a plugin."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_bridge.system import files

from .client import Change


class OwnFile(NamedTuple):
    path: Path
    content: str
    name: str
    """What `setup` calls it."""

    def is_current(self) -> bool:
        # Git may have changed the line endings.
        return self.path.is_file() and self.path.read_bytes().splitlines() == self.content.encode().splitlines()

    def install(self) -> list[Change]:
        if self.is_current():
            return []
        done = "updated" if self.path.exists() else "added"
        files.write_shared(self.path, self.content.encode())
        return [Change(self.path, f"{done} {self.name}")]

    def uninstall(self) -> list[Change]:
        if not self.path.is_file():
            return []
        remove_file(self.path)
        return [Change(self.path, f"removed {self.name}")]


def remove_file(path: Path) -> None:
    """Remove a file, and its folder if that leaves it empty."""
    files.delete(path)
    with suppress(OSError):
        path.parent.rmdir()
