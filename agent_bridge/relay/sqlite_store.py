"""The relay's storage in one SQLite file, for one serving process."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.database import Database
from agent_bridge.system.locks import Lock

from . import sql_blobs
from .chunk_files import ChunkFiles
from .sql_store import SqlStore
from .statements import Row, Statement
from .store import Chunks, Needs, News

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
    """
    ALTER TABLE bridges ADD COLUMN size INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE bridges ADD COLUMN records INTEGER NOT NULL DEFAULT 0;
    DROP INDEX messages_done;
    CREATE INDEX messages_done ON messages (bridge, done_at) WHERE done_at IS NOT NULL;
    UPDATE bridges SET (size, records) =
        (SELECT ifnull(sum(length(envelope)), 0), count(*) FROM messages WHERE bridge = bridges.bridge)
    """,
    sql_blobs.MIGRATION,
)
_WRITE_LOCK_SECONDS = 30


class _Backend:
    """The `Backend` over a `Database`. A statement costs no round trip here, so it runs at once."""

    def __init__(self, database: Database) -> None:
        self.rows = database.rows
        self.run = database.run

    def ask(self, query: Statement, key: Row) -> list[Any]:
        return self.rows(query.sql, *key)

    def submit(self, statement: Statement, rows: Collection[Row] = ((),)) -> None:
        for row in rows:
            self.rows(statement.sql, *row)


class SqliteStore(SqlStore):
    """A `Store` that owns one SQLite connection, and keeps its listeners in memory.

    One thread makes every call. All bridges share one lock.
    """

    threads = 0

    def __init__(self, path: Path) -> None:
        # `relay purge` writes too, and WAL mode is safe only if no two connections ever do so at once.
        self._write_lock = Lock(path.with_name(f"{path.name}.write-lock"))
        # The id of each listening poll, by bridge and peer.
        self._listeners: dict[tuple[str, str], str] = {}
        # The news of the open transaction. It is None outside one.
        self._news: list[News] | None = None
        with self._sole_writer():
            self._database = Database(path, sole_user=True)
            # Each part of a shared commit keeps the pages that it changes, which would go to a temporary file.
            self._database.run("PRAGMA temp_store = MEMORY")
            self._database.run("PRAGMA cache_size = -32768")
            # Ids are random, so the same index pages are written again and again. Copy them back less often.
            self._database.run("PRAGMA wal_autocheckpoint = 8000")
            self._database.run("PRAGMA journal_size_limit = 40000000")
            self._database.migrate("relay", MIGRATIONS)
        super().__init__(_Backend(self._database))
        self.chunks: Chunks = ChunkFiles(path.with_name(f"{path.name}.blobs"))

    def give_back_space(self) -> None:
        with self._sole_writer():
            self._database.give_back_space()
            self._database.run("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._sole_writer():
            self._database.close()

    @contextmanager
    def shared_transaction(
        self, bridges: Collection[str], needs: Sequence[Needs], *, is_read_only: bool = False
    ) -> Iterator[Collection[str]]:
        announced: list[News] = []
        self._news = announced
        self._db.open(is_read_only=is_read_only)
        try:
            with self._snapshot() if is_read_only else self._write_transaction():
                yield bridges
                self._db.flush()
        finally:
            self._db.close()
            self._news = None
        for news in announced:
            self.on_news(news)

    def announce(self, news: News) -> None:
        assert self._news is not None
        self._news.append(news)

    def set_listener(self, bridge: str, peer: str, poll: str) -> None:
        self._listeners[bridge, peer] = poll

    def clear_listener(self, bridge: str, peer: str, poll: str) -> None:
        if self._listeners.get((bridge, peer)) == poll:
            del self._listeners[bridge, peer]

    def listeners(self, bridge: str, peers: Iterable[str]) -> set[str]:
        return {peer for peer in peers if (bridge, peer) in self._listeners}

    @contextmanager
    def _write_transaction(self) -> Iterator[None]:
        with self._sole_writer(), self._database.transaction():
            yield

    @contextmanager
    def _snapshot(self) -> Iterator[None]:
        """Let a block read the database as it is at one moment, without the locks that a writer takes."""
        self._database.run("BEGIN")
        try:
            yield
        finally:
            # SQLite has ended the transaction by itself after some errors.
            with suppress(sqlite3.OperationalError):
                self._database.run("ROLLBACK")

    @contextmanager
    def _sole_writer(self) -> Iterator[None]:
        """Keep every other process from writing to the database for the length of a block."""
        if not self._write_lock.acquire(_WRITE_LOCK_SECONDS):
            raise BridgeError("database_busy", "Another process keeps the relay's database locked.", "End it.")
        try:
            yield
        finally:
            self._write_lock.release()
