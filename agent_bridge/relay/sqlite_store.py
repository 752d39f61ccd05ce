"""The relay's storage in one SQLite file, for one process."""

import sqlite3
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from agent_bridge.protocol import limits
from agent_bridge.protocol.wire import Item, Receipt
from agent_bridge.system.database import Database

from .store import COPIES, Activity, Delivery, Usage

MIGRATIONS = (
    """
    CREATE TABLE bridges (bridge TEXT PRIMARY KEY, last_seq INTEGER NOT NULL, closed_at INTEGER) WITHOUT ROWID;
    CREATE TABLE entries (
        bridge TEXT NOT NULL, n INTEGER NOT NULL, seq INTEGER NOT NULL, locator TEXT, raw BLOB NOT NULL,
        PRIMARY KEY (bridge, n)
    );
    CREATE INDEX entries_by_locator ON entries (locator) WHERE locator IS NOT NULL;
    CREATE TABLE messages (
        bridge TEXT NOT NULL, id TEXT NOT NULL, sender TEXT NOT NULL, seq INTEGER NOT NULL,
        done_at INTEGER,  -- when the last recipient took it
        envelope BLOB,
        PRIMARY KEY (bridge, id)
    );
    CREATE INDEX messages_done ON messages (done_at) WHERE done_at IS NOT NULL;
    CREATE TABLE queue (
        bridge TEXT NOT NULL, peer TEXT NOT NULL, seq INTEGER NOT NULL, id TEXT NOT NULL,
        account TEXT,  -- NULL for a stub
        size INTEGER NOT NULL, wrap BLOB,
        PRIMARY KEY (bridge, peer, seq)
    );
    CREATE INDEX queue_by_id ON queue (bridge, id, peer);
    CREATE INDEX queue_copies ON queue (bridge, peer, seq) WHERE account = '*';
    CREATE TABLE usage (
        bridge TEXT NOT NULL, peer TEXT NOT NULL, account TEXT NOT NULL,
        messages INTEGER NOT NULL, size INTEGER NOT NULL,
        PRIMARY KEY (bridge, peer, account)
    ) WITHOUT ROWID;
    CREATE TABLE receipts (
        bridge TEXT NOT NULL, id TEXT NOT NULL, peer TEXT NOT NULL, sender TEXT NOT NULL,
        state TEXT NOT NULL, reason TEXT, news INTEGER,
        PRIMARY KEY (bridge, id, peer)
    ) WITHOUT ROWID;
    CREATE INDEX receipts_news ON receipts (bridge, sender, news) WHERE news IS NOT NULL;
    CREATE TABLE activity (
        bridge TEXT NOT NULL, peer TEXT NOT NULL, seen_at INTEGER, woke_at INTEGER,
        roster INTEGER NOT NULL, dropped INTEGER NOT NULL,
        PRIMARY KEY (bridge, peer)
    ) WITHOUT ROWID;
    CREATE TABLE nonces (
        bridge TEXT NOT NULL, nonce TEXT NOT NULL, used_at INTEGER NOT NULL, PRIMARY KEY (bridge, nonce)
    ) WITHOUT ROWID
    """,
)
_TABLES = ("entries", "messages", "queue", "usage", "receipts", "activity", "nonces", "bridges")


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self._db = Database(path, sole_user=True)
        self._db.migrate("relay", MIGRATIONS)

    def close(self) -> None:
        self._db.close()

    def transaction(self, bridge: str) -> AbstractContextManager[None]:
        return self._db.transaction()

    def next_seq(self, bridge: str, now_us: int) -> int:
        self._db.run(
            "INSERT INTO bridges (bridge, last_seq) VALUES (?, ?)"
            " ON CONFLICT (bridge) DO UPDATE SET last_seq = max(last_seq + 1, excluded.last_seq)",
            bridge,
            now_us,
        )
        return int(self._db.value("SELECT last_seq FROM bridges WHERE bridge = ?", bridge))

    def bridges(self) -> dict[str, int | None]:
        return {row[0]: row[1] for row in self._db.rows("SELECT bridge, closed_at FROM bridges")}

    def add_entry(self, bridge: str, n: int, seq: int, raw: bytes, locator: str | None) -> None:
        self._db.run("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", bridge, n, seq, locator, raw)

    def entries(self, bridge: str, start: int, most: int | None = None) -> list[tuple[int, bytes]]:
        sql = "SELECT seq, raw FROM entries WHERE bridge = ? AND n >= ? ORDER BY n LIMIT ?"
        return [(row[0], row[1]) for row in self._db.rows(sql, bridge, start, -1 if most is None else most)]

    def bridge_of(self, locator: str) -> str | None:
        # The first to name a locator keeps it, so that another bridge cannot capture a code.
        row = self._db.row("SELECT bridge FROM entries WHERE locator = ? ORDER BY rowid LIMIT 1", locator)
        return row[0] if row else None

    def mark_closed(self, bridge: str, now: int) -> None:
        self._db.run("UPDATE bridges SET closed_at = ? WHERE bridge = ?", now, bridge)

    def seq_of(self, bridge: str, message: str) -> int | None:
        row = self._db.row("SELECT seq FROM messages WHERE bridge = ? AND id = ?", bridge, message)
        return row[0] if row else None

    def add_message(self, bridge: str, sender: str, item: Item, deliveries: Mapping[str, Delivery], now: int) -> None:
        size = len(item.envelope or b"")
        done_at, envelope = (None, item.envelope) if deliveries else (now, None)
        run = self._db.run
        run("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?)", bridge, item.id, sender, item.seq, done_at, envelope)
        enqueue = "INSERT INTO queue VALUES (?, ?, ?, ?, ?, ?, ?)"
        if sender not in deliveries:
            run(enqueue, bridge, sender, item.seq, item.id, None, 0, None)
        for peer, (wrap, account) in deliveries.items():
            run(enqueue, bridge, peer, item.seq, item.id, account, size, wrap)
            self._charge(bridge, peer, account, Usage(1, size))

    def queue(self, bridge: str, peer: str, after: int) -> tuple[list[Item], bool]:
        sql = "SELECT id, seq, wrap FROM queue WHERE bridge = ? AND peer = ? AND seq > ? ORDER BY seq LIMIT ?"
        items: list[Item] = []
        size = 0
        for message, seq, wrap in self._db.rows(sql, bridge, peer, after, limits.PAGE_ITEMS + 1):
            if len(items) == limits.PAGE_ITEMS or size >= limits.PAGE_BYTES:
                return items, True
            if wrap is None:
                items.append(Item(message, seq))
            else:
                envelope = self._db.value("SELECT envelope FROM messages WHERE bridge = ? AND id = ?", bridge, message)
                items.append(Item(message, seq, envelope, wrap))
                size += len(envelope)
        return items, False

    def queued_ids(self, bridge: str, peer: str) -> list[str]:
        return self._db.column("SELECT id FROM queue WHERE bridge = ? AND peer = ? ORDER BY seq", bridge, peer)

    def oldest_copy(self, bridge: str, peer: str) -> str | None:
        sql = f"SELECT id FROM queue WHERE bridge = ? AND peer = ? AND account = '{COPIES}' ORDER BY seq LIMIT 1"
        row = self._db.row(sql, bridge, peer)
        return row[0] if row else None

    def dequeue(self, bridge: str, peer: str, message: str, now: int) -> None:
        key = bridge, message
        row = self._db.row(
            "SELECT rowid, account, size FROM queue WHERE bridge = ? AND id = ? AND peer = ?", *key, peer
        )
        if row is None:
            return
        self._db.run("DELETE FROM queue WHERE rowid = ?", row["rowid"])
        if row["account"] is None:
            return
        self._charge(bridge, peer, row["account"], Usage(-1, -row["size"]))
        if not self._db.row("SELECT 1 FROM queue WHERE bridge = ? AND id = ? AND account IS NOT NULL LIMIT 1", *key):
            self._db.run("UPDATE messages SET envelope = NULL, done_at = ? WHERE bridge = ? AND id = ?", now, *key)

    def usage(self, bridge: str, peer: str) -> dict[str, Usage]:
        rows = self._db.rows("SELECT account, messages, size FROM usage WHERE bridge = ? AND peer = ?", bridge, peer)
        return {account: Usage(messages, size) for account, messages, size in rows}

    def _charge(self, bridge: str, peer: str, account: str, change: Usage) -> None:
        self._db.run(
            "INSERT INTO usage VALUES (?, ?, ?, ?, ?) ON CONFLICT (bridge, peer, account)"
            " DO UPDATE SET messages = messages + excluded.messages, size = size + excluded.size",
            bridge,
            peer,
            account,
            *change,
        )

    def set_receipt(self, bridge: str, receipt: Receipt, news: int | None) -> None:
        self._db.run(
            "INSERT OR REPLACE INTO receipts"
            " SELECT bridge, id, ?, sender, ?, ?, ? FROM messages WHERE bridge = ? AND id = ?",
            *(receipt.peer, receipt.state, receipt.reason, news, bridge, receipt.id),
        )

    def receipt(self, bridge: str, message: str, peer: str) -> tuple[Receipt, str] | None:
        row = self._db.row("SELECT * FROM receipts WHERE bridge = ? AND id = ? AND peer = ?", bridge, message, peer)
        return (_receipt(row), row["sender"]) if row else None

    def news(self, bridge: str, sender: str, after: int) -> list[tuple[int, Receipt]]:
        sql = "SELECT * FROM receipts WHERE bridge = ? AND sender = ? AND news > ? ORDER BY news LIMIT ?"
        return [(row["news"], _receipt(row)) for row in self._db.rows(sql, bridge, sender, after, limits.PAGE_ITEMS)]

    def clear_news(self, bridge: str, sender: str, receipt: Receipt) -> None:
        self._db.run(
            "UPDATE receipts SET news = NULL WHERE bridge = ? AND id = ? AND peer = ? AND sender = ? AND state = ?",
            *(bridge, receipt.id, receipt.peer, sender, receipt.state),
        )

    def activity(self, bridge: str, peer: str) -> Activity:
        sql = "SELECT seen_at, woke_at, roster, dropped FROM activity WHERE bridge = ? AND peer = ?"
        return Activity(*(self._db.row(sql, bridge, peer) or ()))

    def set_activity(self, bridge: str, peer: str, activity: Activity) -> None:
        self._db.run("INSERT OR REPLACE INTO activity VALUES (?, ?, ?, ?, ?, ?)", bridge, peer, *activity)

    def use_nonce(self, bridge: str, nonce: str, now: int) -> bool:
        return self._db.insert("nonces", bridge=bridge, nonce=nonce, used_at=now)

    def prune(self, records_before: int, nonces_before: int) -> None:
        with self._db.transaction():
            self._db.run("DELETE FROM nonces WHERE used_at < ?", nonces_before)
            for key in self._db.rows("SELECT bridge, id FROM messages WHERE done_at < ?", records_before):
                for table in ("receipts", "queue", "messages"):
                    self._db.run(f"DELETE FROM {table} WHERE bridge = ? AND id = ?", *key)
            for bridge in self._db.column("SELECT bridge FROM bridges WHERE closed_at < ?", records_before):
                for table in _TABLES:
                    self._db.run(f"DELETE FROM {table} WHERE bridge = ?", bridge)


def _receipt(row: sqlite3.Row) -> Receipt:
    return Receipt(row["id"], row["peer"], row["state"], row["reason"])
