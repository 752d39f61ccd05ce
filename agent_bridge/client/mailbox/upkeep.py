"""What has to be done as time passes: reporting presence, chasing replies, and calling the user."""

import time
from collections.abc import Hashable, Iterable
from typing import TypeVar

from agent_bridge.client.sync.engine import SyncEngine
from agent_bridge.system import sandbox

from . import own_presence, presence_reports, reminders, turns, user_calls
from .outbox import Outbox

T = TypeVar("T", bound=Hashable)

# A state that passes sooner than this, such as the gap between two listeners, is not worth a request or a call.
STEADY_SECONDS = 3.5


class Upkeep:
    """Looks over one peer at each `step`. The daemon steps it, or with none, a listener. One thread may call it.

    It remembers only how long things have stood. What has been told is in the journal, so nothing is told twice.
    """

    def __init__(self, engine: SyncEngine, steady_seconds: float = STEADY_SECONDS) -> None:
        self._engine = engine
        self._peer_dir = engine.peer_dir
        self._outbox = Outbox(engine.peer_dir)
        self._steady_seconds = steady_seconds
        self._first_seen: dict[str, dict[Hashable, float]] = {}

    def step(self) -> None:
        peer_dir = self._peer_dir
        if peer_dir.ended or peer_dir.is_service or sandbox.is_present(peer_dir.context.env):
            return
        own_presence.take_back_unshown(peer_dir)
        state = own_presence.of(peer_dir)
        if news := self._steady("reports", presence_reports.untold(peer_dir, state).items()):
            presence_reports.queue(self._outbox, dict(news))
        needs = user_calls.needs(peer_dir, state)
        user_calls.call(peer_dir, needs, set(self._steady("needs", needs)))
        turns.follow_up(self._outbox)
        reminders.report_overdue(self._engine)

    def _steady(self, kind: str, current: Iterable[T]) -> list[T]:
        """Return those of the things of one kind that every step has seen for long enough."""
        now = time.monotonic()
        earlier = self._first_seen.get(kind, {})
        since = {thing: earlier.get(thing, now) for thing in current}
        self._first_seen[kind] = dict(since.items())
        return [thing for thing in since if now - since[thing] >= self._steady_seconds]
