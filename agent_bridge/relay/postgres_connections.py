"""Connections to PostgreSQL: their settings, one for each thread, and their failures in our words."""

import threading
from contextlib import suppress
from functools import cache
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from agent_bridge.protocol.errors import BridgeError

from .store import News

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
    " SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
)


class Connections(threading.local):
    """Gives each thread its own connection, and makes it again after it breaks.

    All threads share the list `opened`, so that the store can close every connection.
    """

    def __init__(self, settings: dict[str, Any], opened: list[psycopg.Connection[Any]]) -> None:
        self._settings = settings
        self._opened = opened
        self._cursor: psycopg.Cursor[Any] | None = None
        self.news: list[News] | None = None
        """The news of this thread's open transaction. It is None outside one."""

    def connect(self) -> psycopg.Connection[Any]:
        """Open a new connection with the relay's session settings."""
        connection = psycopg.connect(autocommit=True, prepare_threshold=1, **self._settings)
        connection.execute(_SESSION, prepare=False)
        return connection

    def rows(self, sql: str, *values: object) -> list[Any]:
        return self._execute(sql, values).fetchall()

    def run(self, sql: str, *values: object) -> int:
        return self._execute(sql, values).rowcount

    def _execute(self, sql: str, values: tuple[object, ...]) -> psycopg.Cursor[Any]:
        # Outside a transaction, a connection that a restart broke while it was idle is simply replaced.
        may_retry = self.news is None and self._cursor is not None
        has_values = bool(values)
        try:
            if self._cursor is None:
                self._cursor = self._new_cursor()
            return self._cursor.execute(_with_placeholders(sql), values or None, prepare=has_values, binary=has_values)
        except psycopg.Error as error:
            self.drop()
            if not may_retry:
                raise storage_error(error) from None
        # The connection has been dropped, so this second try is the last.
        return self._execute(sql, values)

    def _new_cursor(self) -> psycopg.Cursor[Any]:
        self._opened[:] = [connection for connection in self._opened if not connection.closed]
        connection = self.connect()
        self._opened.append(connection)
        return connection.cursor()

    def drop(self) -> None:
        """Close this thread's connection, which ends its transaction too."""
        if self._cursor is not None:
            self._cursor.connection.close()
            self._cursor = None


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
