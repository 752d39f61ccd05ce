"""The statements that every message runs, in SQL that SQLite and PostgreSQL both take.

Each is written for one row or key, and names the types of its parameters, so that PostgreSQL can run it for many.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from operator import itemgetter
from typing import Any, Generic, TypeVar

from agent_bridge.protocol import limits
from agent_bridge.protocol.wire import Receipt

from .store import Activity, Holding, Usage

T = TypeVar("T")
Row = tuple[Any, ...]

# `FIRST_MAIL` reads this many envelopes of up to this size, which together need no share of the memory budget.
FIRST_ITEMS = 8
_FIRST_ITEM_BYTES = 8 * limits.KIB


@dataclass(frozen=True, eq=False)
class Statement:
    sql: str
    types: str = ""
    """The type of each parameter, with spaces between them: `text`, `bigint` or `bytea`."""
    is_by_id: bool = False
    """PostgreSQL must find its rows by `id`. With a plan made while the queue was empty, it may scan another index."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Query(Statement, Generic[T]):
    """A SELECT, whose parameters are its key."""

    decode: Callable[[list[Any]], T]
    """Makes the answer from the rows, in whichever order they come."""


class Stage(IntEnum):
    """The order in which writes that have waited together are made."""

    FIRST = 0
    INSERT = 1
    LAST = 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Write(Statement):
    """An INSERT, UPDATE or DELETE."""

    key: slice
    """The parameters that name its rows. Of two writes that wait with the same key, only the later is made."""
    stage: Stage = Stage.INSERT


def _first_row(rows: list[Any]) -> Row | None:
    return tuple(rows[0]) if rows else None


def _first_value(rows: list[Any]) -> int | None:
    return rows[0][0] if rows else None


def _by_seq(rows: list[Any]) -> list[Any]:
    return sorted(rows, key=itemgetter(0))


HOLDING = Query(
    "SELECT last_seq, closed_at, size, records FROM bridges WHERE bridge = ?",
    "text",
    decode=lambda rows: Holding(*rows[0]) if rows else Holding(),
)
SET_HOLDING = Write(
    "INSERT INTO bridges VALUES (?, ?, ?, ?, ?) ON CONFLICT (bridge) DO UPDATE SET last_seq = excluded.last_seq,"
    " closed_at = excluded.closed_at, size = excluded.size, records = excluded.records",
    "text bigint bigint bigint bigint",
    key=slice(1),
)
LAST_ENTRY = Query("SELECT n, seq FROM entries WHERE bridge = ? ORDER BY n DESC LIMIT 1", "text", decode=_first_row)

HAS_NONCE = Query("SELECT 1 FROM nonces WHERE bridge = ? AND nonce = ?", "text text", decode=bool)
ADD_NONCE = Write("INSERT INTO nonces VALUES (?, ?, ?)", "text text bigint", key=slice(2))
FORGET_NONCES = Write(
    "DELETE FROM nonces WHERE bridge = ? AND used_at < ?", "text bigint", key=slice(2), stage=Stage.FIRST
)

ACTIVITY = Query(
    "SELECT seen_at, woke_at, roster, dropped FROM activity WHERE bridge = ? AND peer = ?",
    "text text",
    decode=lambda rows: Activity(*rows[0]) if rows else Activity(),
)
SET_ACTIVITY = Write(
    "INSERT INTO activity VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (bridge, peer) DO UPDATE SET"
    " seen_at = excluded.seen_at, woke_at = excluded.woke_at, roster = excluded.roster, dropped = excluded.dropped",
    "text text bigint bigint bigint bigint",
    key=slice(2),
)

USAGE = Query(
    "SELECT account, messages, size FROM usage WHERE bridge = ? AND peer = ? AND messages != 0",
    "text text",
    decode=lambda rows: {account: Usage(messages, size) for account, messages, size in rows},
)
SET_USAGE = Write(
    "INSERT INTO usage VALUES (?, ?, ?, ?, ?) ON CONFLICT (bridge, peer, account)"
    " DO UPDATE SET messages = excluded.messages, size = excluded.size",
    "text text text bigint bigint",
    key=slice(3),
)

SEQ_OF = Query("SELECT seq FROM messages WHERE bridge = ? AND id = ?", "text text", decode=_first_value)
ADD_MESSAGE = Write(
    "INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?)", "text text text bigint bigint bytea", key=slice(2)
)
DROP_ENVELOPE = Write(
    "UPDATE messages SET envelope = NULL, done_at = ? WHERE bridge = ? AND id = ?",
    "bigint text text",
    key=slice(1, 3),
    stage=Stage.LAST,
)

QUEUED = Query(
    "SELECT account, size FROM queue WHERE bridge = ? AND id = ? AND peer = ?",
    "text text text",
    is_by_id=True,
    decode=_first_row,
)
RECIPIENTS_LEFT = Query(
    "SELECT count(account) FROM queue WHERE bridge = ? AND id = ?",
    "text text",
    is_by_id=True,
    decode=lambda rows: int(rows[0][0]),
)
ENQUEUE = Write(
    "INSERT INTO queue VALUES (?, ?, ?, ?, ?, ?, ?)", "text text bigint text text bigint bytea", key=slice(3)
)
DEQUEUE = Write(
    "DELETE FROM queue WHERE bridge = ? AND id = ? AND peer = ?",
    "text text text",
    is_by_id=True,
    key=slice(3),
    stage=Stage.LAST,
)

_MAIL_AFTER = "FROM queue WHERE bridge = ? AND peer = ? AND seq > ?"
_ENVELOPE = "(SELECT envelope FROM messages WHERE messages.bridge = queue.bridge AND messages.id = queue.id)"
FIRST_MAIL = Query(
    f"SELECT seq, size, id, wrap, CASE WHEN wrap IS NOT NULL AND size <= {_FIRST_ITEM_BYTES} THEN {_ENVELOPE} END"
    f" {_MAIL_AFTER} ORDER BY seq LIMIT {FIRST_ITEMS}",
    "text text bigint",
    decode=_by_seq,
)
MAIL_SIZES = Query(
    f"SELECT seq, size {_MAIL_AFTER} ORDER BY seq LIMIT {limits.PAGE_ITEMS + 1}", "text text bigint", decode=_by_seq
)
MAIL_UP_TO = Query(
    f"SELECT seq, size, id, wrap, CASE WHEN wrap IS NOT NULL THEN {_ENVELOPE} END"
    f" {_MAIL_AFTER} AND seq <= ? ORDER BY seq",
    "text text bigint bigint",
    decode=_by_seq,
)

RECEIPT = Query(
    "SELECT id, peer, state, reason, sender FROM receipts WHERE bridge = ? AND id = ? AND peer = ?",
    "text text text",
    decode=lambda rows: (Receipt(*rows[0][:4]), str(rows[0][4])) if rows else None,
)
SET_RECEIPT = Write(
    "INSERT INTO receipts VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (bridge, id, peer)"
    " DO UPDATE SET state = excluded.state, reason = excluded.reason, news = excluded.news",
    "text text text text text text bigint",
    key=slice(3),
)
NEWS = Query(
    "SELECT news, id, peer, state, reason FROM receipts WHERE bridge = ? AND sender = ? AND news > ?"
    f" ORDER BY news LIMIT {limits.PAGE_ITEMS}",
    "text text bigint",
    decode=lambda rows: [(int(row[0]), Receipt(*row[1:])) for row in _by_seq(rows)],
)
# This is made first, since a sender cannot have seen a receipt that is still waiting to be written.
CLEAR_NEWS = Write(
    "UPDATE receipts SET news = NULL WHERE bridge = ? AND id = ? AND peer = ? AND sender = ? AND state = ?",
    "text text text text text",
    key=slice(5),
    stage=Stage.FIRST,
)
