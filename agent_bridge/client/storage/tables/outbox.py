"""This peer's sealed messages, and how far each has got to each recipient."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from agent_bridge.protocol.envelope import Sealed
from agent_bridge.protocol.wire import Receipt
from agent_bridge.states import MessageState
from agent_bridge.system.database import Database

_LATEST_FEW = 50
# These say only what an agent is doing at the moment, so nothing is lost if one never arrives.
_IS_SIGNAL = "(hidden AND type IN ('presence', 'finished'))"

_RECIPIENTS_AT_RELAY = (
    "SELECT peer FROM outbox JOIN deliveries USING (id) JOIN messages USING (id) WHERE deliveries.state = 'relayed'"
)


class Stage(StrEnum):
    HELD = "held"
    """It waits for the first peer that joins."""
    DUE = "due"
    RELAYED = "relayed"
    """The relay has it. It is kept until it is delivered, in case the relay is restored from a backup."""


class Pending(NamedTuple):
    sealed: Sealed
    to: tuple[str, ...]
    approved_readers: tuple[str, ...] | None
    """If it goes on an approval: the only peers that may get it."""


class RecentlySent(NamedTuple):
    """One message, as it went to one recipient."""

    peer: str
    is_unread_and_wakes: bool
    is_last: bool


class OutboxTable:
    """Holds a sealed message from when it is saved until every recipient has it."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def hold(self, sealed: Sealed, approved_readers: Sequence[str] | None) -> None:
        self._db.insert(
            "outbox",
            id=sealed.id,
            stage=Stage.HELD,
            key=sealed.key,
            ciphertext=sealed.ciphertext,
            approved_readers=" ".join(approved_readers) if approved_readers else None,
        )

    def address(self, message_id: str, to: Sequence[str]) -> None:
        """Give a held message its recipients, which makes it due."""
        with self._db.transaction():
            self._db.run("UPDATE messages SET recipients = ? WHERE id = ?", " ".join(to), message_id)
            self._db.run("UPDATE outbox SET stage = 'due' WHERE id = ?", message_id)
            for peer in to:
                self._db.insert("deliveries", id=message_id, peer=peer, state=MessageState.LOCAL)

    def ids(self, stage: Stage) -> list[str]:
        return self._db.column("SELECT id FROM outbox WHERE stage = ? ORDER BY position", stage)

    def count_visible(self, stage: Stage) -> int:
        """Count the messages at a stage that the log shows, leaving out the program's own."""
        sql = "SELECT count(*) FROM outbox JOIN messages USING (id) WHERE stage = ? AND NOT hidden"
        return int(self._db.value(sql, stage))

    def count_unsent(self) -> int:
        sql = "SELECT count(*) FROM outbox JOIN messages USING (id) WHERE stage IN ('held', 'due')"
        return int(self._db.value(f"{sql} AND NOT {_IS_SIGNAL}"))

    def next_due(self) -> Pending | None:
        row = self._db.row(
            "SELECT id, key, ciphertext, recipients, approved_readers FROM outbox JOIN messages USING (id)"
            " WHERE stage = 'due' ORDER BY outbox.position LIMIT 1"
        )
        if row is None:
            return None
        sealed = Sealed(row["id"], row["key"], row["ciphertext"])
        approved = None if row["approved_readers"] is None else tuple(row["approved_readers"].split())
        return Pending(sealed, tuple(row["recipients"].split()), approved)

    def next_due_id(self) -> str | None:
        row = self._db.row("SELECT id FROM outbox WHERE stage = 'due' ORDER BY position LIMIT 1")
        return row[0] if row else None

    def has_due(self) -> bool:
        return self._db.row("SELECT 1 FROM outbox WHERE stage = 'due' LIMIT 1") is not None

    def due_bytes(self) -> int:
        return int(self._db.value("SELECT sum(length(ciphertext)) FROM outbox WHERE stage = 'due'") or 0)

    def is_due(self, message_id: str) -> bool:
        return self._db.row("SELECT 1 FROM outbox WHERE id = ? AND stage = 'due'", message_id) is not None

    def size_of(self, message_id: str) -> int:
        return int(self._db.value("SELECT length(ciphertext) FROM outbox WHERE id = ?", message_id) or 0)

    def newest_relayed(self) -> str | None:
        row = self._db.row("SELECT id FROM outbox WHERE stage = 'relayed' ORDER BY position DESC LIMIT 1")
        return row[0] if row else None

    def set_seq(self, message_id: str, seq: int) -> None:
        """Record a message's place in the relay's order, unless it has one."""
        sql = "UPDATE messages SET seq = ?1, rank = ?1 WHERE id = ?2 AND direction = 'out' AND seq IS NULL"
        self._db.run(sql, seq, message_id)

    def mark_relayed(self, message_id: str) -> bool:
        """Move a message on from due. Returns False if it was not due."""
        with self._db.transaction():
            was_due = self._db.run("UPDATE outbox SET stage = 'relayed' WHERE id = ? AND stage = 'due'", message_id)
            if was_due:
                self._db.run("UPDATE deliveries SET state = 'relayed' WHERE id = ? AND state = 'local'", message_id)
            return was_due > 0

    def make_relayed_due(self) -> None:
        self._db.run("UPDATE outbox SET stage = 'due' WHERE stage = 'relayed'")

    def set_overall_state(self, message_id: str, state: MessageState) -> None:
        self._db.run("UPDATE messages SET state = ? WHERE id = ?", state, message_id)

    def discard(self, message_id: str) -> None:
        """Delete the sealed copy. The message stays in the history."""
        self._db.run("DELETE FROM outbox WHERE id = ?", message_id)

    def deliveries(self, message_id: str) -> list[Receipt]:
        sql = "SELECT id, peer, state, reason FROM deliveries WHERE id = ?"
        return [Receipt(*row) for row in self._db.rows(sql, message_id)]

    def delivery_state(self, message_id: str, peer: str) -> MessageState | None:
        state = self._db.value("SELECT state FROM deliveries WHERE id = ? AND peer = ?", message_id, peer)
        return None if state is None else MessageState(state)

    def set_delivery(self, receipt: Receipt) -> None:
        sql = "UPDATE deliveries SET state = ?, reason = ? WHERE id = ? AND peer = ?"
        self._db.run(sql, receipt.state, receipt.reason, receipt.id, receipt.peer)

    def failed_hidden(self, kind: str, reason: str) -> list[Receipt]:
        """Return the deliveries of one hidden type that failed for one reason, the oldest first."""
        sql = (
            "SELECT id, peer, deliveries.state, reason FROM messages JOIN deliveries USING (id)"
            " WHERE hidden AND type = ? AND reason = ? ORDER BY position"
        )
        return [Receipt(*row) for row in self._db.rows(sql, kind, reason)]

    def count_unread_by(self, peer: str) -> int:
        """Return how many messages that should have woken a peer its agent has not seen."""
        sql = (
            "SELECT count(*) FROM deliveries JOIN messages USING (id) WHERE peer = ? AND wakes"
            " AND (deliveries.state IN ('local', 'relayed', 'delivered') OR reason = 'gone')"
        )
        return int(self._db.value(sql, peer))

    def newest_waking(self, peer: str, *, after_position: int, even_if_read: bool) -> str | None:
        """Return the latest message that should have woken a peer. Without `even_if_read`, only unread ones count."""
        sql = (
            "SELECT id FROM messages CROSS JOIN deliveries USING (id) WHERE position > ? AND peer = ? AND wakes"
            " AND NOT retracted AND claim IS NULL AND deliveries.state IN ('relayed', 'delivered', ?)"
            " ORDER BY position DESC LIMIT 1"
        )
        message_id: str | None = self._db.value(sql, after_position, peer, "read" if even_if_read else None)
        return message_id

    def sent_lately(self, since_ms: int, *, also_hidden: str) -> list[RecentlySent]:
        """Return the visible messages, and hidden ones of one type, among the latest few, the oldest first."""
        sql = (
            "SELECT peer, wakes AND NOT hidden AND deliveries.state IN ('local', 'relayed', 'delivered'),"
            " json_extract(CAST(fields AS TEXT), '$.last') IS 1 FROM messages CROSS JOIN deliveries USING (id)"
            " WHERE position > (SELECT max(position) FROM messages) - ? AND stored_at >= ?"
            " AND (NOT hidden OR type = ?) ORDER BY position"
        )
        return [RecentlySent(*row) for row in self._db.rows(sql, _LATEST_FEW, since_ms, also_hidden)]

    def peers_yet_to_fetch(self) -> set[str]:
        """Return the peers for which the relay holds something of this peer's, other than a passing signal."""
        return set(self._db.column(f"{_RECIPIENTS_AT_RELAY} AND NOT {_IS_SIGNAL}"))

    def count_signals_at_relay(self) -> Counter[str]:
        """Count, for each peer, this one's passing signals that it has yet to fetch."""
        return Counter(self._db.column(f"{_RECIPIENTS_AT_RELAY} AND {_IS_SIGNAL}"))
