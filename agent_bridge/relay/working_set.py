"""What one transaction has read, and the writes that it has yet to make.

A transaction holds its bridges' locks, so what it has read stays true until it writes, and nothing is kept beyond its
end. Its writes wait for the commit, where those of one statement are made together. Whoever defers a write must say
what that does to the answers of queries, in one of two ways:

    remember   gives a query's new answer
    outdate    says that a query has to be asked again, after the waiting writes have been made

Any other SQL goes through `rows` and `run`, which make the waiting writes first.
"""

import threading
from collections.abc import Collection
from types import TracebackType
from typing import Any, Protocol, TypeVar

from agent_bridge.protocol.errors import Invalid

from .statements import Query, Row, Statement, Write
from .store import Sql

T = TypeVar("T")

_SAVEPOINT = Statement("SAVEPOINT part")
_RELEASE = Statement("RELEASE part")
_ROLLBACK_TO = Statement("ROLLBACK TO part")
_UNKNOWN: Any = object()


class Backend(Sql, Protocol):
    """A connection that also runs the statements of `statements`."""

    def ask(self, query: Statement, key: Row) -> list[Any]:
        """Run a query and return its rows."""

    def submit(self, statement: Statement, rows: Collection[Row] = ((),)) -> None:
        """Run a statement for each of the rows. It may wait for the next query, and fail there."""


class WorkingSet(threading.local):
    """Owns each thread's answers and waiting writes. Outside a transaction it keeps and defers nothing.

    A `with` block on it is a *part* of the transaction, which is undone alone if it raises `Invalid`. A part costs a
    savepoint only if its writes have to be made early.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.is_open = False
        self._is_read_only = False
        self._answers: dict[tuple[Query[Any], Row], Any] = {}
        self._outdated: set[tuple[Query[Any], str, str]] = set()
        self._waiting: list[tuple[Write, Row]] = []
        # For each open part, where its writes start among the waiting ones, or None once it has a savepoint.
        self._part_starts: list[int | None] = []

    def open(self, *, is_read_only: bool) -> None:
        self.is_open = True
        self._is_read_only = is_read_only

    def close(self) -> None:
        """Forget everything, with any writes that `flush` has not made."""
        self.is_open = False
        self._is_read_only = False
        self._forget_answers()
        self._waiting.clear()
        self._part_starts.clear()

    def read(self, query: Query[T], *key: object) -> T:
        """Return the answer to a query that every write keeps right with `remember`."""
        answer: T = self._answers.get((query, key), _UNKNOWN)
        if answer is _UNKNOWN:
            answer = query.decode(self._backend.ask(query, key))
            if self.is_open:
                self._answers[query, key] = answer
        return answer

    def read_for_peer(self, query: Query[T], bridge: str, peer: str, *rest: object) -> T:
        """Return the answer to a query that writes keep right with `outdate`."""
        if (query, bridge, peer) in self._outdated:
            return self.read_afresh(query, bridge, peer, *rest)
        return self.read(query, bridge, peer, *rest)

    def read_afresh(self, query: Query[T], *key: object) -> T:
        """Make the waiting writes, and return the database's answer without keeping it."""
        self.flush()
        return query.decode(self._backend.ask(query, key))

    def remember(self, query: Query[T], key: Row, answer: T) -> None:
        self._answers[query, key] = answer

    def outdate(self, query: Query[Any], bridge: str, peer: str) -> None:
        self._outdated.add((query, bridge, peer))

    def defer(self, write: Write, *row: object) -> None:
        assert self.is_open and not self._is_read_only
        self._waiting.append((write, row))

    def rows(self, sql: str, *values: object) -> list[Any]:
        """Run a statement that changes nothing, and return its rows."""
        self.flush()
        return self._backend.rows(sql, *values)

    def run(self, sql: str, *values: object) -> int:
        """Run a statement that may change anything, and return how many rows it changed."""
        assert not self._is_read_only
        self.flush(needs_savepoints=True)
        self._forget_answers()
        return self._backend.run(sql, *values)

    def flush(self, *, needs_savepoints: bool = False) -> None:
        """Make the waiting writes, with a savepoint before those of each open part."""
        if not (self._waiting or needs_savepoints):
            return
        done = 0
        for depth, start in enumerate(self._part_starts):
            if start is None:
                continue
            if start < len(self._waiting) or needs_savepoints:
                self._submit(self._waiting[done:start])
                self._backend.submit(_SAVEPOINT)
                self._part_starts[depth] = None
                done = start
            else:
                self._part_starts[depth] = 0
        self._submit(self._waiting[done:])
        self._waiting.clear()

    def __enter__(self) -> None:
        self._part_starts.append(len(self._waiting))

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        start = self._part_starts.pop()
        if isinstance(error, Invalid):
            self._undo_part(start)
        elif start is None and error is None:
            self._backend.submit(_RELEASE)

    def _undo_part(self, start: int | None) -> None:
        if start == len(self._waiting):
            return
        if start is None:
            self._waiting.clear()
            self._backend.submit(_ROLLBACK_TO)
            self._backend.submit(_RELEASE)
        else:
            del self._waiting[start:]
            # The answers that are about to go are the only other record of the earlier parts' writes.
            self.flush()
        self._forget_answers()

    def _forget_answers(self) -> None:
        self._answers.clear()
        self._outdated.clear()

    def _submit(self, writes: list[tuple[Write, Row]]) -> None:
        rows_by_write: dict[Write, dict[Row, Row]] = {}
        for write, row in writes:
            rows_by_write.setdefault(write, {})[row[write.key]] = row
        for write in sorted(rows_by_write, key=lambda write: write.stage):
            self._backend.submit(write, rows_by_write[write].values())
