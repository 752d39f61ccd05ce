"""The background job that moves large files while this process holds the mail poll."""

import logging
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.tables.transfers import Phase, StoredTransfer
from agent_bridge.client.sync.faults import RETRY_SECONDS
from agent_bridge.client.sync.relay_client import RelayClient
from agent_bridge.system import memory
from agent_bridge.system.scheduling import Clock, Job, Pause

if TYPE_CHECKING:
    from .runner import Runner

log = logging.getLogger(__name__)

_LONGEST_PAUSE_SECONDS = 300.0
_BUSY_SECONDS = 0.5


class Mover:
    """Gives each unfinished transfer a request in turn, so that a large one holds up no other. Any thread may call it.

    Its faults are logged and tried again. They are not the engine's, since they must never stop mail.
    """

    def __init__(self, peer_dir: PeerDir, relay: RelayClient, clock: Clock, is_connected: Callable[[], bool]) -> None:
        self._peer_dir = peer_dir
        self._relay = relay
        self._clock = clock
        self._is_connected = is_connected
        self._may_have_work = threading.Event()
        self._is_stopped = False
        self._is_busy = False
        self._runners: dict[tuple[str, int], Runner] = {}
        self._last_fault = ""

    def run(self) -> Job:
        try:
            while True:
                self._may_have_work.clear()
                if self._is_stopped:
                    return
                pause = self._step_safely()
                self._set_busy(pause is not None and pause < _BUSY_SECONDS)
                yield Pause(pause, self._may_have_work)
        finally:
            self._set_busy(False)
            self._drop_runners(but=set())

    def wake(self) -> None:
        self._may_have_work.set()

    def stop(self) -> None:
        self._is_stopped = True
        self.wake()

    def _set_busy(self, is_busy: bool) -> None:
        if is_busy != self._is_busy:
            self._is_busy = is_busy
            memory.set_transferring(is_busy)

    def _step_safely(self) -> float | None:
        try:
            return self._step()
        except Exception as fault:
            if repr(fault) != self._last_fault:
                log.exception("a large file could not be moved, and will be tried again")
            self._last_fault = repr(fault)
            self._drop_runners(but=set())
            return RETRY_SECONDS

    def _step(self) -> float | None:
        """Step what is due, and return the seconds until more is."""
        wanted = list(filter(self._has_work, self._peer_dir.journal.transfers.unfinished()))
        self._drop_runners(but={transfer.key for transfer in wanted})
        if not wanted:
            return None
        from .runner import Runner  # Most peers never have a large file.

        # A closed bridge's relay ends the poll, and still hands over files for a while.
        if not (self._is_connected() or self._peer_dir.ended):
            for runner in self._runners.values():
                runner.close()
                runner.retry_now()
            return None
        for transfer in wanted:
            if transfer.key not in self._runners:
                runner = Runner(self._peer_dir, self._relay, transfer, self._clock, _LONGEST_PAUSE_SECONDS)
                self._runners[transfer.key] = runner
            runner = self._runners[transfer.key]
            if runner.phase is not transfer.phase:
                # Another process has changed it, as `retract` does, and its pause may have grown to an hour.
                runner.phase = transfer.phase
                runner.retry_now()
            if not self._is_stopped and runner.due_at <= self._clock.monotonic():
                runner.step()
        return max(0, min(runner.due_at for runner in self._runners.values()) - self._clock.monotonic())

    def _has_work(self, transfer: StoredTransfer) -> bool:
        return transfer.phase is not Phase.ON_REQUEST or self._clock.now_ms() > transfer.expires_at

    def _drop_runners(self, but: set[tuple[str, int]]) -> None:
        for key in self._runners.keys() - but:
            self._runners.pop(key).close()
