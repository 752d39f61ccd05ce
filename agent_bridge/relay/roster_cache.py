"""The rosters that a relay has read, so that a request need not replay every entry of its bridge."""

from typing import NamedTuple

from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.roster import Member, Roster

from .store import Store


class _Cached(NamedTuple):
    roster: Roster
    last_seq: int
    """The seq of the roster's last entry, by which the roster is known to be what the storage holds."""


class RosterCache:
    """Owns this process's copy of each bridge's roster. Whichever threads may call the store may call it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._cached: dict[str, _Cached] = {}

    def get(self, bridge: str, peer: str | None = None) -> Roster:
        """Return the roster that the storage holds. With `peer`, refuse unless that peer is or was in it."""
        roster, last_seq = self._cached.get(bridge) or (Roster(), 0)
        # Another process may have added to the roster, and a restore or a failed commit may have taken from it.
        if self._store.last_entry(bridge) != (len(roster) - 1, last_seq):
            roster = self._reload(bridge, roster, last_seq)
        if peer and not roster:
            raise Invalid("unknown_bridge", "This relay does not hold that bridge.")
        if peer and peer not in roster.members:
            raise Invalid("unknown_peer", "That peer is not in this relay's roster.")
        return roster

    def cached(self, bridge: str) -> Roster | None:
        """Return a roster without reading the storage. It may be out of date."""
        cached = self._cached.get(bridge)
        return cached.roster if cached else None

    def cached_member(self, bridge: str, peer: str) -> Member | None:
        """Return a member without reading the storage. It may be out of date, but a peer's keys never change."""
        cached = self._cached.get(bridge)
        return cached.roster.members.get(peer) if cached else None

    def forget(self, bridge: str) -> None:
        self._cached.pop(bridge, None)

    def _reload(self, bridge: str, cached: Roster, last_seq: int) -> Roster:
        """Bring the cache up to date. If the cached roster's last entry is still stored, read only what follows."""
        stored = self._store.entries(bridge, len(cached) - 1) if cached else []
        if stored and stored[0][0] == last_seq:
            roster = cached.replay(raw for _, raw in stored[1:])
        else:
            stored = self._store.entries(bridge, 0)
            roster = Roster().replay(raw for _, raw in stored)
        if stored:
            newest_seq, _ = stored[-1]
            self._cached[bridge] = _Cached(roster, newest_seq)
        else:
            self.forget(bridge)
        return roster
