"""Private copies of one send's large files, so that what the guards search is what goes."""

import hashlib
import os
import shutil
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from agent_bridge.protocol import limits
from agent_bridge.system import files, locks


class Staged(NamedTuple):
    """One copy, which lasts as long as its `Staging`."""

    path: Path
    size: int
    sha256: str
    staging: "Staging"


class Staging:
    """Owns one folder of copies, and deletes it when it is closed or let go of. One thread may call it."""

    def __init__(self, parent: Path) -> None:
        """`parent` holds the folders of all sends, and is private to the peer."""
        sweep(files.make_folder(parent))
        self.folder = parent / os.urandom(8).hex()
        lock = locks.Lock(self.folder.with_suffix(".lock"))
        lock.acquire(timeout=1)
        files.make_folder(self.folder)
        self.close = weakref.finalize(self, _remove, self.folder, lock)

    def new_path(self) -> Path:
        return self.folder / os.urandom(8).hex()

    def copy(self, read: Callable[[int], bytes], size: int) -> Staged:
        """Copy a stream's first `size` bytes. A log that is still being written may have more by now."""
        files.require_room(self.folder, size)
        path = self.new_path()
        digest = hashlib.sha256()
        copied = 0
        with creating(path) as target, ThreadPoolExecutor(1) as hasher:
            while piece := read(min(4 * limits.MIB, size - copied)):
                hashing = hasher.submit(digest.update, piece)
                copied += target.write(piece)
                hashing.result()
        return Staged(path, copied, digest.hexdigest(), self)

    def write(self, fill: Callable[[IO[bytes]], None]) -> Staged:
        """Return the file that `fill` writes."""
        path = self.new_path()
        with creating(path) as target:
            fill(target)
        with path.open("rb") as written:
            digest = hashlib.file_digest(written, "sha256")
        return Staged(path, path.stat().st_size, digest.hexdigest(), self)


@contextmanager
def creating(path: Path) -> Iterator[IO[bytes]]:
    with files.writing(path), os.fdopen(files.open_private(path, os.O_RDWR | os.O_EXCL), "r+b") as file:
        yield file


def sweep(parent: Path) -> None:
    """Delete what sends that were killed have left."""
    for folder in parent.glob("*/"):
        lock = locks.Lock(folder.with_suffix(".lock"))
        if folder.is_dir() and lock.acquire():
            _remove(folder, lock)


def _remove(folder: Path, lock: locks.Lock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    lock.release()
    lock.path.unlink(missing_ok=True)
