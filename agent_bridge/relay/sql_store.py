"""The rows of the relay's storage, in SQL that SQLite and PostgreSQL both take."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.wire import Item, Receipt

from .sql_blobs import SqlBlobs
from .store import COPIES, Activity, Delivery, Holding, News, Sql, Usage

_NO_LIMIT = 2**31 - 1
_BATCH_SIZE = 500
ADVANCE_SEQ = (
    "INSERT INTO bridges (bridge, last_seq) VALUES (?, ?) ON CONFLICT (bridge) DO UPDATE SET last_seq ="
    " CASE WHEN excluded.last_seq > bridges.last_seq THEN excluded.last_seq ELSE bridges.last_seq + 1 END"
)
QUEUED = "FROM queue WHERE bridge = ? AND id = ? AND peer = ?"


class SqlStore:
    """The queries that both stores share. `Store` documents each method, and which threads may call it.

    A subclass owns the connection, and adds transactions, news and listeners.
    """

    def __init__(self, db: Sql) -> None:
        self._db = db
        self.on_news: Callable[[News], None] = lambda _: None
        self.blobs = SqlBlobs(db)
        self._delivered_bytes = 0

    @property
    def freed_bytes(self) -> int:
        return self._delivered_bytes + self.blobs.closed_bytes

    def next_seq(self, bridge: str, now_us: int) -> int:
        # SQLite has RETURNING only from version 3.35.
        self._db.run(ADVANCE_SEQ, bridge, now_us)
        return int(self._row("SELECT last_seq FROM bridges WHERE bridge = ?", bridge)[0])

    def bridges(self, among: Sequence[str] | None = None) -> dict[str, Holding]:
        sql = "SELECT bridge, last_seq, closed_at, size, records FROM bridges"
        if among is None:
            rows = self._db.rows(sql)
        else:
            rows = []
            for placeholders, batch in _batches(among):
                rows += self._db.rows(f"{sql} WHERE bridge IN {placeholders}", *batch)
        return {bridge: Holding(*rest) for bridge, *rest in rows}

    def totals(self) -> tuple[int, int]:
        count, size = self._row("SELECT count(*), sum(size) FROM bridges")
        return count, int(size or 0)

    def holding(self, bridge: str) -> Holding:
        row = self._row("SELECT last_seq, closed_at, size, records FROM bridges WHERE bridge = ?", bridge)
        return Holding(*row) if row else Holding()

    def last_entry(self, bridge: str) -> tuple[int, int] | None:
        row = self._row("SELECT n, seq FROM entries WHERE bridge = ? ORDER BY n DESC LIMIT 1", bridge)
        return (row[0], row[1]) if row else None

    def add_entry(self, bridge: str, n: int, seq: int, raw: bytes, locator: str | None) -> None:
        self._db.run("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", bridge, n, seq, locator, raw)

    def entries(self, bridge: str, start: int, most: int | None = None) -> list[tuple[int, bytes]]:
        sql = "SELECT seq, raw FROM entries WHERE bridge = ? AND n >= ? ORDER BY n LIMIT ?"
        limit = _NO_LIMIT if most is None else most
        return [(seq, raw) for seq, raw in self._db.rows(sql, bridge, start, limit)]

    def bridge_of(self, locator: str) -> str | None:
        # The first bridge to name a locator keeps it, so that another cannot capture a code.
        row = self._row("SELECT bridge FROM entries WHERE locator = ? ORDER BY seq LIMIT 1", locator)
        return row[0] if row else None

    def mark_closed(self, bridge: str, now: int) -> None:
        self._db.run("UPDATE bridges SET closed_at = ? WHERE bridge = ?", now, bridge)

    def seq_of(self, bridge: str, message: str) -> int | None:
        row = self._row("SELECT seq FROM messages WHERE bridge = ? AND id = ?", bridge, message)
        return row[0] if row else None

    def add_message(self, bridge: str, sender: str, item: Item, deliveries: Mapping[str, Delivery], now: int) -> None:
        size = len(item.envelope or b"")
        # A message that no queue had room for is done at once, and only its id is kept.
        envelope = item.envelope if deliveries else None
        done_at = None if deliveries else now
        run = self._db.run
        run("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?)", bridge, item.id, sender, item.seq, done_at, envelope)
        run("UPDATE bridges SET size = size + ?, records = records + 1 WHERE bridge = ?", len(envelope or b""), bridge)
        enqueue = "INSERT INTO queue VALUES (?, ?, ?, ?, ?, ?, ?)"
        if sender not in deliveries:
            # The sender's stub has no account, size or wrap.
            run(enqueue, bridge, sender, item.seq, item.id, None, 0, None)
        for peer, (wrap, account) in deliveries.items():
            run(enqueue, bridge, peer, item.seq, item.id, account, size, wrap)
            self._charge(bridge, peer, account, Usage(1, size))

    def queue(self, bridge: str, peer: str, after: int, room: int | None = None) -> tuple[list[Item], bool]:
        sql = "SELECT seq, size FROM queue WHERE bridge = ? AND peer = ? AND seq > ? ORDER BY seq LIMIT ?"
        waiting = self._db.rows(sql, bridge, peer, after, limits.PAGE_ITEMS + 1)
        last = after
        total = 0
        for seq, size in waiting[: limits.PAGE_ITEMS]:
            if total >= limits.PAGE_BYTES or (room is not None and total + size > room):
                break
            last = seq
            total += size
        sql = (
            "SELECT id, queue.seq, CASE WHEN wrap IS NOT NULL THEN envelope END, wrap FROM queue JOIN messages"
            " USING (bridge, id) WHERE bridge = ? AND peer = ? AND queue.seq > ? AND queue.seq <= ? ORDER BY queue.seq"
        )
        rows = self._db.rows(sql, bridge, peer, after, last) if last > after else []
        page = [Item(message, seq, envelope, wrap or b"") for message, seq, envelope, wrap in rows]
        return page, len(page) < len(waiting)

    def queued_ids(self, bridge: str, peer: str) -> list[str]:
        sql = "SELECT id FROM queue WHERE bridge = ? AND peer = ? ORDER BY seq"
        return [row[0] for row in self._db.rows(sql, bridge, peer)]

    def oldest_copy(self, bridge: str, peer: str) -> str | None:
        sql = f"SELECT id FROM queue WHERE bridge = ? AND peer = ? AND account = '{COPIES}' ORDER BY seq LIMIT 1"
        row = self._row(sql, bridge, peer)
        return row[0] if row else None

    def dequeue(self, bridge: str, peer: str, message: str, now: int) -> None:
        deleted = self._delete_queued(bridge, peer, message)
        if deleted is None:
            return
        account, size = deleted
        if account is None:
            # A stub is charged to nobody, and keeps no envelope.
            return
        self._charge(bridge, peer, account, Usage(-1, -size))
        sql = "SELECT 1 FROM queue WHERE bridge = ? AND id = ? AND account IS NOT NULL LIMIT 1"
        has_other_recipients = self._row(sql, bridge, message) is not None
        if not has_other_recipients:
            sql = "UPDATE messages SET envelope = NULL, done_at = ? WHERE bridge = ? AND id = ?"
            self._db.run(sql, now, bridge, message)
            self._db.run("UPDATE bridges SET size = size - ? WHERE bridge = ?", size, bridge)
            self._delivered_bytes += size

    def _delete_queued(self, bridge: str, peer: str, message: str) -> Any:
        """Delete a message from a peer's queue. Return its account and size, or None if it was not there."""
        queued = self._row(f"SELECT account, size {QUEUED}", bridge, message, peer)
        self._db.run(f"DELETE {QUEUED}", bridge, message, peer)
        return queued

    def usage(self, bridge: str, peer: str) -> dict[str, Usage]:
        rows = self._db.rows("SELECT account, messages, size FROM usage WHERE bridge = ? AND peer = ?", bridge, peer)
        return {account: Usage(messages, size) for account, messages, size in rows}

    def _charge(self, bridge: str, peer: str, account: str, change: Usage) -> None:
        sql = (
            "INSERT INTO usage VALUES (?, ?, ?, ?, ?) ON CONFLICT (bridge, peer, account)"
            " DO UPDATE SET messages = usage.messages + excluded.messages, size = usage.size + excluded.size"
        )
        self._db.run(sql, bridge, peer, account, change.messages, change.size)

    def set_receipt(self, bridge: str, receipt: Receipt, sender: str, news: int | None) -> None:
        sql = (
            "INSERT INTO receipts VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (bridge, id, peer)"
            " DO UPDATE SET state = excluded.state, reason = excluded.reason, news = excluded.news"
        )
        self._db.run(sql, bridge, receipt.id, receipt.peer, sender, receipt.state, receipt.reason, news)

    def receipt(self, bridge: str, message: str, peer: str) -> tuple[Receipt, str] | None:
        sql = "SELECT state, reason, sender FROM receipts WHERE bridge = ? AND id = ? AND peer = ?"
        row = self._row(sql, bridge, message, peer)
        if row is None:
            return None
        state, reason, sender = row
        return Receipt(message, peer, state, reason), sender

    def news(self, bridge: str, sender: str, after: int) -> list[tuple[int, Receipt]]:
        sql = "SELECT news, id, peer, state, reason FROM receipts WHERE bridge = ? AND sender = ? AND news > ?"
        rows = self._db.rows(f"{sql} ORDER BY news LIMIT ?", bridge, sender, after, limits.PAGE_ITEMS)
        return [(news, Receipt(*rest)) for news, *rest in rows]

    def clear_news(self, bridge: str, sender: str, receipt: Receipt) -> None:
        sql = "UPDATE receipts SET news = NULL WHERE bridge = ? AND id = ? AND peer = ? AND sender = ? AND state = ?"
        self._db.run(sql, bridge, receipt.id, receipt.peer, sender, receipt.state)

    def activity(self, bridge: str, peer: str) -> Activity:
        sql = "SELECT seen_at, woke_at, roster, dropped FROM activity WHERE bridge = ? AND peer = ?"
        row = self._row(sql, bridge, peer)
        return Activity(*row) if row else Activity()

    def set_activity(self, bridge: str, peer: str, activity: Activity) -> None:
        sql = (
            "INSERT INTO activity VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (bridge, peer) DO UPDATE SET"
            " seen_at = excluded.seen_at, woke_at = excluded.woke_at, roster = excluded.roster,"
            " dropped = excluded.dropped"
        )
        self._db.run(sql, bridge, peer, *activity)

    def use_nonce(self, bridge: str, nonce: str, date: int) -> bool:
        return self._db.run("INSERT INTO nonces VALUES (?, ?, ?) ON CONFLICT DO NOTHING", bridge, nonce, date) > 0

    def forget_nonces(self, bridge: str, before: int) -> None:
        self._db.run("DELETE FROM nonces WHERE bridge = ? AND used_at < ?", bridge, before)

    def prune(self, bridge: str, records_before: int, nonces_before: int) -> bool:
        self.forget_nonces(bridge, nonces_before)
        sql = "SELECT id FROM messages WHERE bridge = ? AND done_at < ? LIMIT ?"
        old = [row[0] for row in self._db.rows(sql, bridge, records_before, _BATCH_SIZE)]
        if old:
            self._delete_messages(bridge, old)
            self._db.run("UPDATE bridges SET records = records - ? WHERE bridge = ?", len(old), bridge)
        return len(old) == _BATCH_SIZE

    def purge(self, bridge: str) -> None:
        # Messages are deleted by id, since PostgreSQL has no index of receipts, queue or messages by bridge alone.
        sql = (
            "SELECT id FROM messages WHERE bridge = ? AND done_at IS NOT NULL UNION"
            " SELECT id FROM queue WHERE bridge = ? AND peer IN (SELECT peer FROM usage WHERE bridge = ?)"
        )
        messages = [row[0] for row in self._db.rows(sql, bridge, bridge, bridge)]
        self._delete_messages(bridge, messages)
        self.blobs.forget(bridge, limits.LATEST_MS)
        for table in ("entries", "usage", "activity", "nonces", "bridges"):
            self._db.run(f"DELETE FROM {table} WHERE bridge = ?", bridge)

    def _delete_messages(self, bridge: str, messages: Sequence[str]) -> None:
        for placeholders, batch in _batches(messages):
            for table in ("receipts", "queue", "messages"):
                self._db.run(f"DELETE FROM {table} WHERE bridge = ? AND id IN {placeholders}", bridge, *batch)

    @contextmanager
    def _savepoint(self) -> Iterator[None]:
        """Run one part of a shared transaction. If it is refused, only its own writes are undone."""
        self._db.run("SAVEPOINT part")
        try:
            yield
        except Invalid:
            self._db.run("ROLLBACK TO part")
            self._db.run("RELEASE part")
            raise
        self._db.run("RELEASE part")

    def _row(self, sql: str, *values: object) -> Any:
        rows = self._db.rows(sql, *values)
        return rows[0] if rows else None


def _batches(values: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
    """Yield the values in batches that fit one `IN`, each after its list of placeholders."""
    for start in range(0, len(values), _BATCH_SIZE):
        batch = values[start : start + _BATCH_SIZE]
        placeholders = ",".join("?" * len(batch))
        yield f"({placeholders})", batch
