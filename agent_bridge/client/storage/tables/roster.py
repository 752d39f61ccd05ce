"""The roster's entries."""

from agent_bridge.protocol.roster import Roster
from agent_bridge.system.database import Database

# No setting has a key with a space.
_ROSTER = "the roster"


class RosterTable:
    """Stores verified entries, and keeps the roster that they add up to."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._roster = Roster()
        self._last_entry = b""

    def roster(self) -> Roster:
        """Return the current roster. Only the entries that are new since the last call are replayed."""
        return self._db.remembered(_ROSTER, self._read_roster)

    def bridge_id(self) -> str:
        """Return the bridge's id, which never changes, and so is read only once."""
        return (self._roster or self.roster()).bridge_id

    def raw(self, start: int, most: int = -1) -> list[bytes]:
        """Return the signed entries from number `start` on."""
        return self._db.column("SELECT raw FROM entries WHERE n >= ? ORDER BY n LIMIT ?", start, most)

    def raw_with_seq(self, start: int) -> list[tuple[int, bytes]]:
        """Return them each with its seq. The host's own first entry has none, and is given 0."""
        rows = self._db.rows("SELECT seq, raw FROM entries WHERE n >= ? ORDER BY n", start)
        return [(row["seq"] or 0, row["raw"]) for row in rows]

    def seq_of(self, n: int) -> int | None:
        seq: int | None = self._db.value("SELECT seq FROM entries WHERE n = ?", n)
        return seq

    def add(self, n: int, seq: int | None, raw: bytes) -> None:
        self._db.insert("entries", n=n, seq=seq, raw=raw)
        self._db.forget(_ROSTER)

    def _read_roster(self) -> Roster:
        stored = self.raw(max(0, len(self._roster) - 1))
        if self._roster and stored[:1] == [self._last_entry]:
            self._roster = self._roster.replay(stored[1:])
        else:
            # This is the first call, or a rollback has taken entries away.
            stored = self.raw(0)
            self._roster = Roster().replay(stored)
        self._last_entry = stored[-1] if stored else b""
        return self._roster
