"""Showing a peer's other processes that its journal is up to date."""

import threading
from collections.abc import Callable
from pathlib import Path

from agent_bridge.system.lease import Lease
from agent_bridge.system.scheduling import Clock

_ABANDONED_SECONDS = 5.0


class LiveMark:
    """Owns the lease that the holder of the mail poll keeps while that poll is live. Any thread may call it."""

    def __init__(self, path: Path, clock: Clock, is_live: Callable[[], bool]) -> None:
        self._lease = Lease(path, clock)
        self._is_live = is_live
        self._lock = threading.Lock()

    def refresh(self) -> None:
        """Take, renew or release the lease, to match this process's poll."""
        with self._lock:
            if self._is_live():
                self._lease.hold(take_over_after=_ABANDONED_SECONDS)
            else:
                self._lease.release()

    def is_shown_by_anyone(self) -> bool:
        # A process that is suspended keeps the lease, and stops renewing it.
        return self._lease.is_held_by_anyone() and self._lease.is_recently_renewed()
