"""The job that keeps one poll open, in whichever way the path to the relay allows."""

import math
import threading
from collections.abc import Callable
from contextlib import closing
from enum import Enum, auto

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol import limits, wire
from agent_bridge.protocol.errors import Unreachable
from agent_bridge.protocol.wire import Call, Update
from agent_bridge.states import Way
from agent_bridge.system import backoff
from agent_bridge.system.scheduling import Clock, Job, Pause

from .exchange import Exchange
from .faults import RETRY_SECONDS, Faults
from .path import SHORTEST_CUT_SECONDS, Cut, PathMemory, PollMode
from .poll_timing import PollTiming
from .relay_client import RelayClient
from .states import Event, PollStatus, SyncState
from .transfers import Meter
from .transport import STREAM_SILENCE_SECONDS, SYNC_SECONDS, Hangup, Refused
from .unread_poll import UnreadPoll

_FIRST_RETRY_SECONDS = 0.1
# Every try through a tunnel counts against its quota. Tries on loopback or the LAN are free.
_LONGEST_NEARBY_RETRY_SECONDS = 2.0
_LONGEST_FAR_RETRY_SECONDS = 20.0
_LONGEST_UNHURRIED_RETRY_SECONDS = 300.0
# A poll that lasted this long was sound, so its end is no reason to back off further.
_STEADY_SECONDS = 5
# A batch may arrive this long after its hold is over, on top of the time that a plain request takes.
_BATCH_DELAY_SECONDS = 5
# After this many brief batches in a row, each waits a moment, so that no relay can keep this job spinning.
_MOST_HURRIED_BATCHES = 20
_HURRIED_PAUSE_SECONDS = 0.5
# The pause between syncs is this share of the time since the last news, within the bounds below.
_SYNC_PAUSE_SHARE = 0.1
_SHORTEST_SYNC_PAUSE_SECONDS = 1.0
_LONGEST_SYNC_PAUSE_SECONDS = 20.0
# Even with nothing else to do, a shorter pause would use up a free ngrok account's requests.
_LONGEST_NGROK_SYNC_PAUSE_SECONDS = 180.0


class _Sequel(Enum):
    """What follows a try."""

    RETRY = auto()
    """A fresh try, after a pause."""
    RENEW = auto()
    """The relay has ended the poll as it was asked to. The next carries on from it, and the state stays as it is."""
    PROBE = auto()
    """The stream was silent, and a plain request has to show whether a proxy or the relay is the cause."""


class Poller:
    """Holds one poll open until it is stopped, and owns that poll's status. Any thread may call it."""

    def __init__(
        self,
        peer_dir: PeerDir,
        relay: RelayClient,
        exchange: Exchange,
        call: Call,
        clock: Clock,
        faults: Faults,
        on_change: Callable[[], None],
    ) -> None:
        """`call` says what to poll for. `on_change` is called after each update and each change of status."""
        self._peer_dir = peer_dir
        self._relay = relay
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
        self._memory = PathMemory(peer_dir)
        self._sequel = _Sequel.RETRY
        self._last_cut: Cut | None = None
        self._hurried_batches = 0
        self._round_trip = 0.0
        self._known_presence: str | None = None
        self._heard_at = -math.inf
        self._busy_at = clock.monotonic()
        self.status = PollStatus()
        self.is_awaited = True
        """Some caller is waiting for what the poll brings."""

    @property
    def is_failing(self) -> bool:
        return self.status.outage is not None or self._faults.has(self)

    @property
    def is_streaming(self) -> bool:
        """Whether the backlog is stored, and whatever the relay gets from now on comes at once."""
        return self.status.is_live and self._memory.path.mode is PollMode.STREAM and not self._meter.is_active

    @property
    def silence(self) -> float:
        """The seconds since the relay was last heard."""
        return self._clock.monotonic() - self._heard_at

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
                self._sequel = _Sequel.RETRY
                self._note(Event.CRASHED)
                pause = RETRY_SECONDS
            yield Pause(pause, self._retry_now)

    def stop(self) -> None:
        self._is_stopped = True
        self.reconnect()

    def reconnect(self) -> None:
        self._sequel = _Sequel.RETRY
        # The pause between syncs looks at the hangup once it is cut short, so the hangup comes first.
        self._hangup()
        self._retry_now.set()

    def retry_now(self) -> None:
        """Cut short the pause after an outage, or between two syncs."""
        self._busy_at = self._clock.monotonic()
        if self.status.state is SyncState.OFFLINE or self._memory.path.mode is PollMode.SYNCS:
            self._retry_now.set()

    def change_call(self, call: Call) -> None:
        if call == self._call:
            return
        self._call = call
        # A new poll would start a download again. Only a claim to be listening that has become false is worth that.
        if self._meter.is_active and not self._open_call.listening:
            return
        # A poll that has ended makes no further try, which could settle it again.
        if call.listening and self.status.state is not SyncState.ENDED:
            # A new listener needs the relay's word of now, and this connection may have died unnoticed.
            self.status = self.status._replace(is_settled=False)
        if self.status.is_connected:
            self._tries = 0
        self.reconnect()

    def _try_once(self, hangup: Hangup) -> Job:
        started = self._clock.monotonic()
        sequel = self._sequel
        self._sequel = _Sequel.RETRY
        self._tries += 1
        self._open_call = self._call
        self._memory.recall(self._relay.address)
        try:
            if sequel is _Sequel.PROBE:
                answer = self._exchange.call("sync", Call(batch=True), SYNC_SECONDS)
                self._memory.learn(self._memory.path.held_back(has_batches=answer.batches))
            is_up_to_date = sequel is _Sequel.RENEW and self.status.is_settled
            if self._memory.path.mode is not PollMode.STREAM and not is_up_to_date:
                yield from self._catch_up(hangup)
            if self._memory.path.mode is PollMode.SYNCS:
                yield from self._sync_at_intervals(hangup)
            elif not self._is_superseded(hangup):
                yield from self._hold_open(hangup)
            if self._sequel is not _Sequel.RENEW:
                self._note(Event.CLOSED)
        except Unreachable as outage:
            self._faults.clear(self)
            self._last_cut = None
            self._note(Event.CLOSED if hangup.requested else Event.FAILED, outage)
        if self._sequel is _Sequel.RENEW:
            self._tries = 0
        elif self._clock.monotonic() - started > _STEADY_SECONDS and self.status.is_settled:
            self._tries = 1

    def _hold_open(self, hangup: Hangup) -> Job:
        """Make one poll, and learn from the way in which it ends."""
        path = self._memory.path
        now = self._clock.now_ms()
        if self._last_cut:
            # If this poll is answered, the cut was no outage, and by then it is too late to ask for a shorter one.
            path = path.after_cut(self._last_cut, now)
        call = self._open_call._replace(hold=path.hold_at(now))
        timing = PollTiming(self._clock, hangup)
        silence = None
        if path.mode is PollMode.BATCHES:
            call = call._replace(batch=True, known=self._known_presence)
            silence = (call.hold or 0) + self._round_trip + _BATCH_DELAY_SECONDS
        else:
            self._clock.start(timing.end_if_held_back())
        failure = None
        try:
            with closing(timing):
                yield from self._receive(call, hangup, timing, silence)
        except Unreachable as error:
            failure = error
        was_working = hangup.body_sent if call.batch else timing.is_caught_up
        is_on_time = timing.age > (call.hold or limits.POLL_SECONDS) - 1
        if timing.is_held_back:
            self._sequel = _Sequel.PROBE
        elif hangup.requested:
            return
        elif failure is None and was_working and (is_on_time or (call.batch and timing.has_news)):
            self._renew(timing)
        elif was_working and timing.age >= SHORTEST_CUT_SECONDS and not isinstance(failure, Refused):
            # Only the next try can tell a proxy's cut from an outage.
            is_silent = timing.age - timing.age_when_heard >= (silence or STREAM_SILENCE_SECONDS)
            lasted = timing.age_when_heard if is_silent else timing.age
            self._last_cut = Cut(lasted, is_silent, opened_at=now, noticed_at=self._clock.now_ms())
        elif failure:
            raise failure

    def _receive(self, call: Call, hangup: Hangup, timing: PollTiming, silence: float | None) -> Job:
        def progress(done: int, size: int) -> None:
            timing.note_bytes(done, size)
            self._heard_at = self._clock.monotonic()
            self._meter.note(done, size)

        with closing(self._meter), self._exchange.poll(call, hangup, progress, silence) as updates:
            self._note(Event.OPENED)
            for update in updates:
                timing.note_frame(update)
                if update is not None:
                    self._note_update(update)
                if self._call != self._open_call:
                    self.reconnect()
                    return
                if call.hold and not call.batch and timing.age >= call.hold and update is None:
                    # An older relay does not know `hold`, and would let the stream run into the cut.
                    return
                yield Pause(0, self._retry_now)

    def _renew(self, timing: PollTiming) -> None:
        # The peer's other poll may have learnt something while this one was open.
        self._memory.recall(self._relay.address)
        path = self._memory.path.after_lasting(timing.age, self._clock.now_ms())
        self._memory.learn(path.streaming() if timing.has_streamed else path)
        self._hurried_batches = self._hurried_batches + 1 if timing.age < _HURRIED_PAUSE_SECONDS else 0
        self._sequel = _Sequel.RENEW

    def _catch_up(self, hangup: Hangup) -> Job:
        """Fetch the backlog with syncs, which are answered at once on any path."""
        is_watching = self._open_call.watch
        while not self._is_superseded(hangup):
            asked_at = self._clock.monotonic()
            update = self._exchange.fetch(Call(fetch=not is_watching, presence=is_watching, batch=True))
            self._round_trip = min(self._clock.monotonic() - asked_at, SYNC_SECONDS)
            self._memory.learn(self._memory.path.held_back(has_batches=update.batches))
            if not self.status.is_live:
                self._note(Event.OPENED)
            self._note_update(update)
            if not update.more:
                return
            self._hurried_batches += 1
            yield Pause(self._pause_between_batches(), self._retry_now)

    def _sync_at_intervals(self, hangup: Hangup) -> Job:
        streams = threading.Event()

        def on_streaming() -> None:
            streams.set()
            self._retry_now.set()

        unread = UnreadPoll(self._relay, self._exchange.with_reports(self._open_call), self._clock, on_streaming)
        with closing(unread):
            self._clock.start(unread.run())
            while self._memory.path.mode is PollMode.SYNCS and not self._is_superseded(hangup):
                yield Pause(self._pause_between_syncs(), self._retry_now)
                self._retry_now.clear()
                if streams.is_set():
                    self._memory.learn(self._memory.path.streaming())
                else:
                    yield from self._catch_up(hangup)

    def _is_superseded(self, hangup: Hangup) -> bool:
        return hangup.requested or self._call != self._open_call or self.status.state is SyncState.ENDED

    def _note_update(self, update: Update) -> None:
        self._heard_at = self._clock.monotonic()
        if update.mail or update.receipts or update.entries:
            self._busy_at = self._heard_at
        if update.presence:
            self._known_presence = wire.presence_digest(update.presence)
        if cut := self._last_cut:
            self._last_cut = None
            self._memory.learn(self._memory.path.after_cut(cut, self._clock.now_ms()))
        self._faults.clear(self)
        self._note_end_of_membership()
        self._note(Event.PAGE if update.more else Event.LAST_PAGE)

    def _note_end_of_membership(self) -> None:
        if self._peer_dir.ended:
            self._note(Event.DRAINED if self._peer_dir.state.is_drained else Event.BRIDGE_ENDED)

    def _pause_between_batches(self) -> float:
        return _HURRIED_PAUSE_SECONDS if self._hurried_batches > _MOST_HURRIED_BATCHES else 0

    def _pause_between_syncs(self) -> float:
        address = self._relay.address
        if address.is_nearby:
            longest = _SHORTEST_SYNC_PAUSE_SECONDS
        elif ".ngrok" in address.host:
            longest = _LONGEST_NGROK_SYNC_PAUSE_SECONDS
        else:
            longest = _LONGEST_SYNC_PAUSE_SECONDS
        quiet = self._clock.monotonic() - self._busy_at
        return min(longest, max(_SHORTEST_SYNC_PAUSE_SECONDS, quiet * _SYNC_PAUSE_SHARE))

    def _next_pause(self) -> float:
        if self._sequel is not _Sequel.RETRY:
            return self._pause_between_batches()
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
