"""The messages that ask for a reply and have none yet."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from agent_bridge.client.storage.rows import StoredMessage
from agent_bridge.states import Direction
from agent_bridge.system.database import Database

_SELECT = (
    "SELECT requests.id, requests.peer, direction, type, thread, stored_at,"
    " ifnull(deliveries.state, messages.state) = 'read', period, due_at, acknowledged, chased"
    " FROM requests CROSS JOIN messages USING (id) LEFT JOIN deliveries USING (id, peer)"
    " WHERE NOT retracted AND NOT hidden AND deliveries.state IS NOT 'failed'"
    # Mail that has expired unread wakes nobody, so no reply will come.
    " AND (expires_at IS NULL OR expires_at > ? OR ifnull(deliveries.state, messages.state) = 'read')"
)


class StoredRequest(NamedTuple):
    """One reply that is owed or awaited. Times are in milliseconds."""

    id: str
    peer: str
    direction: Direction
    """That of the message which asks."""
    type: str
    thread: str | None
    since: int
    is_read: bool
    period: int
    due_at: int
    is_acknowledged: bool
    is_chased: bool

    def is_overdue(self, now: int) -> bool:
        return self.period > 0 and now >= self.due_at


class RequestsTable:
    """Stores a row for each request and each peer on its other side, until that is settled."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, message: StoredMessage, peer: str, period: int, now: int) -> None:
        self._db.insert(
            "requests",
            id=message.id,
            peer=peer,
            period=period,
            due_at=now + period,
            asked_in=message.thread,
            asked_as=message.type,
        )

    def remove(self, message_id: str, peer: str) -> None:
        self._db.run("DELETE FROM requests WHERE id = ? AND peer = ?", message_id, peer)

    def acknowledge(self, message_id: str, peer: str, due_at: int) -> None:
        sql = "UPDATE requests SET acknowledged = 1, due_at = max(due_at, ?) WHERE id = ? AND peer = ?"
        self._db.run(sql, due_at, message_id, peer)

    def mark_chased(self, message_id: str, peer: str) -> None:
        self._db.run("UPDATE requests SET chased = 1 WHERE id = ? AND peer = ?", message_id, peer)

    def everything(self, now: int) -> list[StoredRequest]:
        return self._select("", now)

    def unchased(self, now: int) -> list[StoredRequest]:
        return self._select("AND NOT chased", now)

    def unchased_and_overdue(self, direction: Direction, now: int) -> list[StoredRequest]:
        return self._select("AND NOT chased AND due_at <= ? AND period > 0 AND direction = ?", now, now, direction)

    def with_id(self, message_id: str, peer: str, now: int) -> list[StoredRequest]:
        return self._select("AND requests.id = ? AND requests.peer = ?", now, message_id, peer)

    def in_thread(self, thread: str | None, peer: str, now: int, types: Sequence[str] = ()) -> list[StoredRequest]:
        """Return the requests between this peer and another in a thread. With `types`, only those of these types."""
        condition = "AND requests.peer = ? AND asked_in IS ?"
        if not types:
            return self._select(condition, now, peer, thread)
        of_types = "asked_as IN (SELECT value FROM json_each(?))"
        return self._select(f"{condition} AND {of_types}", now, peer, thread, json.dumps(types))

    def sent_under(self, claim: str) -> str | None:
        """Return the id of the request that was sent under a claim, if it got as far as the journal."""
        message_id: str | None = self._db.value("SELECT id FROM messages WHERE claim = ?", claim)
        return message_id

    def _select(self, condition: str, *values: object) -> list[StoredRequest]:
        rows = self._db.rows(f"{_SELECT} {condition} ORDER BY position", *values)
        return [StoredRequest(row[0], row[1], Direction(row[2]), *row[3:]) for row in rows]
