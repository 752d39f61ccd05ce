"""Sending many statements to PostgreSQL in one round trip.

This uses libpq's pipeline mode through `psycopg.pq`. psycopg's own pipeline spends more time in Python on each
statement than the server needs to run it.
"""

import selectors
from collections.abc import Collection
from typing import Any

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer

from . import postgres_sets
from .statements import Row, Statement

_BINARY = pq.Format.BINARY
_ROWS = pq.ExecStatus.TUPLES_OK
_DONE = pq.ExecStatus.COMMAND_OK
# A selector does not report a socket that another thread has closed, so libpq is asked again this often.
_WAIT_SECONDS = 0.5


class Pipeline:
    """Owns one connection's prepared statements, and those that wait to be sent. One thread at a time may call it.

    After any error, the connection must be closed.
    """

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._libpq = connection.pgconn
        self._transformer = Transformer(connection)
        self._selector = selectors.DefaultSelector()
        self._socket = self._libpq.socket
        self._selector.register(self._socket, selectors.EVENT_READ)
        # The name of each prepared statement, by whether it is the form for many rows.
        self._names: dict[tuple[Statement, bool], bytes] = {}
        # How many results of what has been sent are yet to be read.
        self._unread = 0
        self.waiting: list[tuple[Statement, Collection[Row]]] = []
        """Each statement of the next round trip, and the rows to run it for."""

    @property
    def is_idle(self) -> bool:
        """Whether psycopg may use the connection."""
        return not self.waiting and not self._unread

    def close(self) -> None:
        self._selector.close()

    def exchange(self) -> list[list[Any]]:
        """Send the statements that wait, and return the rows of each query among them."""
        self.send()
        return self._receive()

    def send(self) -> None:
        """Send the statements that wait, and leave their results to be checked by the next call."""
        if self._unread:
            self._receive()
        waiting = self.waiting
        self.waiting = []
        self._libpq.enter_pipeline_mode()
        self._unread = sum(self._buffer(statement, rows) for statement, rows in waiting)
        self._libpq.pipeline_sync()
        self._flush()

    def _receive(self) -> list[list[Any]]:
        found = []
        for _ in range(self._unread):
            result = self._next_result()
            assert result is not None
            if result.status == _ROWS:
                self._transformer.set_pgresult(result, format=_BINARY)
                found.append(self._transformer.load_rows(0, result.ntuples, tuple))
                self._transformer.set_pgresult(None)
            elif result.status != _DONE:
                raise psycopg.DatabaseError(result.get_error_message())
            # Each statement's results end with None.
            self._next_result()
        # The last result marks the end of the pipeline.
        self._next_result()
        self._libpq.exit_pipeline_mode()
        self._unread = 0
        return found

    def _buffer(self, statement: Statement, rows: Collection[Row]) -> int:
        """Put a statement into libpq's buffer, and return how many results it will have."""
        is_for_many = len(rows) > 1
        name = self._names.get((statement, is_for_many))
        is_prepared = name is not None
        if name is None:
            name = b"relay_%d" % len(self._names)
            sql = postgres_sets.sql_for_many(statement) if is_for_many else postgres_sets.sql_for_one(statement)
            self._libpq.send_prepare(name, sql.encode())
            self._names[statement, is_for_many] = name
        if is_for_many:
            values = postgres_sets.values_for_many(statement, rows)
        else:
            values = postgres_sets.values_for_one(statement, *rows)
        self._libpq.send_query_prepared(name, values, [_BINARY] * len(values), _BINARY)
        return 1 if is_prepared else 2

    def _flush(self) -> None:
        """Send all of libpq's buffer, and read meanwhile, since the server stops reading when it cannot write."""
        if not self._libpq.flush():
            return
        self._selector.modify(self._socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
        while self._libpq.flush():
            self._selector.select(_WAIT_SECONDS)
            self._libpq.consume_input()
        self._selector.modify(self._socket, selectors.EVENT_READ)

    def _next_result(self) -> pq.abc.PGresult | None:
        while self._libpq.is_busy():
            self._selector.select(_WAIT_SECONDS)
            self._libpq.consume_input()
        return self._libpq.get_result()
