"""The relay's storage in PostgreSQL, which any number of processes can share."""

import logging
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg

from agent_bridge.protocol.errors import BridgeError, Invalid, needs_upgrade

from . import sql_blobs, statements
from .polls import daemon_name
from .postgres_chunks import PostgresChunks
from .postgres_connections import Connections, settings_from_url, storage_error
from .postgres_sets import rows_by_key
from .sql_store import SqlStore
from .statements import Query, Row, Statement, Write
from .store import Chunks, Needs, News

log = logging.getLogger(__name__)

MIGRATIONS = (
    """
    CREATE TABLE bridges (
        bridge text PRIMARY KEY, last_seq bigint NOT NULL, closed_at bigint,
        size bigint NOT NULL DEFAULT 0, records bigint NOT NULL DEFAULT 0
    ) WITH (fillfactor = 50);
    CREATE TABLE entries (
        bridge text, n integer, seq bigint NOT NULL, locator text, raw bytea NOT NULL, PRIMARY KEY (bridge, n)
    );
    CREATE INDEX ON entries (locator) WHERE locator IS NOT NULL;
    CREATE TABLE messages (
        bridge text, id text, sender text NOT NULL, seq bigint NOT NULL, done_at bigint, envelope bytea,
        PRIMARY KEY (id, bridge)
    );
    ALTER TABLE messages ALTER envelope SET STORAGE EXTERNAL;  -- ciphertext does not compress
    CREATE INDEX ON messages (bridge, done_at) WHERE done_at IS NOT NULL;
    CREATE TABLE queue (
        bridge text, peer text, seq bigint, id text NOT NULL, account text, size bigint NOT NULL, wrap bytea,
        PRIMARY KEY (peer, bridge, seq)
    );
    CREATE INDEX ON queue (id, bridge, peer);
    CREATE INDEX ON queue (peer, bridge, seq) WHERE account = '*';
    CREATE TABLE usage (
        bridge text, peer text, account text, messages bigint NOT NULL, size bigint NOT NULL,
        PRIMARY KEY (bridge, peer, account)
    ) WITH (fillfactor = 50);
    CREATE TABLE receipts (
        bridge text, id text, peer text, sender text NOT NULL, state text NOT NULL, reason text, news bigint,
        PRIMARY KEY (id, bridge, peer)
    );
    CREATE INDEX ON receipts (sender, bridge, news) WHERE news IS NOT NULL;
    CREATE TABLE activity (
        bridge text, peer text, seen_at bigint, woke_at bigint, roster integer NOT NULL, dropped bigint NOT NULL,
        PRIMARY KEY (bridge, peer)
    );
    CREATE TABLE nonces (bridge text, nonce text, used_at bigint NOT NULL, PRIMARY KEY (bridge, nonce));
    CREATE TABLE processes (id text PRIMARY KEY, seen_at timestamptz NOT NULL);
    CREATE TABLE listeners (
        bridge text, peer text, poll text NOT NULL, process text NOT NULL, PRIMARY KEY (bridge, peer)
    );
    CREATE INDEX ON listeners (process)
    """,
    sql_blobs.MIGRATION,
    """
    CREATE TABLE chunks (blob text, n integer, sealed bytea NOT NULL, PRIMARY KEY (blob, n));
    ALTER TABLE chunks ALTER sealed SET STORAGE EXTERNAL
    """,
)
_CHANNEL = "agent_bridge"
# A notification holds 8,000 bytes, so news for more peers than this is sent as news for all.
_MOST_NAMED_PEERS = 200
_ALL_PEERS = "*"
_HEARTBEAT_SECONDS = 2
_RECONNECT_SECONDS = 0.5
_START_SECONDS = 10
_IS_ALIVE = "seen_at > now() - interval '8 seconds'"

_BEGIN = Statement("BEGIN")
_BEGIN_READING = Statement("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
_COMMIT = Statement("COMMIT")
_ROLLBACK = Statement("ROLLBACK")
_LOCK = Statement("SELECT pg_advisory_xact_lock(?) IS NULL", "bigint")
_TRY_LOCK = Statement("SELECT pg_try_advisory_xact_lock(?)", "bigint")
_NOTIFY = Statement("SELECT pg_notify(?, ?) IS NULL", "text text")
_IS_LISTENING = Query(
    f"SELECT (SELECT {_IS_ALIVE} FROM processes WHERE id = process) FROM listeners WHERE bridge = ? AND peer = ?",
    "text text",
    decode=lambda rows: bool(rows and rows[0][0]),
)
_SET_LISTENER = Write(
    "INSERT INTO listeners VALUES (?, ?, ?, ?) ON CONFLICT (bridge, peer)"
    " DO UPDATE SET poll = excluded.poll, process = excluded.process",
    "text text text text",
    key=slice(2),
)


class PostgresStore(SqlStore):
    """A `Store` that owns this process's connections, and its row in the table of live processes.

    Any thread may call it. Each bridge has an advisory lock of its own.
    """

    threads = 8

    def __init__(self, url: str, *, create: bool = True) -> None:
        settings = settings_from_url(url)
        self._opened: list[psycopg.Connection[Any]] = []
        self._sql = Connections(settings, self._opened)
        self._process_id = secrets.token_hex(8)
        self._closed = threading.Event()
        super().__init__(self._sql)
        self._migrate(create)
        self.chunks: Chunks = PostgresChunks(self._sql)

    def give_back_space(self) -> None:
        # Autovacuum would do the same, but only once a fifth of a table's rows are dead.
        self._sql.run("VACUUM (SKIP_LOCKED) messages, chunks")

    def close(self) -> None:
        self._closed.set()
        with suppress(BridgeError):
            self._sql.run("DELETE FROM processes WHERE id = ?", self._process_id)
        for connection in self._opened:
            connection.close()

    @contextmanager
    def shared_transaction(
        self, bridges: Collection[str], needs: Sequence[Needs], *, is_read_only: bool = False
    ) -> Iterator[Collection[str]]:
        announced: list[News] = []
        try:
            locked = self._begin(bridges, needs, is_read_only)
            self._sql.news = announced
            yield locked
            self._db.flush()
            if announced:
                self._sql.submit(_NOTIFY, [(_CHANNEL, payload) for payload in self._notifications(announced)])
            if is_read_only:
                self._sql.send_without_waiting(_COMMIT)
            else:
                self._sql.exchange([(_COMMIT, [()])])
        except Invalid:
            self._sql.exchange([(_ROLLBACK, [()])])
            raise
        except BaseException:
            self._sql.drop()
            raise
        finally:
            self._sql.news = None
            self._db.close()
        for news in announced:
            self.on_news(news)

    def _begin(self, bridges: Collection[str], needs: Sequence[Needs], is_read_only: bool) -> Collection[str]:
        """Begin a transaction, take its locks and read what it needs, in one round trip. Return the locked bridges."""
        opening: list[tuple[Statement, Collection[Row]]] = [(_BEGIN_READING if is_read_only else _BEGIN, [()])]
        # A transaction waits only while it holds no lock, so it can neither deadlock nor hold up another bridge.
        is_trying = len(bridges) > 1 and not is_read_only
        if not is_read_only:
            opening.append((_TRY_LOCK if is_trying else _LOCK, [(_lock_of(bridge),) for bridge in bridges]))
        keys_by_query = _keys_to_read(needs)
        results = self._sql.exchange([*opening, *keys_by_query.items()])
        lock_rows = [] if is_read_only else results.pop(0)
        self._db.open(is_read_only=is_read_only)
        for (query, keys), rows in zip(keys_by_query.items(), results, strict=True):
            for key, its_rows in zip(keys, rows_by_key(rows, len(keys)), strict=True):
                self._db.remember(query, key, query.decode(its_rows))
        if not is_trying:
            return bridges
        return {bridge for bridge, (_, is_locked) in zip(bridges, sorted(lock_rows), strict=True) if is_locked}

    def announce(self, news: News) -> None:
        assert self._sql.news is not None
        self._sql.news.append(news)

    def set_listener(self, bridge: str, peer: str, poll: str) -> None:
        self._db.defer(_SET_LISTENER, bridge, peer, poll, self._process_id)
        self._db.outdate(_IS_LISTENING, bridge, peer)

    def clear_listener(self, bridge: str, peer: str, poll: str) -> None:
        self._db.run("DELETE FROM listeners WHERE bridge = ? AND peer = ? AND poll = ?", bridge, peer, poll)

    def listeners(self, bridge: str, peers: Iterable[str]) -> set[str]:
        return {peer for peer in peers if self._db.read_for_peer(_IS_LISTENING, bridge, peer)}

    def follow(self, on_break: Callable[[], None]) -> None:
        """Start the thread that hears other processes' news and shows them that this one lives.

        `on_break` is called from that thread when the database is lost and when it is back, since news may have been
        missed.
        """
        started = threading.Event()
        threading.Thread(target=self._follow, args=(on_break, started), daemon=True).start()
        started.wait(_START_SECONDS)

    def _follow(self, on_break: Callable[[], None], started: threading.Event) -> None:
        while not self._closed.is_set():
            try:
                with self._sql.connect() as connection:
                    connection.execute(f"LISTEN {_CHANNEL}")
                    # Take a new id, so that listeners which could not be cleared in an outage lapse with the old one.
                    self._process_id = secrets.token_hex(8)
                    connection.execute("INSERT INTO processes VALUES (%s, now())", [self._process_id])
                    if started.is_set():
                        log.info("database is back")
                        on_break()
                    started.set()
                    while not self._closed.is_set() and self._heartbeat(connection):
                        for notice in connection.notifies(timeout=_HEARTBEAT_SECONDS):
                            self._on_notification(notice.payload)
            except psycopg.Error as error:
                log.warning("database is unreachable", extra={"fields": {"error": storage_error(error).message}})
                on_break()
                time.sleep(_RECONNECT_SECONDS)

    def _heartbeat(self, connection: psycopg.Connection[Any]) -> bool:
        """Renew this process's row, and clear away the listeners of processes that have died.

        Return False if the others have taken this process for dead.
        """
        affected_bridges = connection.execute(
            f"WITH gone AS (DELETE FROM processes WHERE NOT {_IS_ALIVE} AND id != %s RETURNING id),"
            " lost AS (DELETE FROM listeners WHERE ctid IN (SELECT ctid FROM listeners WHERE process IN"
            " (SELECT id FROM gone) FOR UPDATE SKIP LOCKED) RETURNING bridge) SELECT DISTINCT bridge FROM lost",
            [self._process_id],
        )
        for (bridge,) in affected_bridges.fetchall():
            # The sender `-` is no process, so this one hears of the change in presence too.
            connection.execute("SELECT pg_notify(%s, %s)", [_CHANNEL, f"- {bridge} 1"])
        renewed = connection.execute("UPDATE processes SET seen_at = now() WHERE id = %s", [self._process_id])
        return renewed.rowcount > 0

    def _notifications(self, announced: list[News]) -> Iterator[str]:
        """Yield each bridge's news as `PROCESS BRIDGE PRESENCE PEER…`, which `_on_notification` reads."""
        by_bridge: dict[str, list[News]] = {}
        for news in announced:
            by_bridge.setdefault(news.bridge, []).append(news)
        for bridge, its_news in by_bridge.items():
            peers = {peer for news in its_news for peer in news.peers or ()}
            is_for_all = any(news.peers is None for news in its_news) or len(peers) > _MOST_NAMED_PEERS
            names = _ALL_PEERS if is_for_all else " ".join(peers)
            presence = int(any(news.presence for news in its_news))
            yield f"{self._process_id} {bridge} {presence} {names}"

    def _on_notification(self, payload: str) -> None:
        """Pass on another process's news. This process's own has been passed on at its commit."""
        with suppress(ValueError):
            sender, bridge, presence, *peers = payload.split()
            if sender != self._process_id:
                named = None if peers == [_ALL_PEERS] else peers
                self.on_news(News(bridge, named, presence == "1"))

    def _migrate(self, create: bool) -> None:
        sql = self._sql
        with self.transaction(""):
            sql.run("SET LOCAL lock_timeout = 0")
            if not sql.rows("SELECT 1 FROM pg_namespace WHERE nspname = 'agent_bridge'"):
                if not create:
                    fix = "Give the --db that it is served with."
                    raise BridgeError("no_database", "No relay has used that PostgreSQL database.", fix)
                sql.run("CREATE SCHEMA agent_bridge")
            sql.run("CREATE TABLE IF NOT EXISTS migrations (n integer PRIMARY KEY)")
            done = len(sql.rows("SELECT n FROM migrations"))
            if done > len(MIGRATIONS):
                raise needs_upgrade("The relay's database")
            for n, migration in enumerate(MIGRATIONS[done:], done):
                sql.run(migration)
                sql.run("INSERT INTO migrations VALUES (?)", n)


def _lock_of(bridge: str) -> int:
    """Return a bridge's lock: the first 60 bits of its id, which is hexadecimal. Work on no bridge takes lock 0."""
    return int(bridge[:15] or "0", 16)


def _keys_to_read(all_needs: Sequence[Needs]) -> dict[Query[Any], set[Row]]:
    """Return the keys for which operations with these needs are going to ask each query."""
    keys: defaultdict[Query[Any], set[Row]] = defaultdict(set)
    for needs in all_needs:
        bridge = needs.bridge
        caller = (bridge, needs.peer)
        keys[statements.LAST_ENTRY].add((bridge,))
        keys[statements.ACTIVITY].add(caller)
        if needs.nonce:
            keys[statements.HAS_NONCE].add((bridge, needs.nonce))
        if needs.messages or needs.acknowledged:
            keys[statements.HOLDING].add((bridge,))
        for message in needs.messages:
            keys[statements.SEQ_OF].add((bridge, message))
        for message in needs.acknowledged:
            keys[statements.USAGE].add(caller)
            keys[statements.QUEUED].add((bridge, message, needs.peer))
            keys[statements.RECIPIENTS_LEFT].add((bridge, message))
            keys[statements.RECEIPT].add((bridge, message, needs.peer))
        for peer in needs.recipients:
            keys[statements.USAGE].add((bridge, peer))
            keys[statements.ACTIVITY].add((bridge, peer))
            keys[_IS_LISTENING].update([(bridge, peer), (bridge, daemon_name(peer))])
        if needs.fetch_after:
            mail_seq, receipt_seq = needs.fetch_after
            keys[statements.FIRST_MAIL].add((*caller, mail_seq))
            keys[statements.NEWS].add((*caller, receipt_seq))
    return keys
