"""Reading the log that an agent's process writes."""

import time
from collections.abc import Iterator
from pathlib import Path

_FOLLOW_SECONDS = 0.2


class AgentLog:
    """Owns a reader's position in one agent's log. Use it from one thread at a time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._position = 0

    def tail(self, count: int) -> list[str]:
        """Return the last lines, which may reach back into the file from before the latest rotation."""
        rotated = _read(self._path.with_name(f"{self._path.name}.1"))
        current = _read(self._path)
        self._position = len(current)
        return [*_lines(rotated), *_lines(current)][-count:]

    def follow(self) -> Iterator[list[str]]:
        """Yield the whole lines that are written after `tail`, until the agent is deleted."""
        while self._path.parent.exists():
            time.sleep(_FOLLOW_SECONDS)
            yield self.new_lines()

    def new_lines(self) -> list[str]:
        """Return the whole lines that have been written since the last call."""
        try:
            with self._path.open("rb") as file:
                # A shorter file is a new one, after a rotation.
                if self._path.stat().st_size < self._position:
                    self._position = 0
                file.seek(self._position)
                written = file.read()
        except FileNotFoundError:
            return []
        whole = written[: written.rfind(b"\n") + 1]
        self._position += len(whole)
        return _lines(whole)


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _lines(data: bytes) -> list[str]:
    return data.decode(errors="replace").splitlines()
