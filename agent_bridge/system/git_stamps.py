"""Telling whether a repository's index may have changed, without running git."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# Some file systems date a change only to two seconds, so another one within that time could leave the same stamp.
_COARSEST_DATE_SECONDS = 2
_LINK_PREFIX = b"gitdir: "
_LONGEST_LINK_BYTES = 4096


class Stamp(NamedTuple):
    """What changes whenever a file is written or replaced."""

    path: str
    inode: int
    size: int
    modified_at: float
    changed_at: float


def above(folder: Path) -> list[Stamp]:
    """Return the stamps of every repository that git could take a folder to be in: its `.git`, and its index."""
    real = folder.resolve()
    stamps: list[Stamp] = []
    for parent in (real, *real.parents):
        entry = parent / ".git"
        if own := _stamp(entry):
            directory = _linked_directory(entry) if entry.is_file() else entry
            stamps += filter(None, (own, _stamp(directory), _stamp(directory / "index")))
    return stamps


def are_settled(stamps: list[Stamp]) -> bool:
    """Tell whether any change from now on is sure to give other stamps."""
    return all(time.time() - max(stamp.modified_at, stamp.changed_at) > _COARSEST_DATE_SECONDS for stamp in stamps)


def _linked_directory(entry: Path) -> Path:
    """Return the git directory that the `.git` file of a worktree or a submodule names."""
    with suppress(OSError, ValueError), entry.open("rb") as file:
        named = file.read(_LONGEST_LINK_BYTES).removeprefix(_LINK_PREFIX).rstrip(b"\r\n")
        return entry.parent / os.fsdecode(named)
    return entry


def _stamp(path: Path) -> Stamp | None:
    with suppress(OSError, ValueError):
        status = path.stat()
        return Stamp(str(path), status.st_ino, status.st_size, status.st_mtime, status.st_ctime)
    return None
