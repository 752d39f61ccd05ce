"""When the relay ends a poll. A proxy that holds replies back passes one on only once it has ended."""

from agent_bridge.protocol import limits, wire
from agent_bridge.protocol.wire import Call, Presence, Update

# A client that cannot ask for batches gives up on a poll whose reply has not begun within 5 s.
_ACK_SECONDS = 4
# Each poll counts as its peer's being seen, so if every sighting were news, two watchers would end each other's.
_SEEN_STEP_MS = 60_000
# Two readings of one moment differ by the time that it took to read them.
_WOKE_STEP_MS = 1000


class PollTerm:
    """Follows the updates of one poll, and says until when it lasts. Times are monotonic, and are passed in."""

    __slots__ = (
        "_ack_deadline",
        "_call",
        "_deadline",
        "_first_presence",
        "_is_first",
        "_needs_acks",
        "mail_at",
        "started_at",
    )

    def __init__(self, call: Call, now: float, *, needs_acks: bool = False) -> None:
        """With `needs_acks`, mail that is not acknowledged soon is taken to be stuck in a proxy, and ends the poll."""
        self._call = Call(roster=call.roster, batch=call.batch, watch=call.watch, known=call.known)
        self._deadline = now + min(call.hold or limits.POLL_SECONDS, limits.POLL_SECONDS)
        self._needs_acks = needs_acks
        self._ack_deadline: float | None = None
        self._first_presence: tuple[Presence, ...] = ()
        self._is_first = True
        self.started_at = now
        self.mail_at: float | None = None
        """When the poll last carried an envelope."""

    @property
    def deadline(self) -> float:
        return min(self._deadline, self._ack_deadline or self._deadline)

    @property
    def ends_with_presence(self) -> bool:
        """Whether a last update is due at the deadline, since the ages in an earlier one would be out of date."""
        return self._call.batch and self._call.watch

    def note_acks(self) -> None:
        self._ack_deadline = None

    def pass_on(self, update: Update, now: float) -> Update | None:
        """Return what to send for the poll's next update, and bring the deadline forward if that ends it."""
        is_first = self._is_first
        self._is_first = False
        if any(item.envelope for item in update.mail):
            self.mail_at = now
            if self._needs_acks and self._ack_deadline is None:
                self._ack_deadline = now + _ACK_SECONDS
        if not self._call.batch or now >= self._deadline:
            return update
        if is_first and update.more:
            # The first update has little room, and a full page follows it.
            return update
        if self._is_news(update, now):
            self._deadline = now
            return update
        if not is_first:
            return None
        # This update shows a client whether its path streams. If it does not, presence would be old when it arrived.
        self._first_presence = update.presence
        return update._replace(presence=())

    def _is_news(self, update: Update, now: float) -> bool:
        if update.entries or update.mail or update.receipts or update.forgotten or update.length < self._call.roster:
            return True
        if not self._call.watch:
            return False
        if wire.presence_digest(update.presence) != self._call.known:
            return True
        elapsed = round(1000 * (now - self.started_at))
        return any(
            _has_moved(old.woke_ago, new.woke_ago, elapsed, _WOKE_STEP_MS)
            or (not new.listening and _has_moved(old.seen_ago, new.seen_ago, elapsed, _SEEN_STEP_MS))
            for old, new in zip(self._first_presence, update.presence, strict=False)
        )


def _has_moved(old_age: int | None, new_age: int | None, elapsed: int, step: int) -> bool:
    """Return whether a moment is over `step` later than it was, given its age at two times `elapsed` apart."""
    if old_age is None or new_age is None:
        return old_age != new_age
    return old_age + elapsed - new_age > step
