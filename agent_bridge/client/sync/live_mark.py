"""Showing a peer's other processes that its journal is up to date."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import locks


class LiveMark:
    """Owns the lock that the holder of the mail poll keeps while that poll is live. Any thread may call it."""

    def __init__(self, path: Path, is_live: Callable[[], bool]) -> None:
        self._file_lock = locks.Lock(path)
        self._is_live = is_live
        self._thread_lock = threading.Lock()
        self._is_held = False

    def refresh(self) -> None:
        """Take or release the lock, to match this process's poll."""
        with self._thread_lock:
            if not self._is_live():
                self._file_lock.release()
                self._is_held = False
            elif not self._is_held:
                # Without the mark, other processes only ask the relay themselves.
                with suppress(BridgeError):
                    self._is_held = self._file_lock.acquire()

    def is_held_by_anyone(self) -> bool:
        return locks.is_held(self._file_lock.path)
