"""One SQLite connection that threads can share, with synced commits and forward migrations."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from agent_bridge.protocol.errors import BridgeError, needs_upgrade

from . import files

T = TypeVar("T")

_BUSY_SECONDS = 30
# This much free room is kept, since it lets small writes go on when the disk is full.
_KEPT_FREE_BYTES = 1024 * 1024
# Rewriting a file that holds more than this would keep its other users waiting.
_QUICK_REWRITE_BYTES = 32 * 1024 * 1024
_INCREMENTAL = 2
_OLDEST_SQLITE = (3, 34)
_NEWER_PYTHON = "Install agent-bridge again with `uv tool install --managed-python`, whose Python has its own SQLite."

_all: weakref.WeakSet["Database"] = weakref.WeakSet()
_all_lock = threading.Lock()


def close_all_in(folder: Path) -> None:
    """Close this process's databases in a folder that is about to be deleted, without waiting for the collector."""
    with _all_lock:
        inside = [db for db in _all if db.path.is_relative_to(folder)]
    for db in inside:
        db.close()


class Database:
    """Owns one SQLite connection, and turns its failures into errors with a cause and a fix.

    Any thread may call it. A statement or a transaction keeps the other threads out until it ends.
    """

    def __init__(self, path: Path, *, sole_user: bool = False) -> None:
        """Open a database, and create it if need be.

        `sole_user` promises that no other connection writes, which makes the faster WAL mode safe. SQLite before 3.51.3
        can lose a commit in WAL mode when two connections write and checkpoint.
        """
        self.path = path
        self._lock = threading.RLock()
        self._is_migrated = False
        self._remembered: dict[str, Any] = {}
        if not path.exists():
            # SQLite would create the file readable by all. Its side files copy this mode.
            os.close(files.open_private(path))
        self._stat_at_open = path.stat()
        try:
            self._connection = sqlite3.connect(
                path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise self._translate(error) from error
        finalizer = weakref.finalize(self, self._connection.close)
        # A daemon thread may still be using the connection when the interpreter exits.
        finalizer.atexit = False
        with _all_lock:
            _all.add(self)
        self._connection.row_factory = sqlite3.Row
        if not self._stat_at_open.st_size:
            # In the default mode the next write ends by deleting the rollback file. On Windows that fails if another
            # connection that is creating the database has the file open.
            self.run("PRAGMA journal_mode = PERSIST")
            self.run("PRAGMA auto_vacuum = INCREMENTAL")
        # PERSIST keeps the rollback file's blocks, so mail can still be marked read on a full disk.
        self.run(f"PRAGMA journal_mode = {'WAL' if sole_user else 'PERSIST'}")
        self.run("PRAGMA journal_size_limit = 1048576")
        self.run("PRAGMA synchronous = FULL")
        self.run("PRAGMA fullfsync = ON")

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def define(self, name: str, function: Callable[..., Any]) -> None:
        """Make a function available to queries."""
        self._connection.create_function(name, -1, function, deterministic=True)

    def rows(self, sql: str, *values: object) -> list[sqlite3.Row]:
        """Run a statement and return all of its rows."""
        with self._lock:
            try:
                return self._connection.execute(sql, values).fetchall()
            except sqlite3.Error as error:
                raise self._translate(error) from error

    def row(self, sql: str, *values: object) -> sqlite3.Row | None:
        """Return a query's first row, or None."""
        rows = self.rows(sql, *values)
        return rows[0] if rows else None

    def value(self, sql: str, *values: object) -> Any:
        """Return the first column of a query's first row, or None."""
        row = self.row(sql, *values)
        return None if row is None else row[0]

    def column(self, sql: str, *values: object) -> list[Any]:
        """Return the first column of each of a query's rows."""
        return [row[0] for row in self.rows(sql, *values)]

    def run(self, sql: str, *values: object) -> int:
        """Run a statement and return how many rows it changed."""
        with self._lock:
            before = self._connection.total_changes
            self.rows(sql, *values)
            return self._connection.total_changes - before

    def remembered(self, name: str, read: Callable[[], T]) -> T:
        """Return what `read` does, and call it only once in a transaction, in which no other connection can write.

        Whoever changes what it reads has to call `forget`.
        """
        with self._lock:
            if not self._connection.in_transaction:
                return read()
            if name not in self._remembered:
                self._remembered[name] = read()
            value: T = self._remembered[name]
            return value

    def forget(self, name: str) -> None:
        with self._lock:
            self._remembered.pop(name, None)

    def insert(self, table: str, **columns: object) -> bool:
        """Insert a row. Return False, and change nothing, if its key is taken."""
        return self.run(_insert_statement(table, *columns), *columns.values()) > 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Run a block in a transaction that takes the write lock at once. One inside another is part of it."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self.run("BEGIN IMMEDIATE")
            try:
                yield
                self.run("COMMIT")
            finally:
                self._remembered.clear()
                if self._connection.in_transaction:
                    self.run("ROLLBACK")

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Run a block inside a transaction, so that only the block's own writes are undone if it raises."""
        self.run("SAVEPOINT step")
        try:
            yield
        except BaseException:
            self._remembered.clear()
            if self._connection.in_transaction:
                self.run("ROLLBACK TO step")
            raise
        finally:
            if self._connection.in_transaction:
                self.run("RELEASE step")

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Run a short block that only reads. It sees one state of the file, and locks it once for all its queries."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self.run("BEGIN")
            try:
                yield
            finally:
                self._remembered.clear()
                if self._connection.in_transaction:
                    self.run("ROLLBACK")

    def revision(self) -> tuple[int, int]:
        """Return a value that changes whenever any connection writes."""
        return self.value("PRAGMA data_version"), self._connection.total_changes

    def give_back_space(self, *, rewrite: bool = False) -> None:
        """Shrink the file by what has been deleted from it. Inside a transaction, this does nothing.

        With `rewrite`, the file is made anew however long that takes, which also frees half-empty pages.
        """
        with self._lock:
            page_size = self.value("PRAGMA page_size")
            free_pages = self.value("PRAGMA freelist_count")
            if self._connection.in_transaction or not (rewrite or free_pages * page_size > _KEPT_FREE_BYTES):
                return
            used_bytes = (self.value("PRAGMA page_count") - free_pages) * page_size
            if not rewrite and self.value("PRAGMA auto_vacuum") == _INCREMENTAL:
                try:
                    # The pragma frees one page at each step, and only `executescript` steps it to the end.
                    self._connection.executescript("PRAGMA incremental_vacuum")
                except sqlite3.Error as error:
                    raise self._translate(error) from error
            elif rewrite or used_bytes < _QUICK_REWRITE_BYTES:
                # A file of version 0.1.0 takes the setting only when it is rewritten.
                self.run("PRAGMA auto_vacuum = INCREMENTAL")
                self.run("VACUUM")

    def migrate(self, package: str, migrations: Sequence[str]) -> None:
        """Bring one package's tables up to date. Its list of migrations may only grow."""
        self._is_migrated = False
        if self._version(package) != len(migrations):
            self._upgrade(package, migrations)
        self._is_migrated = True

    def _upgrade(self, package: str, migrations: Sequence[str]) -> None:
        with self.transaction():
            version = self._version(package)
            if version > len(migrations):
                raise needs_upgrade(str(self.path))
            self.run("CREATE TABLE IF NOT EXISTS schemas (package TEXT PRIMARY KEY, version INTEGER NOT NULL)")
            for migration in migrations[version:]:
                # `executescript` would commit, and a migration has to happen whole or not at all.
                for statement in migration.split(";\n"):
                    self.run(statement)
            self.run("INSERT OR REPLACE INTO schemas VALUES (?, ?)", package, len(migrations))

    def _version(self, package: str) -> int:
        if not self.value("SELECT 1 FROM sqlite_master WHERE name = 'schemas'"):
            return 0
        return self.value("SELECT version FROM schemas WHERE package = ?", package) or 0

    def require_in_place(self) -> None:
        """Raise if the file was moved, deleted or replaced. An open connection would go on using the old one."""
        try:
            is_in_place = os.path.samestat(self.path.stat(), self._stat_at_open)
        except FileNotFoundError:
            is_in_place = False
        if not is_in_place:
            raise files.folder_gone(self.path.parent)

    def _translate(self, error: sqlite3.Error) -> Exception:
        """Return the `BridgeError` for a failure that a user can mend, and any other error as it is."""
        self.require_in_place()
        primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if self._is_migrated and str(error).startswith(("no such table", "vtable constructor failed")):
            # SQLite takes a file that has been emptied for a new database.
            primary_code = sqlite3.SQLITE_CORRUPT
        match primary_code:
            case sqlite3.SQLITE_ERROR if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
                cause = f"This Python has SQLite {sqlite3.sqlite_version}, and agent-bridge needs 3.34 or later."
                return BridgeError("sqlite_too_old", cause, _NEWER_PYTHON)
            case sqlite3.SQLITE_ERROR if str(error).startswith(("no such module", "no such function: json")):
                cause = f"This Python's SQLite {sqlite3.sqlite_version} was built without JSON or FTS5."
                return BridgeError("sqlite_too_old", cause, _NEWER_PYTHON)
            case sqlite3.SQLITE_FULL:
                return files.disk_full(self.path)
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                fix = "End the stopped or hung agent-bridge process that holds it."
                return BridgeError("database_busy", f"{self.path} stayed locked for {_BUSY_SECONDS} s.", fix)
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                fix = f"Restore it from a backup, or move {self.path.parent} away and pair again."
                return BridgeError("database_damaged", f"{self.path} is damaged.", fix)
            case sqlite3.SQLITE_IOERR | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
                fix = "Check that its disk has room, and its owner and permissions."
                return BridgeError("cannot_write", f"Cannot write {self.path}: {error}.", fix)
        return error


@cache
def _insert_statement(table: str, *columns: str) -> str:
    placeholders = ", ".join("?" * len(columns))
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({placeholders}) ON CONFLICT DO NOTHING"
