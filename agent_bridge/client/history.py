"""Reading messages out of the journal."""

import json
import re
import sqlite3
from collections.abc import Iterator

from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Roster
from agent_bridge.system import clock

from . import attachments
from .folder import Home
from .records import Attachment, Author, Message
from .schema import UNREAD

_LARGEST_LIMIT = 2**62


def author(roster: Roster, peer_id: str) -> Author:
    member = roster.members[peer_id]
    return Author(peer_id=peer_id, role=member.role, name=member.name)


def to_message(home: Home, roster: Roster, row: sqlite3.Row) -> Message:
    origin = row["origin"]
    if row["sender"] and row["sender"] not in roster.members:
        roster = home.roster()
    return Message(
        id=row["id"],
        seq=row["seq"],
        type=row["type"],
        origin=origin,
        direction=row["direction"],
        sender=author(roster, row["sender"]) if row["sender"] else Author(peer_id=None, role=origin, name=origin),
        to=tuple(row["recipients"].split()),
        thread=row["thread"],
        reply_to=row["reply_to"],
        sent_at=clock.to_datetime(row["sent_at"]),
        expires_at=None if row["expires_at"] is None else clock.to_datetime(row["expires_at"]),
        crossed=bool(row["crossed"]),
        retracted=bool(row["retracted"]),
        state=row["state"],
        text=row["body"],
        is_json=bool(row["is_json"]),
        attachments=tuple(
            Attachment(**f | {"path": attachments.locate(home.folder.path, f["path"])})
            for f in json.loads(row["attachments"])
        ),
    )


def load(home: Home, message_ids: list[str]) -> Iterator[Message]:
    """One at a time, since a caller may stop long before a backlog's end."""
    roster = home.roster()
    for message_id in message_ids:
        if row := home.journal.message(message_id):
            yield to_message(home, roster, row)


def unread(home: Home) -> list[Message]:
    return list(load(home, home.journal.db.column(f"SELECT id FROM messages WHERE {UNREAD} ORDER BY rank, position")))


def count_unread(home: Home) -> int:
    return int(home.journal.db.value(f"SELECT count(*) FROM messages WHERE {UNREAD}"))


def find(home: Home, prefix: str) -> Message:
    """By its id, or any start of it that no other message has."""
    start = "msg_" + prefix.strip().lower().removeprefix("msg_")
    rows = []
    if re.fullmatch(r"msg_[a-z0-9]+", start):
        sql = "SELECT * FROM messages WHERE id >= ? AND id < ? AND state != 'withheld' LIMIT 2"
        rows = home.journal.db.rows(sql, start, start + "~")
    if not rows:
        raise BridgeError("unknown_message", "No message has that id.", f"See the ids: {home.command('log')}")
    if len(rows) > 1:
        raise BridgeError("ambiguous_message", f"Several ids start with {start}.", "Give more of it.")
    return to_message(home, home.roster(), rows[0])


def log(home: Home, count: int | None, thread: str | None = None, search: str | None = None) -> list[Message]:
    """The latest, oldest first, together with those of this folder's peers that have ended."""
    condition, values = matching(None if thread is None else names.slug(thread, "thread"), search)
    sql = f"SELECT * FROM messages WHERE {condition} ORDER BY rank DESC, position DESC LIMIT ?"
    found: dict[str, tuple[int, Message]] = {}
    for source in (*earlier_peers(home), home):
        roster = source.roster()
        rows = source.journal.db.rows(sql, *values, _LARGEST_LIMIT if count is None else min(count, _LARGEST_LIMIT))
        found.update((row["id"], (row["rank"], to_message(source, roster, row))) for row in reversed(rows))
    merged = [message for _, message in sorted(found.values(), key=lambda pair: pair[0])]
    return merged if count is None else merged[max(0, len(merged) - count) :]


def matching(thread: str | None, search: str | None = None) -> tuple[str, list[str]]:
    """A condition on `messages`, and its values. None is every thread, and the empty one is unthreaded mail."""
    conditions, values = ["NOT hidden"], list[str]()
    if thread is not None:
        conditions.append("thread = ?" if thread else "thread IS NULL")
        values += [thread] if thread else []
    if words := (search or "").encode(errors="replace").decode().casefold().split()[:50]:
        conditions.append("has_words(?, type || ' ' || ifnull(thread, ''), body, attachments)")
        values.append(" ".join(words))
    return " AND ".join(conditions), values


def earlier_peers(home: Home) -> list[Home]:
    if (home.picked_by or "").startswith("peer_") or home.folder.peer_ids() == [home.peer_id]:
        return []
    return [
        other
        for other in home.folder.peers()
        if other.ended
        and other.peer_id != home.peer_id
        and not other.is_service
        and (other.role == home.role or not home.picked_by)
    ]
