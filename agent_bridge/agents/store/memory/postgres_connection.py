"""One short connection to an agent's PostgreSQL, with a limit on every wait, and errors that hold nothing of the URL.

Each operation has a connection of its own. So a hundred idle agents hold none, and a restarted server breaks none.
"""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.adapt import Dumper
from psycopg.pq import Format

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.relay.postgres_connections import settings_from_url

_ANSWER_SECONDS = 15
_LONG_SECONDS = 1800
# A failed connection has no error code, and the driver's words name the host and the user and go to other peers.
_CAUSES = {
    "password": "rejected the password",
    "does not exist": "has no such database or user",
    "pg_hba.conf": "does not admit this user from here",
    "too many": "has too many connections",
    "read-only": "is a standby, or otherwise read-only",
    "timeout": "did not answer in time",
    "certificate": "has a certificate that was not accepted",
}
_NO_PGVECTOR = (psycopg.errors.FeatureNotSupported, psycopg.errors.UndefinedFile, psycopg.errors.UndefinedObject)

# The driver logs its own failure to tidy up after a lost connection, and with no handler Python prints that.
logging.getLogger("psycopg").addHandler(logging.NullHandler())


class Packed(bytes):
    """A value in PostgreSQL's binary format, of whichever type the statement casts it to."""


class _PackedDumper(Dumper):
    format = Format.BINARY

    def dump(self, obj: bytes) -> bytes:
        return obj


class Connection:
    """Owns one open connection, for one thread."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection
        self._depth = 0
        connection.adapters.register_dumper(Packed, _PackedDumper)

    def rows(self, sql: str, *values: object) -> list[Any]:
        """Run a statement and return its rows, if it has any."""
        with self._time_limit(_ANSWER_SECONDS):
            cursor = self._connection.execute(sql.encode(), values or None, binary=bool(values))
            return cursor.fetchall() if cursor.description else []

    def run_long(self, sql: str, *values: object) -> None:
        """Run a statement that may take minutes on a large memory."""
        with self._time_limit(_LONG_SECONDS):
            self._connection.execute(sql.encode(), values or None)

    def column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(sql, *values)]

    def run_many(self, sql: str, rows: list[tuple[object, ...]]) -> None:
        with self._time_limit(_ANSWER_SECONDS):
            self._connection.cursor().executemany(sql.encode(), rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Run a block in a transaction. One inside another is part of it, and a failure ends the connection."""
        if not self._depth:
            self.rows("BEGIN ISOLATION LEVEL READ COMMITTED")
        self._depth += 1
        try:
            yield
        except BaseException:
            self._connection.close()
            raise
        finally:
            self._depth -= 1
        if not self._depth:
            self.rows("COMMIT")

    @contextmanager
    def _time_limit(self, seconds: float) -> Iterator[None]:
        """Hang up on a server that is silent. Its own `statement_timeout` is no help if it is frozen."""
        with socket.fromfd(self._connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as duplicate:
            timer = threading.Timer(seconds, _hang_up, [duplicate])
            timer.daemon = True
            timer.start()
            try:
                yield
            finally:
                timer.cancel()


@contextmanager
def connect(url: str, agent: str, variable: str) -> Iterator[Connection]:
    """Give a connection, and turn the driver's errors in the block into a `BridgeError`."""
    try:
        settings = settings_from_url(url)
    except BridgeError as error:
        raise BridgeError("memory_unavailable", f"{variable} is not a PostgreSQL URL.", error.fix) from None
    settings["client_encoding"] = "utf8"
    try:
        # Without prepared statements or session settings, it also works through a pooler.
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **settings)
        try:
            yield Connection(connection)
        finally:
            connection.close()
    except psycopg.Error as error:
        what, fix = _explained(error, variable)
        raise BridgeError("memory_unavailable", f"The PostgreSQL for the memory of {agent} {what}.", fix) from None


def _explained(error: psycopg.Error, variable: str) -> tuple[str, str]:
    if isinstance(error, _NO_PGVECTOR):
        return "has no pgvector of version 0.7 or later", "Install it, or run there: ALTER EXTENSION vector UPDATE"
    if isinstance(error, psycopg.errors.InsufficientPrivilege):
        fix = "As a superuser, run CREATE EXTENSION vector in that database, and grant this user CREATE on it."
        return "denied a permission", fix
    check = f"Check that it runs, and the URL in {variable}."
    if error.sqlstate:
        return f"failed with {type(error).__name__} ({error.sqlstate})", check
    return next((cause for sign, cause in _CAUSES.items() if sign in str(error)), "cannot be reached"), check


def _hang_up(duplicate: socket.socket) -> None:
    with suppress(OSError):
        duplicate.shutdown(socket.SHUT_RDWR)
