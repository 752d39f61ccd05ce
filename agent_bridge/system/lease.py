"""A lock that can be taken from a holder that has stopped, such as a process suspended with Ctrl-Z."""

import os
from contextlib import suppress
from pathlib import Path

from agent_bridge.protocol.errors import BridgeError

from .locks import Lock
from .scheduling import Clock

_RENEW_SECONDS = 1.0


class Lease:
    """Chooses one of several processes for a job that any of them could do. Only one thread may call it.

    The holder touches the lock's file to show that it is running. To take the lease over, another process deletes
    the file and locks a new one, and the former holder gives the job up when it next looks. So a lease saves work, and
    must not be relied on for safety: two processes can hold it for a moment.
    """

    def __init__(self, path: Path, clock: Clock) -> None:
        self._lock = Lock(path)
        self._clock = clock
        self._inode: int | None = None
        self._renewed_at = 0.0
        self._last_sign_of_holder: object = None
        self._waiting_since: float | None = None

    def hold(self, *, take_over_after: float, even_if_running: bool = False) -> bool:
        """Take or keep the lease, without blocking, and return whether this process has it. Call it twice a second.

        It is taken over from a holder that has not renewed it in `take_over_after` seconds, or with
        `even_if_running`, from any holder after that long.
        """
        try:
            if self._inode is not None and self._renew():
                return True
            if self._acquire():
                return True
            if not self._has_waited(take_over_after, even_if_running):
                return False
            self._lock.path.unlink(missing_ok=True)
            return self._acquire()
        except (BridgeError, OSError):
            # On a full disk, or on Windows where an open file cannot be deleted, twice is better than not at all.
            return True

    def release(self) -> None:
        self._inode = None
        self._waiting_since = None
        self._lock.release()

    def _acquire(self) -> bool:
        if not self._lock.acquire():
            return False
        self._inode = self._lock.inode()
        self._waiting_since = None
        return self._renew()

    def _renew(self) -> bool:
        """Return whether the lease is still this process's."""
        status = self._status()
        if status is None or status.st_ino != self._inode:
            self.release()
            return False
        if self._clock.monotonic() - self._renewed_at >= _RENEW_SECONDS:
            self._renewed_at = self._clock.monotonic()
            os.utime(self._lock.path)
        return True

    def _has_waited(self, seconds: float, even_if_running: bool) -> bool:
        status = self._status()
        sign = status and (status.st_ino, status.st_mtime_ns)
        has_renewed = sign != self._last_sign_of_holder
        self._last_sign_of_holder = sign
        if self._waiting_since is None or (has_renewed and not even_if_running):
            self._waiting_since = self._clock.monotonic()
        return self._clock.monotonic() - self._waiting_since >= seconds

    def _status(self) -> os.stat_result | None:
        with suppress(FileNotFoundError):
            return self._lock.path.stat()
        return None
