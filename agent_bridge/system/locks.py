"""Operating-system locks. One ends with its holder, so a held lock is the only proof that a process lives."""

import os
import sys
import time
from pathlib import Path

from . import files

if sys.platform == "win32":
    from filelock import lock_descriptor, unlock_descriptor
else:
    # Here filelock makes the same one call, and loading it would add 5% to every command.
    import fcntl

    def lock_descriptor(descriptor: int, *, blocking: bool) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
        except BlockingIOError:
            return False
        return True

    def unlock_descriptor(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


_RETRY_SECONDS = 0.005


class Lock:
    """Excludes other `Lock` objects too, in this process or any other."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None

    def acquire(self, patience: float = 0) -> bool:
        deadline = time.monotonic() + patience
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

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            unlock_descriptor(descriptor)
            os.close(descriptor)


def is_held(path: Path) -> bool:
    """Probing takes the lock for an instant, so whoever wants to keep it needs some patience."""
    if not path.exists():
        return False
    probe = Lock(path)
    # A second look, in case the first met another probe.
    if not probe.acquire(patience=_RETRY_SECONDS / 2):
        return True
    probe.release()
    return False
