"""The unread mail, and recording that it has been read.

A *claim* is a token on one of this peer's own messages. While its claimant lives, the addressees' replies are kept for
it. Methods that take `claims` are given the tokens that are live.
"""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agent_bridge.client.storage.rows import StoredMessage
from agent_bridge.system import clock
from agent_bridge.system.database import Database

# This condition is word for word that of the partial index `messages_unread`, or SQLite would not use the index.
_UNREAD = "direction = 'in' AND state = 'delivered' AND NOT hidden"
_FROM_UNREAD = f"FROM messages INDEXED BY messages_unread WHERE {_UNREAD}"
# Beside this, a plus before a column keeps SQLite on the index by id.
_AMONG = "id IN (SELECT value FROM json_each(?))"
_IN_CONVERSATION = "origin = 'peer' AND NOT derived"
_UNEXPIRED = "(expires_at IS NULL OR expires_at > ?)"
_HANDED = "instr(ifnull((SELECT value FROM settings WHERE key = 'handed'), ''), messages.id)"
_PAUSED = f"({_IN_CONVERSATION} AND ifnull(messages.thread, '') IN (SELECT thread FROM loops WHERE paused))"
_CLAIMED = (
    "EXISTS (SELECT 1 FROM messages AS parent JOIN deliveries USING (id) WHERE parent.id = messages.reply_to"
    " AND deliveries.peer = messages.sender AND instr(?, parent.claim))"
)


class Backlog(NamedTuple):
    """The unread mail that should have woken the agent."""

    messages: int
    oldest_stored_at: int | None


class InboxQueries:
    """Finds the unread mail, and moves it from delivered to read to reported."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def ids(self) -> list[str]:
        return self._db.column(f"SELECT id FROM messages WHERE {_UNREAD} ORDER BY rank, position")

    def count(self) -> int:
        return int(self._db.value(f"SELECT count(*) FROM messages WHERE {_UNREAD}"))

    def count_by_thread(self) -> dict[str, int]:
        """Return the number unread in each thread. Unthreaded mail is the empty one."""
        rows = self._db.rows(f"SELECT ifnull(thread, ''), count(*) {_FROM_UNREAD} GROUP BY 1")
        return {row[0]: row[1] for row in rows}

    def count_waking_in(self, thread: str | None, *, besides: str | None) -> int:
        sql = f"SELECT count(*) {_FROM_UNREAD} AND wakes AND {_IN_CONVERSATION} AND thread IS ? AND id IS NOT ?"
        return int(self._db.value(sql, thread, besides))

    def backlog(self) -> Backlog:
        return Backlog(*self._db.rows(f"SELECT count(*), min(stored_at) {_FROM_UNREAD} AND wakes")[0])

    def waiting_senders(self, claims: Sequence[str], now: int) -> set[str]:
        """Return the peers whose mail should wake the agent, and is unread."""
        sql = f"SELECT DISTINCT sender {_FROM_UNREAD} AND wakes AND origin = 'peer' AND {_UNEXPIRED} AND NOT {_CLAIMED}"
        return set(self._db.column(f"{sql} AND NOT {_PAUSED}", now, " ".join(claims)))

    def subjects_of_notices(self, kind: str) -> list[str]:
        """Return the messages about which a notice of one kind is unread."""
        return self._db.column(f"SELECT reply_to {_FROM_UNREAD} AND origin = 'bridge' AND type = ?", kind)

    def note_ids(self) -> list[str]:
        """Return the unread notes from this peer's user."""
        return self._for_listener((), "origin = 'user'", (), most=-1)

    def ids_for_listener(self, claims: Sequence[str], most: int) -> list[str]:
        """Return the unread mail that is neither paused nor claimed, quiet mail included."""
        return self._for_listener(claims, "1", (), most)

    def first_waking(
        self, claims: Sequence[str], now: int, *, quiet_mail_wakes: bool, thread: str | None = None
    ) -> str | None:
        """Return the oldest of that mail that wakes. With `thread`, only what peers wrote in that thread counts."""
        wakes = "(wakes OR origin = 'peer' AND NOT retracted)" if quiet_mail_wakes else "wakes"
        condition = f"{wakes} AND {_UNEXPIRED}"
        values: list[object] = [now]
        if thread is not None:
            condition += f" AND {_IN_CONVERSATION} AND ifnull(thread, '') = ?"
            values.append(thread)
        return next(iter(self._for_listener(claims, condition, values, 1)), None)

    def unclaimed_ids(self, claims: Sequence[str]) -> list[str]:
        sql = f"SELECT id FROM messages WHERE {_UNREAD} AND NOT {_CLAIMED} ORDER BY rank, position"
        return self._db.column(sql, " ".join(claims))

    def claimed_replies(self, claim: str) -> list[StoredMessage]:
        """Return the addressees' unread replies to the messages under one claim, hidden ones included."""
        rows = self._db.rows(
            "SELECT reply.* FROM messages AS parent JOIN deliveries USING (id)"
            " JOIN messages AS reply ON reply.reply_to = parent.id AND reply.sender = deliveries.peer"
            " WHERE parent.claim = ? AND reply.direction = 'in' AND reply.state = 'delivered' ORDER BY reply.rank",
            claim,
        )
        return list(map(StoredMessage.from_row, rows))

    def read_and_unanswered(self, *, since: int = 0, kind: str | None = None) -> list[StoredMessage]:
        """Return what, of the last thousand messages, has been read since a time and has had no reply from here."""
        rows = self._db.rows(
            "SELECT * FROM messages WHERE position > (SELECT max(position) FROM messages) - 1000 AND read_at >= ?"
            " AND type = ifnull(?, type) AND direction = 'in' AND state = 'read' AND NOT hidden AND NOT EXISTS"
            " (SELECT 1 FROM messages AS reply WHERE reply.reply_to = messages.id AND reply.direction = 'out')",
            since,
            kind,
        )
        return list(map(StoredMessage.from_row, rows))

    def mark_read(self, message_ids: Iterable[str]) -> None:
        sql = (
            "UPDATE messages SET state = 'read', read_at = ?, report_due = origin = 'peer' AND NOT hidden"
            f" WHERE {_AMONG} AND +direction = 'in' AND +state = 'delivered'"
        )
        self._db.run(sql, clock.now_ms(), json.dumps(list(message_ids)))

    def mark_unread(self, message_ids: Iterable[str]) -> None:
        with self._db.transaction():
            for message_id in message_ids:
                self._db.run("UPDATE messages SET state = 'delivered' WHERE id = ? AND state = 'read'", message_id)

    def mark_crossed(self, sender: str, thread: str | None, *, besides: str | None, exempt: Sequence[str]) -> None:
        """Mark what one peer has waiting in a thread, except for one message and for the `exempt` types."""
        places = ", ".join("?" * len(exempt))
        waiting = (
            f"SELECT position {_FROM_UNREAD} AND sender = ? AND thread IS ? AND id IS NOT ?"
            f" AND type NOT IN ({places}) AND NOT derived AND NOT crossed"
        )
        self._db.run(f"UPDATE messages SET crossed = 1 WHERE position IN ({waiting})", sender, thread, besides, *exempt)

    def withhold_from(self, sender: str) -> None:
        self._db.run(f"UPDATE messages SET state = 'withheld', hidden = 1 WHERE {_UNREAD} AND sender = ?", sender)

    def unreported_reads(self, most: int) -> list[str]:
        """Return the messages that have been read, of which the relay is yet to be told."""
        return self._db.column("SELECT id FROM messages WHERE report_due LIMIT ?", most)

    def mark_reported(self, message_ids: Iterable[str]) -> None:
        sql = f"UPDATE messages SET report_due = 0 WHERE {_AMONG} AND +report_due"
        self._db.run(sql, json.dumps(list(message_ids)))

    def _for_listener(self, claims: Sequence[str], condition: str, values: Sequence[object], most: int) -> list[str]:
        if claims:
            condition += f" AND NOT {_CLAIMED}"
            values = [*values, " ".join(claims)]
        sql = f"SELECT id FROM messages WHERE {_UNREAD} AND NOT {_PAUSED} AND NOT {_HANDED} AND {condition}"
        return self._db.column(f"{sql} ORDER BY rank, position LIMIT ?", *values, most)
