"""Opening a team relay's storage by its URL, and what its operator can see of it and do to it."""

import re
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Roster
from agent_bridge.relay.sqlite_store import SqliteStore
from agent_bridge.relay.store import Holding, News, Store, delete_unused
from agent_bridge.system import clock, extras, files
from agent_bridge.system.context import Context

# Where a relay stores its bridges: a PostgreSQL URL, or a SQLite file.
Location = str | Path


class BridgeSummary(NamedTuple):
    """What an operator sees of one bridge. The fields are the JSON keys of `relay list`."""

    id: str
    host: str
    """The host's role."""
    peers: int
    queued_bytes: int
    records: int
    active_at: datetime
    closed_at: datetime | None


def locate(context: Context, given: str | None) -> Location:
    """Return the PostgreSQL URL or the SQLite file that `--db` names, or else the default one."""
    named = given or context.env.get("AGENT_BRIDGE_RELAY_DB")
    if not named:
        return context.data_dir / "relay.db"
    if re.match(r"postgres(ql)?://", named):
        extras.require("postgres")
        return named
    is_other_url = "://" in named.removeprefix("sqlite://")
    is_connection_string = re.search(r"(^|\s)(host|dbname|user|password) *=", named)
    if is_other_url or is_connection_string:
        raise BridgeError("usage", "--db is no kind of database that the relay uses.", "Give a file, or postgresql://…")
    # Three slashes are followed by a relative path, and four by an absolute one.
    path = re.sub(r"^sqlite:///?", "", named)
    return context.absolute(context.expand_home(path))


def open_store(location: Location, *, create: bool = True) -> Store:
    """Open the store at a location that `locate` returned. Without `create`, a relay must have used it before."""
    if isinstance(location, str):
        # psycopg is an optional extra.
        from agent_bridge.relay.postgres_store import PostgresStore

        return PostgresStore(location, create=create)
    if not (create or location.exists()):
        raise BridgeError(
            "no_database", f"There is no relay database at {location}.", "Give the --db that it is served with."
        )
    files.make_folder(location.parent, parents=True)
    return SqliteStore(location)


def bridges(location: Location) -> list[BridgeSummary]:
    """Return every bridge, the most recently active first."""
    with closing(open_store(location, create=False)) as store:
        return _list_bridges(store, "")


def purge(location: Location, prefix: str | None, *, closed: bool, idle_ms: int | None) -> list[BridgeSummary]:
    """Delete the bridges that meet every condition that is given, and return them."""
    with closing(open_store(location, create=False)) as store:
        chosen = _list_bridges(store, (prefix or "").strip().lower())
        if prefix is not None and (len(chosen) != 1 or not prefix.strip()):
            cause = "Several bridges start that way." if chosen else "No bridge has that id."
            raise BridgeError("unknown_bridge", cause, "See the ids: agent-bridge relay list")
        if closed:
            chosen = [bridge for bridge in chosen if bridge.closed_at]
        if idle_ms is not None:
            idle_since = clock.now_ms() - idle_ms
            chosen = [bridge for bridge in chosen if clock.to_ms(bridge.active_at) <= idle_since]
        for bridge in chosen:
            with store.transaction(bridge.id):
                store.purge(bridge.id)
                store.announce(News(bridge.id, None))
        if chosen:
            delete_unused(store)
        return chosen


def _list_bridges(store: Store, prefix: str) -> list[BridgeSummary]:
    """Return the bridges whose ids start with `prefix`, the most recently active first."""
    found = []
    for bridge, holding in store.bridges().items():
        if not bridge.startswith(prefix):
            continue
        roster = Roster().replay(raw for _, raw in store.entries(bridge, 0))
        if roster:
            found.append(_summarise(store, roster, holding))
    return sorted(found, key=lambda summary: summary.active_at, reverse=True)


def _summarise(store: Store, roster: Roster, holding: Holding) -> BridgeSummary:
    # A seq is the time at which it was taken, in microseconds.
    written_at = holding.last_seq // 1000
    seen_at = [store.activity(roster.bridge_id, member.id).seen_at or 0 for member in roster.present]
    return BridgeSummary(
        id=roster.bridge_id,
        host=roster.members[roster.host].role,
        peers=len(roster.present),
        queued_bytes=holding.size,
        records=holding.records,
        active_at=clock.to_datetime(max(written_at, *seen_at)),
        closed_at=None if holding.closed_at is None else clock.to_datetime(holding.closed_at),
    )
