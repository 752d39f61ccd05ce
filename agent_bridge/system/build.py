"""Which installation of this program a process runs, so that an upgrade can replace it."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from agent_bridge.protocol import version as version_module
from agent_bridge.protocol.version import __version__


class Build(NamedTuple):
    version: str
    file: str = ""
    """One file of the installation. It is empty if only the version is known."""
    stamp: str = ""
    """This changes when that file is installed anew, which an upgrade from git does without a new version."""

    @classmethod
    def from_stored(cls, stored: Any) -> "Build | None":
        is_valid = isinstance(stored, list) and [type(field) for field in stored] == [str, str, str]
        return cls(*stored) if is_valid else None

    def is_superseded(self, by_version: str = __version__) -> bool:
        """Tell whether its installation has changed or gone, or is older than another.

        Two installations that are both in use do not supersede each other in turn: the newer one stays.
        """
        if self.file and _stamp_of(self.file) != self.stamp:
            return True
        return _numbers(self.version) < _numbers(by_version)


def _stamp_of(file: str) -> str:
    try:
        status = Path(file).stat()
    except (OSError, ValueError):
        return ""
    return f"{status.st_ino}-{status.st_mtime_ns}"


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]{1,9}", text)[:3]]


CURRENT = Build(__version__, version_module.__file__, _stamp_of(version_module.__file__))
