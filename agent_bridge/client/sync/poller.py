"""The job that keeps one poll open."""

import threading
from collections.abc import Callable
from contextlib import closing

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol.errors import Unreachable
from agent_bridge.protocol.wire import Call
from agent_bridge.states import Way
from agent_bridge.system import backoff
from agent_bridge.system.scheduling import Clock, Job, Pause

from .exchange import Exchange
from .faults import RETRY_SECONDS, Faults
from .states import Event, PollStatus, SyncState
from .transfers import Meter
from .transport import Hangup

_FIRST_RETRY_SECONDS = 0.1
# Every try through a tunnel counts against its quota. Tries on loopback or the LAN are free.
_LONGEST_NEARBY_RETRY_SECONDS = 2.0
_LONGEST_FAR_RETRY_SECONDS = 20.0
_LONGEST_UNHURRIED_RETRY_SECONDS = 300.0
# A poll that lasted this long was sound, so its end is no reason to back off further.
_STEADY_SECONDS = 5


class Poller:
    """Holds one poll open until it is stopped, and owns that poll's status. Any thread may call it."""

    def __init__(
        self,
        peer_dir: PeerDir,
        exchange: Exchange,
        call: Call,
        clock: Clock,
        faults: Faults,
        on_change: Callable[[], None],
    ) -> None:
        """`call` says what to poll for. `on_change` is called after each update and each change of status."""
        self._peer_dir = peer_dir
        self._exchange = exchange
        self._call = call
        self._clock = clock
        self._faults = faults
        self._on_change = on_change
        self._hangup = Hangup()
        self._retry_now = threading.Event()
        self._is_stopped = False
        self._tries = 0
        self._open_call = call
        self._meter = Meter(peer_dir, Way.DOWNLOAD)
        self.status = PollStatus()
        self.is_awaited = True
        """Some caller is waiting for what the poll brings."""

    @property
    def is_failing(self) -> bool:
        return self.status.outage is not None or self._faults.has(self)

    def run(self) -> Job:
        while True:
            self._retry_now.clear()
            # The new Hangup is made before anything is read, so that a concurrent `reconnect` or `stop` is not lost.
            self._hangup = Hangup()
            if self._is_stopped:
                self._faults.clear(self)
                return
            try:
                if self._peer_dir.state.is_drained:
                    self._note(Event.DRAINED)
                    return
                yield from self._try_once(self._hangup)
                pause = self._next_pause()
            except Exception as fault:
                self._faults.record(self, fault)
                self._note(Event.CRASHED)
                pause = RETRY_SECONDS
            yield Pause(pause, self._retry_now)

    def stop(self) -> None:
        self._is_stopped = True
        self.reconnect()

    def reconnect(self) -> None:
        self._retry_now.set()
        self._hangup()

    def retry_now(self) -> None:
        """Cut short the pause after an outage."""
        if self.status.state is SyncState.OFFLINE:
            self._retry_now.set()

    def change_call(self, call: Call) -> None:
        if call == self._call:
            return
        self._call = call
        # A new poll would start a download again. Only a claim to be listening that has become false is worth that.
        if self._meter.is_active and not self._open_call.listening:
            return
        if call.listening:
            # A new listener needs the relay's word of now, and this connection may have died unnoticed.
            self.status = self.status._replace(is_settled=False)
        if self.status.is_connected:
            self._tries = 0
        self.reconnect()

    def _try_once(self, hangup: Hangup) -> Job:
        started = self._clock.monotonic()
        self._tries += 1
        try:
            yield from self._hold_open(hangup)
            self._note(Event.CLOSED)
        except Unreachable as outage:
            self._faults.clear(self)
            self._note(Event.CLOSED if hangup.requested else Event.FAILED, outage)
        if self._clock.monotonic() - started > _STEADY_SECONDS and self.status.is_settled:
            self._tries = 1

    def _hold_open(self, hangup: Hangup) -> Job:
        self._open_call = self._call
        with closing(self._meter), self._exchange.poll(self._open_call, hangup, self._meter.note) as updates:
            self._note(Event.OPENED)
            for update in updates:
                if update is not None:
                    self._faults.clear(self)
                    self._note_end_of_membership()
                    self._note(Event.PAGE if update.more else Event.LAST_PAGE)
                if self._call != self._open_call:
                    self.reconnect()
                    return
                yield Pause(0, self._retry_now)

    def _note_end_of_membership(self) -> None:
        if self._peer_dir.ended:
            self._note(Event.DRAINED if self._peer_dir.state.is_drained else Event.BRIDGE_ENDED)

    def _next_pause(self) -> float:
        if self._peer_dir.address.is_nearby:
            longest = _LONGEST_NEARBY_RETRY_SECONDS
        elif self.is_awaited or self._peer_dir.journal.outbox.has_due():
            longest = _LONGEST_FAR_RETRY_SECONDS
        else:
            longest = _LONGEST_UNHURRIED_RETRY_SECONDS
        return backoff.pause_after(max(1, self._tries), first=_FIRST_RETRY_SECONDS, longest=longest)

    def _note(self, event: Event, outage: Unreachable | None = None) -> None:
        self.status = self.status.after(event, outage)
        self._on_change()
