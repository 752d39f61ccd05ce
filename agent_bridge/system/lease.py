"""A lock that can be taken from a holder that has stopped, such as a process suspended with Ctrl-Z."""

import os
from contextlib import suppress
from pathlib import Path

from agent_bridge.protocol.errors import BridgeError

from .locks import Lock, is_held
from .scheduling import Clock

_RENEW_SECONDS = 1.0
# A holder renews within a tick of its being due, so this allows for a busy machine.
_RECENT_SECONDS = 3.0
# A new holder has locked the file a moment before it first renews, so an old date alone is not enough to go on.
_SECOND_LOOK_SECONDS = 1.0
# In an outage every holder fails, and passing the lease round quickly would undo their backoff. So a process waits
# longer each time that it loses the lease while failing, up to this.
_LONGEST_WAIT_SECONDS = 60.0
_NS_IN_A_MS = 1_000_000


class Lease:
    """Chooses one of several processes for a job that any of them could do. Only one thread may call it.

    The holder dates the lock's file for as long as it is doing the job. To take the lease over, another process deletes
    the file and locks a new one, and the former holder gives the job up when it next looks. So a lease saves work, and
    must not be relied on for safety: two processes can hold it for a moment.
    """

    def __init__(self, path: Path, clock: Clock) -> None:
        self._lock = Lock(path)
        self._clock = clock
        self._inode: int | None = None
        self._renewed_at = 0.0
        self._losses = 0
        """How often in a row this process has lost the lease while it was failing."""
        self._last_seen: os.stat_result | None = None
        self._waiting_since: float | None = None

    def hold(self, *, take_over_after: float, even_if_running: bool = False, is_failing: bool = False) -> bool:
        """Take or keep the lease, without blocking, and return whether this process has it. Call it twice a second.

        It is taken over from a holder that has not renewed it in `take_over_after` seconds, or with `even_if_running`,
        from any holder after that long. A holder that `is_failing` at the job does not renew, so that another may try.
        """
        try:
            if self._inode is not None:
                # A lost lease's file is not made again at once, since its folder may be half deleted.
                return self._keep(is_failing=is_failing)
            if self._acquire():
                return True
            if not self._may_take_over(take_over_after, even_if_running):
                return False
            self._lock.path.unlink(missing_ok=True)
            return self._acquire()
        except (BridgeError, OSError):
            # On a full disk, or on Windows where an open file cannot be deleted, twice is better than not at all.
            return True

    def release(self) -> None:
        self._losses = 0
        self._let_go()

    def is_held_by_anyone(self) -> bool:
        return is_held(self._lock.path)

    def is_recently_renewed(self) -> bool:
        """Tell whether its holder, in whichever process, has just shown that it is doing the job."""
        status = self._status()
        return status is not None and self._age(status) <= _RECENT_SECONDS

    def _let_go(self) -> None:
        self._inode = None
        self._waiting_since = None
        self._lock.release()

    def _acquire(self) -> bool:
        if not self._lock.acquire():
            return False
        self._inode = self._lock.inode()
        self._waiting_since = None
        self._last_seen = None
        self._renew()
        return self._keep(is_failing=False)

    def _keep(self, *, is_failing: bool) -> bool:
        """Return whether the lease is still this process's, and renew it if that is due."""
        status = self._status()
        if status is None or status.st_ino != self._inode:
            self._losses += is_failing
            self._let_go()
            return False
        if not is_failing and self._clock.monotonic() - self._renewed_at >= _RENEW_SECONDS:
            self._losses = 0
            self._renew()
        return True

    def _renew(self) -> None:
        self._renewed_at = self._clock.monotonic()
        now = self._clock.now_ms() * _NS_IN_A_MS
        # Another process may just have deleted the file to take over, which `_keep` notices.
        with suppress(FileNotFoundError):
            os.utime(self._lock.path, ns=(now, now))

    def _may_take_over(self, seconds: float, even_if_running: bool) -> bool:
        status = self._status()
        before = self._last_seen
        self._last_seen = status
        is_same_holder = status is not None and before is not None and status.st_ino == before.st_ino
        has_changed = _date_of(status) != _date_of(before)
        if is_same_holder and has_changed:
            # The holder is doing the job, so any outage is over.
            self._losses = 0
        if self._waiting_since is None or (has_changed and not even_if_running):
            self._waiting_since = self._clock.monotonic()
        waited = self._clock.monotonic() - self._waiting_since
        if even_if_running or status is None:
            return waited >= seconds
        if self._losses:
            seconds = min(seconds * self._losses**2, _LONGEST_WAIT_SECONDS)
        return waited >= _SECOND_LOOK_SECONDS and max(waited, self._age(status)) >= seconds

    def _age(self, status: os.stat_result) -> float:
        return (self._clock.now_ms() - status.st_mtime_ns // _NS_IN_A_MS) / 1000

    def _status(self) -> os.stat_result | None:
        with suppress(FileNotFoundError):
            return self._lock.path.stat()
        return None


def _date_of(status: os.stat_result | None) -> int | None:
    return None if status is None else status.st_mtime_ns
