"""SQLite databases in memory, which can be backed up and restored in microseconds."""

import sqlite3
import threading
from contextlib import closing, nullcontext
from unittest import mock

from agent_bridge.client.storage import peer_dir
from agent_bridge.client.storage.schema import MIGRATIONS
from agent_bridge.relay import sqlite_store
from agent_bridge.system.database import Database


class MemoryDatabase(Database):
    def __init__(self, path, **_):
        self.path = path
        self._lock = threading.RLock()
        self._remembered = {}
        self._connection = sqlite3.connect(":memory:", isolation_level=None, cached_statements=512)
        self._connection.row_factory = sqlite3.Row
        self.before_commit = lambda: None

    def rows(self, sql, *values):
        if sql == "COMMIT":
            self.before_commit()
        return super().rows(sql, *values)

    def require_in_place(self):
        pass

    def backup(self):
        return self._connection.serialize()

    def restore(self, backup):
        # After `deserialize` on this connection, a cached statement that uses `json_each` would crash SQLite.
        with closing(sqlite3.connect(":memory:")) as source:
            source.deserialize(backup)
            source.backup(self._connection)


def in_memory(peer):
    """Return a peer whose journal is a copy in memory of this one's, and that copy's database."""
    with mock.patch.object(peer_dir, "Database", MemoryDatabase):
        copy = peer_dir.PeerDir(peer.state_dir, peer.peer_id)
    database = copy.journal.tables_of("client", MIGRATIONS)
    database.restore(peer.journal.tables_of("client", MIGRATIONS)._connection.serialize())
    return copy, database


class MemoryStore(sqlite_store.SqliteStore):
    def __init__(self, path):
        with mock.patch.object(sqlite_store, "Database", MemoryDatabase):
            super().__init__(path)
        self.database = self._database

    def _sole_writer(self):
        return nullcontext()
