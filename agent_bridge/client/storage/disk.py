"""What a state folder takes of the disk, and deleting its old files."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent_bridge.system import files

# Reports are left out, since they are what a person keeps.
_PRUNED_FOLDERS = ("attachments", "bodies", "previews", "outbox")
_IN_TRANSIT_FOLDERS = {"transfers", "staging", "relay.db.blobs"}


class DiskUse(NamedTuple):
    """In bytes. The fields are the keys of `disk` in `status`."""

    files: int
    """Attachments, drafts, reports and logs."""
    databases: int
    in_transit: int
    """Large files on their way, which go by themselves."""

    @property
    def total(self) -> int:
        return sum(self)


def use(folder: Path) -> DiskUse:
    sizes = dict.fromkeys(DiskUse._fields, 0)
    for path, status in _files_under(folder):
        parts = path.relative_to(folder).parts
        kind = "files"
        if parts[0] in ("peers", "relay") and not _IN_TRANSIT_FOLDERS.isdisjoint(parts):
            kind = "in_transit"
        elif parts[0] in ("peers", "relay") and ".db" in path.name:
            kind = "databases"
        sizes[kind] += status.st_size
    return DiskUse(**sizes)


def reports_size(folder: Path) -> int:
    return sum(status.st_size for _, status in _files_under(folder / "reports"))


def old_files(folder: Path, before_ms: int, kept: Collection[Path]) -> dict[Path, int]:
    """Return the size of each attachment, saved body and draft that was last written before a moment."""
    found = (entry for name in _PRUNED_FOLDERS for entry in _files_under(folder / name))
    return {path: status.st_size for path, status in found if status.st_mtime * 1000 <= before_ms and path not in kept}


def delete(folder: Path, paths: Collection[Path]) -> None:
    """Delete files, and the folders that this leaves empty inside the state folder's own."""
    for path in paths:
        with files.writing(path):
            path.unlink(missing_ok=True)
        with suppress(OSError):
            for above in path.parents[: len(path.relative_to(folder).parts) - 2]:
                above.rmdir()


def _files_under(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield every file, and follow no link."""
    for parent, _, names in () if folder.is_symlink() else os.walk(folder):
        for name in names:
            with suppress(OSError):
                yield Path(parent, name), Path(parent, name).lstat()
