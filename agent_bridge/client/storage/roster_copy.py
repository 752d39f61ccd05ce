"""A copy of each hosted bridge's roster, in the user's data folder.

A project that is restored from a backup has an older roster than its peers, and the next entry that its host wrote
would fork it. The copy is outside the project, so the host can catch up from it first. It holds no secret. Keeping it
is best effort, since a sandbox or a full disk may prevent it.
"""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Roster, entry_hash
from agent_bridge.protocol.wire import Update
from agent_bridge.system import files
from agent_bridge.system.context import Context
from agent_bridge.system.database import Database

_MIGRATIONS = ("CREATE TABLE entries (n INTEGER PRIMARY KEY, seq INTEGER NOT NULL, raw BLOB NOT NULL)",)


def save(context: Context, roster: Roster, entries_from: Callable[[int], Sequence[tuple[int, bytes]]]) -> bool:
    """Bring the copy up to this roster, and return whether that worked. `entries_from(n)` gives each with its seq."""
    if roster.closed:
        discard(context, roster)
        return False
    try:
        files.make_folder(_path(context, roster).parent, parents=True)
        with closing(_open(context, roster)) as db, db.transaction():
            start = _shared_length(db, roster)
            if start < len(roster):
                db.run("DELETE FROM entries WHERE n >= ?", start)
                for n, (seq, raw) in enumerate(entries_from(start), start):
                    db.insert("entries", n=n, seq=seq, raw=raw)
    except (BridgeError, OSError) as error:
        if isinstance(error, BridgeError) and error.code == "database_damaged":
            _delete(context, roster)
        return False
    return True


def later_entries(context: Context, roster: Roster) -> Update | None:
    """Return the entries that follow this roster, verified, as a relay would give them. None if there is no copy."""
    try:
        if not _path(context, roster).exists():
            return None
        with closing(_open(context, roster)) as db:
            rows = db.rows("SELECT seq, raw FROM entries WHERE n >= ? ORDER BY n", len(roster))
        for row in rows:
            roster = roster.extend(row["raw"])
    except (BridgeError, OSError):
        return None
    return Update(len(roster), roster.head, tuple((row["seq"], row["raw"]) for row in rows))


def discard(context: Context, roster: Roster) -> None:
    """Delete an ended bridge's copy. After a kick an empty mark stays, so that no backup opens that bridge again."""
    if any(member.kicked for member in roster.members.values()):
        with suppress(BridgeError, OSError):
            files.write(_path(context, roster).with_suffix(".closed"), b"")
    _delete(context, roster)


def is_marked_closed(context: Context, roster: Roster) -> bool:
    with suppress(OSError):
        return _path(context, roster).with_suffix(".closed").exists()
    return False


def _shared_length(db: Database, roster: Roster) -> int:
    """Return how much of the roster the copy has, or 0 if the two have forked."""
    last = db.row("SELECT n, raw FROM entries WHERE n < ? ORDER BY n DESC LIMIT 1", len(roster))
    if last and entry_hash(last["raw"]) == roster.hashes[last["n"]]:
        return int(last["n"]) + 1
    return 0


def _open(context: Context, roster: Roster) -> Database:
    db = Database(_path(context, roster))
    db.migrate("roster_copy", _MIGRATIONS)
    return db


def _delete(context: Context, roster: Roster) -> None:
    for suffix in (".db", ".db-journal"):
        with suppress(OSError):
            _path(context, roster).with_suffix(suffix).unlink()


def _path(context: Context, roster: Roster) -> Path:
    return context.data_dir / "rosters" / f"{roster.bridge_id}.db"
