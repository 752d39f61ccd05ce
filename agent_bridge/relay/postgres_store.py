"""The relay's storage in PostgreSQL, which any number of processes can share."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from agent_bridge.protocol.errors import BridgeError, Invalid, needs_upgrade

from .sql_store import SqlStore
from .store import News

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
)
_CHANNEL = "agent_bridge"
# A notification holds 8,000 bytes.
_NAMED_PEERS = 200
_BEAT_SECONDS = 2
_IS_ALIVE = "seen_at > now() - interval '8 seconds'"
# Without these, a lost network would go unnoticed for a quarter of an hour.
_DEFAULTS = {"connect_timeout": 3, "tcp_user_timeout": 5000, "keepalives_idle": 3, "keepalives_interval": 1}
# A process that is cut off must not keep a bridge's lock. Every query has an index, and a plan that was made
# while a queue was empty must not scan it once it is long.
_SESSION = (
    "SET default_transaction_isolation = 'read committed';"  # or a snapshot would be older than the bridge's lock
    " SET search_path = agent_bridge; SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '10s';"
    " SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET jit = off;"
    " SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
)


class _Connections(threading.local):
    """One for each thread, made again after it breaks."""

    def __init__(self, settings: dict[str, Any], opened: list[psycopg.Connection[Any]]) -> None:
        self._settings, self._opened = settings, opened
        self._cursor: psycopg.Cursor[Any] | None = None
        self.news: list[News] | None = None
        """None outside a transaction."""

    def connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(autocommit=True, prepare_threshold=1, **self._settings)
        connection.execute(_SESSION, prepare=False)
        return connection

    def rows(self, sql: str, *values: object) -> list[Any]:
        return self._execute(sql, values).fetchall()

    def run(self, sql: str, *values: object) -> int:
        return self._execute(sql, values).rowcount

    def _execute(self, sql: str, values: tuple[object, ...]) -> psycopg.Cursor[Any]:
        # Outside a transaction, a connection that a restart broke while it was idle is simply replaced.
        for may_retry in (self.news is None and self._cursor is not None, False):
            try:
                if self._cursor is None:
                    self._opened[:] = [one for one in self._opened if not one.closed]
                    self._opened.append(connection := self.connect())
                    self._cursor = connection.cursor()
                return self._cursor.execute(
                    _with_placeholders(sql), values or None, prepare=bool(values), binary=bool(values)
                )
            except psycopg.Error as error:
                # That ends its transaction too.
                self.drop()
                if not may_retry:
                    raise _failure(error) from None
        raise AssertionError

    def drop(self) -> None:
        if self._cursor is not None:
            self._cursor.connection.close()
            self._cursor = None


class PostgresStore(SqlStore):
    threads = 8

    def __init__(self, url: str, *, create: bool = True) -> None:
        settings = _DEFAULTS | _settings(url)
        self._opened: list[psycopg.Connection[Any]] = []
        self._sql = _Connections(settings, self._opened)
        self._id, self._closed = os.urandom(8).hex(), threading.Event()
        super().__init__(self._sql)
        self._migrate(create)

    def close(self) -> None:
        self._closed.set()
        with suppress(BridgeError):
            self._sql.run("DELETE FROM processes WHERE id = ?", self._id)
        for connection in self._opened:
            connection.close()

    @contextmanager
    def transaction(self, bridge: str) -> Iterator[None]:
        sql = self._sql
        if sql.news is not None:
            with self._part():
                yield
            return
        # In one trip. A bridge's id is hexadecimal, and anything else shares a lock.
        sql.run(f"BEGIN; SELECT pg_advisory_xact_lock({int(bridge[:15] or '0', 16)})")
        sql.news = news = list[News]()
        try:
            yield
            if news:
                peers = {peer for one in news for peer in one.peers or ()}
                names = " ".join(peers) if len(peers) <= _NAMED_PEERS and news[0].peers is not None else "*"
                presence = int(any(one.presence for one in news))
                sql.rows("SELECT pg_notify(?, ?)", _CHANNEL, f"{self._id} {news[0].bridge} {presence} {names}")
            sql.run("COMMIT")
        except Invalid:
            sql.run("ROLLBACK")
            raise
        except BaseException:
            sql.drop()
            raise
        finally:
            sql.news = None
        for one in news:
            self.on_news(one)

    def announce(self, news: News) -> None:
        assert self._sql.news is not None
        self._sql.news.append(news)

    def set_listener(self, bridge: str, peer: str, poll: str) -> None:
        sql = "INSERT INTO listeners VALUES (?, ?, ?, ?) ON CONFLICT (bridge, peer) DO UPDATE"
        self._sql.run(f"{sql} SET poll = excluded.poll, process = excluded.process", bridge, peer, poll, self._id)

    def clear_listener(self, bridge: str, peer: str, poll: str) -> None:
        self._sql.run("DELETE FROM listeners WHERE bridge = ? AND peer = ? AND poll = ?", bridge, peer, poll)

    def listeners(self, bridge: str, peers: Iterable[str]) -> set[str]:
        sql = "SELECT peer FROM listeners JOIN processes ON id = process WHERE bridge = ? AND peer = ANY(?)"
        return {row[0] for row in self._sql.rows(f"{sql} AND {_IS_ALIVE}", bridge, list(peers))}

    def follow(self, on_break: Callable[[], None]) -> None:
        """Hear other processes' news, and show that this one lives. `on_break` is called when either has failed."""
        started = threading.Event()
        threading.Thread(target=self._follow, args=(on_break, started), daemon=True).start()
        started.wait(10)

    def _follow(self, on_break: Callable[[], None], started: threading.Event) -> None:
        while not self._closed.is_set():
            try:
                with self._sql.connect() as connection:
                    connection.execute(f"LISTEN {_CHANNEL}")
                    # A new name, so that whatever it could not clear while it was cut off lapses with the old one.
                    self._id = os.urandom(8).hex()
                    connection.execute("INSERT INTO processes VALUES (%s, now())", [self._id])
                    if started.is_set():
                        log.info("database is back")
                        on_break()
                    started.set()
                    while not self._closed.is_set() and self._beat(connection):
                        for notice in connection.notifies(timeout=_BEAT_SECONDS):
                            self._hear(notice.payload)
            except psycopg.Error as error:
                log.warning("database is unreachable", extra={"fields": {"error": _failure(error).message}})
                on_break()
                time.sleep(0.5)

    def _beat(self, connection: psycopg.Connection[Any]) -> bool:
        """False if the others have taken this process for dead."""
        dead = connection.execute(
            f"WITH gone AS (DELETE FROM processes WHERE NOT {_IS_ALIVE} AND id != %s RETURNING id),"
            " lost AS (DELETE FROM listeners WHERE ctid IN (SELECT ctid FROM listeners WHERE process IN"
            " (SELECT id FROM gone) FOR UPDATE SKIP LOCKED) RETURNING bridge) SELECT DISTINCT bridge FROM lost",
            [self._id],
        )
        for (bridge,) in dead.fetchall():
            connection.execute("SELECT pg_notify(%s, %s)", [_CHANNEL, f"- {bridge} 1"])
        return connection.execute("UPDATE processes SET seen_at = now() WHERE id = %s", [self._id]).rowcount > 0

    def _hear(self, payload: str) -> None:
        with suppress(ValueError):
            sender, bridge, presence, *peers = payload.split()
            if sender != self._id:
                self.on_news(News(bridge, None if peers == ["*"] else peers, presence == "1"))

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
            if (done := len(sql.rows("SELECT n FROM migrations"))) > len(MIGRATIONS):
                raise needs_upgrade("The relay's database")
            for n, migration in enumerate(MIGRATIONS[done:], done):
                sql.run(migration)
                sql.run("INSERT INTO migrations VALUES (?)", n)


def _settings(url: str) -> dict[str, Any]:
    """The driver's errors would repeat the URL, or a piece of the password that it took for a host or a port."""
    with suppress(psycopg.Error):
        settings = conninfo_to_dict(url)
        place, port = f"{settings.get('host')}{settings.get('dbname')}", str(settings.get("port", ""))
        if "@" not in place and not port.strip("0123456789,"):
            return dict(settings)
    fix = "Give postgresql://USER:PASSWORD@HOST/DATABASE, with %40 for @ and %2F for / in the password."
    raise BridgeError("usage", "--db is not a PostgreSQL URL.", fix)


@cache
def _with_placeholders(sql: str) -> Any:
    return sql.replace("?", "%s")


def _failure(error: psycopg.Error) -> BridgeError:
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    return BridgeError(
        "storage", f"PostgreSQL: {cause}.", "Check that it runs, and the address, user and database in --db."
    )
