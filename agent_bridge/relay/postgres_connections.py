"""Connections to PostgreSQL: their settings, one for each thread, and their failures in our words."""

import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from agent_bridge.protocol.errors import BridgeError

from .budget import SMALL_BYTES
from .postgres_pipeline import Pipeline
from .statements import Row, Statement
from .store import News

T = TypeVar("T")

_DEFAULTS = {
    # Without these four, a lost network would go unnoticed for a quarter of an hour.
    "connect_timeout": 3,
    "tcp_user_timeout": 5000,
    "keepalives_idle": 3,
    "keepalives_interval": 1,
    # A URL may list several hosts, and the first that answers may be a standby.
    "target_session_attrs": "read-write",
}
# A process that is cut off must not keep a bridge's lock. Every query has an index, and a plan that was made
# while a queue was empty must not scan it once it is long.
_SESSION = (
    "SET default_transaction_isolation = 'read committed';"  # or a snapshot would be older than the bridge's lock
    " SET search_path = agent_bridge; SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '10s';"
    " SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET jit = off;"
    " SET enable_bitmapscan = off; SET enable_sort = off; SET plan_cache_mode = force_generic_plan;"
    # The server is not idle between two statements of a pipeline, so there only TCP can notice a lost network.
    " SET tcp_keepalives_idle = 3; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 3;"
    " SET tcp_user_timeout = 6000;"
    " SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
)


class _Session:
    """One connection, with its two ways to run a statement."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection
        self.pipeline = Pipeline(connection)

    def close(self) -> None:
        self.pipeline.close()
        self.connection.close()


class Connections(threading.local):
    """The `Backend` on PostgreSQL. It gives each thread its own connection, and makes it again after it breaks.

    All threads share the list `opened`, so that the store can close every connection.
    """

    def __init__(self, settings: dict[str, Any], opened: list[psycopg.Connection[Any]]) -> None:
        self._settings = settings
        self._opened = opened
        self._session: _Session | None = None
        self.news: list[News] | None = None
        """The news of this thread's open transaction. It is None outside one."""

    def connect(self) -> psycopg.Connection[Any]:
        """Open a new connection with the relay's session settings."""
        # If psycopg prepared statements, it would at times deallocate them all, the pipeline's too.
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **self._settings)
        connection.execute(_SESSION)
        return connection

    def rows(self, sql: str, *values: object) -> list[Any]:
        return self._execute(sql, values).fetchall()

    def run(self, sql: str, *values: object) -> int:
        return self._execute(sql, values).rowcount

    def ask(self, query: Statement, key: Row) -> list[Any]:
        return self.exchange([(query, [key])])[-1]

    def submit(self, statement: Statement, rows: Collection[Row] = ((),)) -> None:
        if statement.types.endswith("bytea") and any(len(row[-1] or b"") > SMALL_BYTES for row in rows):
            # In an array or a long pipeline, large envelopes would all be copied at once.
            for row in rows:
                self.exchange([(statement, [row])])
        else:
            self._use(lambda session: session.pipeline.waiting.append((statement, rows)))

    def exchange(self, statements: Sequence[tuple[Statement, Collection[Row]]]) -> list[list[Any]]:
        """Run what has been submitted and then these statements, in one round trip. Return each query's rows."""

        def send(session: _Session) -> list[list[Any]]:
            session.pipeline.waiting += statements
            return session.pipeline.exchange()

        return self._use(send)

    def send_without_waiting(self, statement: Statement) -> None:
        """Send a statement whose outcome does not matter. If it fails, the next call replaces the connection."""
        self.submit(statement)
        self._use(lambda session: session.pipeline.send())

    def drop(self) -> None:
        """Close this thread's connection, which ends its transaction too."""
        if self._session is not None:
            self._session.close()
            self._session = None

    def _execute(self, sql: str, values: tuple[object, ...]) -> psycopg.Cursor[Any]:
        def send(session: _Session) -> psycopg.Cursor[Any]:
            if not session.pipeline.is_idle:
                session.pipeline.exchange()
            return session.connection.execute(_with_placeholders(sql), values or None, binary=bool(values))

        return self._use(send)

    def _use(self, work: Callable[[_Session], T]) -> T:
        """Call `work` with this thread's connection, and translate its errors."""
        is_in_transaction = self.news is not None
        if is_in_transaction and self._session is None:
            raise storage_error(psycopg.OperationalError("the connection was lost in a transaction"))
        # Outside a transaction, a connection that a restart broke while it was idle is simply replaced.
        may_retry = not is_in_transaction and self._session is not None
        try:
            if self._session is None:
                self._session = self._new_session()
            return work(self._session)
        except BaseException as error:
            self.drop()
            if not isinstance(error, psycopg.Error):
                raise
            if not may_retry:
                raise storage_error(error) from None
        # The connection has been dropped, so this second try is the last.
        return self._use(work)

    def _new_session(self) -> _Session:
        self._opened[:] = [connection for connection in self._opened if not connection.closed]
        connection = self.connect()
        self._opened.append(connection)
        return _Session(connection)


def settings_from_url(url: str) -> dict[str, Any]:
    """Return a URL's connection settings, over our defaults.

    A malformed URL is refused here, because the driver's errors would repeat it, or a piece of the password that it
    took for a host or a port.
    """
    with suppress(psycopg.Error):
        settings = conninfo_to_dict(url)
        host_and_database = f"{settings.get('host')}{settings.get('dbname')}"
        port = str(settings.get("port", ""))
        is_port_numeric = not port.strip("0123456789,")
        if "@" not in host_and_database and is_port_numeric:
            return _DEFAULTS | settings
    fix = "Give postgresql://USER:PASSWORD@HOST/DATABASE, with %40 for @ and %2F for / in the password."
    raise BridgeError("usage", "--db is not a PostgreSQL URL.", fix)


@cache
def _with_placeholders(sql: str) -> Any:
    """Return a statement with psycopg's placeholder in place of SQLite's."""
    return sql.replace("?", "%s")


def storage_error(error: psycopg.Error) -> BridgeError:
    """Return the driver's error as one with a cause and a fix."""
    first_line, _, _ = str(error).strip().partition("\n")
    cause = first_line.rstrip(".")
    return BridgeError(
        "storage", f"PostgreSQL: {cause}.", "Check that it runs, and the address, user and database in --db."
    )
