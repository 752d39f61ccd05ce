"""What the relay has said of each peer, and when."""

import threading
from collections.abc import Iterable
from typing import NamedTuple

from agent_bridge.protocol.wire import Presence
from agent_bridge.states import RelayEvidence


class Sighting(NamedTuple):
    """What the relay once said of one peer."""

    presence: Presence
    heard_at: int
    """When the relay said so, by this machine's clock. The ages in `presence` count back from then."""
    as_of: float
    """The monotonic time that orders sightings. An answer may be slow, so for a request it is when that was sent."""

    @property
    def listening(self) -> bool:
        return self.presence.listening

    @property
    def seen_at(self) -> int | None:
        return self._moment(self.presence.seen_ago)

    @property
    def woke_at(self) -> int | None:
        return self._moment(self.presence.woke_ago)

    @property
    def evidence(self) -> RelayEvidence:
        return RelayEvidence(self.listening, self.presence.daemon, self.woke_at)

    def _moment(self, ago: int | None) -> int | None:
        return None if ago is None else max(0, self.heard_at - ago)


class PresenceCache:
    """Holds the latest sighting of each peer. Any thread may call it.

    The engine empties it when it cannot reach the relay, so that nobody is shown as listening on old evidence.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sightings: dict[str, Sighting] = {}
        self._marks: dict[str, int] = {}
        self._mark = 0

    def of(self, peer: str) -> Sighting | None:
        return self._sightings.get(peer)

    def is_listening(self, peer: str) -> bool:
        sighting = self.of(peer)
        return sighting is not None and sighting.listening

    def everyone(self) -> dict[str, Sighting]:
        with self._lock:
            return dict(self._sightings)

    def mark(self) -> int:
        """Return a value for `has_heard_since`."""
        return self._mark

    def has_heard_since(self, mark: int, peer: str) -> bool:
        return self._marks.get(peer, 0) > mark

    def add(self, sightings: Iterable[Sighting]) -> None:
        """Record what the relay has said to this process or another, unless something later is known."""
        with self._lock:
            for sighting in sightings:
                known = self.of(sighting.presence.peer)
                if known is None or (known.as_of <= sighting.as_of and known != sighting):
                    self._store(sighting)

    def forget(self) -> None:
        with self._lock:
            self._sightings.clear()
            self._marks.clear()

    def _store(self, sighting: Sighting) -> None:
        self._mark += 1
        self._sightings[sighting.presence.peer] = sighting
        self._marks[sighting.presence.peer] = self._mark
