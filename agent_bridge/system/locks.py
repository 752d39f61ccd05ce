"""Operating-system locks. One ends with its holder, so a held lock is the only proof that a process lives."""

import os
import sys
import time
from pathlib import Path

from . import files

if sys.platform == "win32":
    from filelock import lock_descriptor, unlock_descriptor

    from .windows_locks import can_share as _can_share
else:
    # On POSIX filelock makes the same one call, and loading it would add 5% to every command.
    import fcntl

    def lock_descriptor(descriptor: int, *, blocking: bool) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
        except BlockingIOError:
            return False
        return True

    def unlock_descriptor(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)

    def _can_share(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


_RETRY_SECONDS = 0.005


class Lock:
    """An exclusive lock on a file. While it is held, it owns a descriptor of that file.

    It excludes every other `Lock` on the file, in this process or any other, and it is not re-entrant. Threads that
    compete for the file should each have their own.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None

    def acquire(self, timeout: float = 0) -> bool:
        """Try for up to `timeout` seconds to take the lock, and return whether that worked."""
        deadline = time.monotonic() + timeout
        descriptor = files.open_private(self.path)
        try:
            with files.writing(self.path):
                while not lock_descriptor(descriptor, blocking=False):
                    if time.monotonic() >= deadline:
                        return False
                    time.sleep(_RETRY_SECONDS)
            self._descriptor = descriptor
            return True
        finally:
            if self._descriptor != descriptor:
                os.close(descriptor)

    def inode(self) -> int | None:
        """Return the inode of the file that is locked, which may have been deleted since."""
        return None if self._descriptor is None else os.fstat(self._descriptor).st_ino

    def release(self) -> None:
        """Let go of the lock, if it is held."""
        descriptor = self._descriptor
        self._descriptor = None
        if descriptor is not None:
            unlock_descriptor(descriptor)
            os.close(descriptor)


def is_held(path: Path) -> bool:
    """Return whether anyone holds the lock on a file.

    Probing takes the lock for an instant, so whoever wants to keep it must acquire it with a timeout.
    """
    try:
        with files.open_to_read(path) as file:
            # A shared lock lets any number of probes through at once, so that none takes another for the holder.
            return not _can_share(file.fileno())
    except (FileNotFoundError, NotADirectoryError):
        return False
