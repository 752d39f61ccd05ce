"""The rows of the relay's storage, in SQL that SQLite and PostgreSQL both take."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from agent_bridge.protocol import limits
from agent_bridge.protocol.wire import Item, Receipt

from . import statements
from .sql_blobs import SqlBlobs
from .store import COPIES, Activity, Delivery, Holding, Needs, News, Usage
from .working_set import Backend, WorkingSet

_NO_LIMIT = 2**31 - 1
_BATCH_SIZE = 500


class SqlStore:
    """The queries that both stores share. `Store` documents each method, and which threads may call it.

    A subclass owns the connection, and adds `shared_transaction` and listeners.
    """

    def __init__(self, backend: Backend) -> None:
        self._db = WorkingSet(backend)
        self.on_news: Callable[[News], None] = lambda _: None
        self.blobs = SqlBlobs(self._db)
        self._delivered_bytes = 0

    @property
    def freed_bytes(self) -> int:
        return self._delivered_bytes + self.blobs.closed_bytes

    def transaction(self, bridge: str) -> AbstractContextManager[Any]:
        return self._db if self._db.is_open else self.shared_transaction([bridge], ())

    def shared_transaction(
        self, bridges: Collection[str], needs: Sequence[Needs], *, is_read_only: bool = False
    ) -> AbstractContextManager[Collection[str]]:
        raise NotImplementedError

    def next_seq(self, bridge: str, now_us: int) -> int:
        last_seq, closed_at, size, records = self.holding(bridge)
        seq = max(now_us, last_seq + 1)
        self._set_holding(bridge, Holding(seq, closed_at, size, records))
        return seq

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
        return self._db.read(statements.HOLDING, bridge)

    def _set_holding(self, bridge: str, holding: Holding) -> None:
        self._db.defer(statements.SET_HOLDING, bridge, *holding)
        self._db.remember(statements.HOLDING, (bridge,), holding)

    def _add_to_holding(self, bridge: str, size: int, records: int) -> None:
        old = self.holding(bridge)
        self._set_holding(bridge, Holding(old.last_seq, old.closed_at, old.size + size, old.records + records))

    def last_entry(self, bridge: str) -> tuple[int, int] | None:
        return self._db.read(statements.LAST_ENTRY, bridge)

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
        return self._db.read(statements.SEQ_OF, bridge, message)

    def add_message(self, bridge: str, sender: str, item: Item, deliveries: Mapping[str, Delivery], now: int) -> None:
        size = len(item.envelope or b"")
        # A message that no queue had room for is done at once, and only its id is kept.
        envelope = item.envelope if deliveries else None
        done_at = None if deliveries else now
        self._db.defer(statements.ADD_MESSAGE, bridge, item.id, sender, item.seq, done_at, envelope)
        self._db.remember(statements.SEQ_OF, (bridge, item.id), item.seq)
        self._db.remember(statements.RECIPIENTS_LEFT, (bridge, item.id), len(deliveries))
        self._add_to_holding(bridge, len(envelope or b""), records=1)
        if sender not in deliveries:
            # The sender's stub has no account, size or wrap.
            self._enqueue(bridge, sender, item, None, 0, None)
        for peer, (wrap, account) in deliveries.items():
            self._enqueue(bridge, peer, item, account, size, wrap)
            self._charge(bridge, peer, account, 1, size)

    def _enqueue(self, bridge: str, peer: str, item: Item, account: str | None, size: int, wrap: bytes | None) -> None:
        self._db.defer(statements.ENQUEUE, bridge, peer, item.seq, item.id, account, size, wrap)
        self._db.remember(statements.QUEUED, (bridge, item.id, peer), (account, size))
        self._db.outdate(statements.FIRST_MAIL, bridge, peer)

    def queue(self, bridge: str, peer: str, after: int, room: int | None = None) -> tuple[list[Item], bool]:
        # A listener mostly has a few small messages waiting, which one query gives whole.
        waiting = self._db.read_for_peer(statements.FIRST_MAIL, bridge, peer, after)
        lacks_envelope = any(wrap is not None and envelope is None for _, _, _, wrap, envelope in waiting)
        if len(waiting) < statements.FIRST_ITEMS and not lacks_envelope:
            rows = waiting[: _page_length(waiting, room)]
        else:
            waiting = self._db.read_afresh(statements.MAIL_SIZES, bridge, peer, after)
            length = _page_length(waiting, room)
            last_seq = waiting[length - 1][0]
            rows = self._db.read_afresh(statements.MAIL_UP_TO, bridge, peer, after, last_seq) if length else []
        page = [Item(message, seq, envelope, wrap or b"") for seq, _, message, wrap, envelope in rows]
        return page, len(page) < len(waiting)

    def queued_ids(self, bridge: str, peer: str) -> list[str]:
        sql = "SELECT id FROM queue WHERE bridge = ? AND peer = ? ORDER BY seq"
        return [row[0] for row in self._db.rows(sql, bridge, peer)]

    def oldest_copy(self, bridge: str, peer: str) -> str | None:
        sql = f"SELECT id FROM queue WHERE bridge = ? AND peer = ? AND account = '{COPIES}' ORDER BY seq LIMIT 1"
        row = self._row(sql, bridge, peer)
        return row[0] if row else None

    def dequeue(self, bridge: str, peer: str, message: str, now: int) -> None:
        queued = self._db.read(statements.QUEUED, bridge, message, peer)
        if queued is None:
            return
        account, size = queued
        self._db.defer(statements.DEQUEUE, bridge, message, peer)
        self._db.remember(statements.QUEUED, (bridge, message, peer), None)
        self._db.outdate(statements.FIRST_MAIL, bridge, peer)
        if account is None:
            # A stub is charged to nobody, and keeps no envelope.
            return
        self._charge(bridge, peer, account, -1, -size)
        recipients_left = self._db.read(statements.RECIPIENTS_LEFT, bridge, message) - 1
        self._db.remember(statements.RECIPIENTS_LEFT, (bridge, message), recipients_left)
        if not recipients_left:
            self._db.defer(statements.DROP_ENVELOPE, now, bridge, message)
            self._add_to_holding(bridge, -size, records=0)
            self._delivered_bytes += size

    def usage(self, bridge: str, peer: str) -> Mapping[str, Usage]:
        return self._db.read(statements.USAGE, bridge, peer)

    def _charge(self, bridge: str, peer: str, account: str, messages: int, size: int) -> None:
        by_account = self._db.read(statements.USAGE, bridge, peer)
        old_messages, old_size = by_account.get(account, (0, 0))
        used = Usage(old_messages + messages, old_size + size)
        self._db.defer(statements.SET_USAGE, bridge, peer, account, *used)
        self._db.remember(statements.USAGE, (bridge, peer), by_account | {account: used})

    def set_receipt(self, bridge: str, receipt: Receipt, sender: str, news: int | None) -> None:
        message, peer, state, reason = receipt
        self._db.defer(statements.SET_RECEIPT, bridge, message, peer, sender, state, reason, news)
        self._db.remember(statements.RECEIPT, (bridge, message, peer), (receipt, sender))
        self._db.outdate(statements.NEWS, bridge, sender)

    def receipt(self, bridge: str, message: str, peer: str) -> tuple[Receipt, str] | None:
        return self._db.read(statements.RECEIPT, bridge, message, peer)

    def news(self, bridge: str, sender: str, after: int) -> list[tuple[int, Receipt]]:
        return self._db.read_for_peer(statements.NEWS, bridge, sender, after)

    def clear_news(self, bridge: str, sender: str, receipt: Receipt) -> None:
        self._db.defer(statements.CLEAR_NEWS, bridge, receipt.id, receipt.peer, sender, receipt.state)
        self._db.outdate(statements.NEWS, bridge, sender)

    def activity(self, bridge: str, peer: str) -> Activity:
        return self._db.read(statements.ACTIVITY, bridge, peer)

    def set_activity(self, bridge: str, peer: str, activity: Activity) -> None:
        self._db.defer(statements.SET_ACTIVITY, bridge, peer, *activity)
        self._db.remember(statements.ACTIVITY, (bridge, peer), activity)

    def use_nonce(self, bridge: str, nonce: str, date: int) -> bool:
        if self._db.read(statements.HAS_NONCE, bridge, nonce):
            return False
        self._db.defer(statements.ADD_NONCE, bridge, nonce, date)
        self._db.remember(statements.HAS_NONCE, (bridge, nonce), True)
        return True

    def forget_nonces(self, bridge: str, before: int) -> None:
        # Until the write is made they still count as used, which can only refuse a copy.
        self._db.defer(statements.FORGET_NONCES, bridge, before)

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

    def _row(self, sql: str, *values: object) -> Any:
        rows = self._db.rows(sql, *values)
        return rows[0] if rows else None


def _page_length(waiting: Sequence[Any], room: int | None) -> int:
    """Return how many of a queue's first rows make a page. Each row starts with a seq and a size."""
    total = 0
    for length, (_, size, *_) in enumerate(waiting):
        if length == limits.PAGE_ITEMS or total >= limits.PAGE_BYTES or (room is not None and total + size > room):
            return length
        total += size
    return len(waiting)


def _batches(values: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
    """Yield the values in batches that fit one `IN`, each after its list of placeholders."""
    for start in range(0, len(values), _BATCH_SIZE):
        batch = values[start : start + _BATCH_SIZE]
        placeholders = ",".join("?" * len(batch))
        yield f"({placeholders})", batch
