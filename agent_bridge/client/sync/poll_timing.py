"""When the parts of one poll's reply arrive, which is all the evidence there is of a proxy that holds replies back."""

import threading

from agent_bridge.protocol.wire import Update
from agent_bridge.system.scheduling import Clock, Job, Pause

from .transport import Hangup

# A relay sends a poll's first update at once, so this is time enough for it on a path that streams.
FIRST_UPDATE_SECONDS = 3.0
# A proxy that waits for its buffer to fill stops in the middle of a backlog, and so may a slow link, for less long.
_BACKLOG_STALL_SECONDS = 10.0
_TICK_SECONDS = 0.25


class PollTiming:
    """Owns the times of one poll. The poll's thread calls it, and `end_if_held_back` runs as a job of its own."""

    def __init__(self, clock: Clock, hangup: Hangup) -> None:
        self._clock = clock
        self._hangup = hangup
        self._started_at = clock.monotonic()
        self._first_update_at: float | None = None
        self._is_storing = False
        self._has_mail = False
        self._stop_watching = threading.Event()
        self.heard_at: float | None = None
        self.has_news = False
        self.is_caught_up = False
        self.is_held_back = False

    @property
    def age(self) -> float:
        return self._clock.monotonic() - self._started_at

    @property
    def age_when_heard(self) -> float:
        return 0 if self.heard_at is None else self.heard_at - self._started_at

    @property
    def has_streamed(self) -> bool:
        """Whether the first update came long before now, with no download between them to explain that."""
        if self._first_update_at is None or self._has_mail:
            return False
        delay = self._first_update_at - self._started_at
        return delay < FIRST_UPDATE_SECONDS < self.age - delay

    def note_bytes(self, done: int, size: int) -> None:
        self.heard_at = self._clock.monotonic()
        self._is_storing = done >= size

    def note_frame(self, update: Update | None) -> None:
        """Record an update once it is stored, or a heartbeat."""
        self._is_storing = False
        if update is None:
            return
        self.heard_at = self._clock.monotonic()
        if self._first_update_at is None:
            self._first_update_at = self.heard_at
        self._has_mail |= bool(update.mail or update.entries)
        self.has_news |= self._has_mail or bool(update.receipts or update.presence) or update.forgotten
        if not update.more:
            self.is_caught_up = True
            self.close()

    def close(self) -> None:
        self._stop_watching.set()

    def end_if_held_back(self) -> Job:
        """Hang up on a stream that goes silent before it has handed over the backlog."""
        silence = 0.0
        heard_at = None
        while not self._stop_watching.is_set():
            if silence >= (FIRST_UPDATE_SECONDS if heard_at is None else _BACKLOG_STALL_SECONDS):
                self.is_held_back = not self._hangup.requested
                self._hangup()
                return
            yield Pause(_TICK_SECONDS, self._stop_watching)
            # Ticks are counted, because the time for which this process was suspended is no silence of the relay's.
            is_waiting = self._hangup.body_sent and not self._is_storing and self.heard_at == heard_at
            silence = silence + _TICK_SECONDS if is_waiting else 0
            heard_at = self.heard_at
