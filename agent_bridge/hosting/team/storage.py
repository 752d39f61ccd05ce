"""Opening a team relay's storage by its URL, and what its operator can see of it and do to it."""

import os
import re
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Roster
from agent_bridge.relay.sqlite_store import SqliteStore
from agent_bridge.relay.store import News, Store
from agent_bridge.system import clock, extras, files


class Held(NamedTuple):
    id: str
    host: str
    """Its role."""
    peers: int
    queued_bytes: int
    records: int
    active_at: datetime
    closed_at: datetime | None


def located(given: str | None) -> str | Path:
    """A PostgreSQL URL, or a SQLite file."""
    named = given or os.environ.get("AGENT_BRIDGE_RELAY_DB")
    if not named:
        return files.data_folder() / "relay.db"
    if re.match(r"postgres(ql)?://", named):
        extras.require("postgres")
        return named
    if "://" in named.removeprefix("sqlite://") or re.search(r"(^|\s)(host|dbname|user|password) *=", named):
        raise BridgeError("usage", "--db is no kind of database that the relay uses.", "Give a file, or postgresql://…")
    # Three slashes are followed by a relative path, and four by an absolute one.
    return Path(re.sub(r"^sqlite:///?", "", named)).expanduser().absolute()


def open_store(place: str | Path, *, create: bool = True) -> Store:
    if isinstance(place, str):
        from agent_bridge.relay.postgres_store import PostgresStore

        return PostgresStore(place, create=create)
    if not (create or place.exists()):
        raise BridgeError(
            "no_database", f"There is no relay database at {place}.", "Give the --db that it is served with."
        )
    files.make_folder(place.parent, parents=True)
    return SqliteStore(place)


def bridges(place: str | Path) -> list[Held]:
    with closing(open_store(place, create=False)) as store:
        return _described(store, "")


def purge(place: str | Path, prefix: str | None, *, closed: bool, idle_ms: int | None) -> list[Held]:
    """Delete the bridges that meet every condition that is given."""
    with closing(open_store(place, create=False)) as store:
        chosen = _described(store, (prefix or "").strip().lower())
        if prefix is not None and (len(chosen) != 1 or not prefix.strip()):
            cause = "Several bridges start that way." if chosen else "No bridge has that id."
            raise BridgeError("unknown_bridge", cause, "See the ids: agent-bridge relay list")
        chosen = [one for one in chosen if one.closed_at or not closed]
        chosen = [one for one in chosen if idle_ms is None or clock.now_ms() - clock.to_ms(one.active_at) >= idle_ms]
        for one in chosen:
            with store.transaction(one.id):
                store.purge(one.id)
                store.announce(News(one.id, None))
        return chosen


def _described(store: Store, prefix: str) -> list[Held]:
    found = []
    for bridge, held in store.bridges().items():
        if bridge.startswith(prefix) and (roster := Roster().replay(raw for _, raw in store.entries(bridge, 0))):
            seen = (store.activity(bridge, member.id).seen_at or 0 for member in roster.present)
            active_at = clock.to_datetime(max(held.last_seq // 1000, *seen))
            closed_at = None if held.closed_at is None else clock.to_datetime(held.closed_at)
            host = roster.members[roster.host].role
            found.append(Held(bridge, host, len(roster.present), held.size, held.records, active_at, closed_at))
    return sorted(found, key=lambda one: one.active_at, reverse=True)
