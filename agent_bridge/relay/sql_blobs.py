"""The rows that describe blobs, in SQL that SQLite and PostgreSQL both take."""

from collections.abc import Mapping

from agent_bridge.protocol.wire import BlobState

from .store import Sql, StoredBlob

MIGRATION = """
    CREATE TABLE blobs (
        blob text PRIMARY KEY, bridge text NOT NULL, owner text NOT NULL, size bigint NOT NULL,
        have integer NOT NULL, state text NOT NULL, offered_at bigint NOT NULL
    );
    CREATE INDEX blobs_by_owner ON blobs (bridge, owner);
    CREATE INDEX blobs_open ON blobs (bridge) WHERE state = 'open';
    CREATE TABLE blob_readers (blob text, peer text, awaited integer NOT NULL, PRIMARY KEY (blob, peer))
    """


class SqlBlobs:
    """The `BlobRows` of both stores, which documents each method. Whichever threads may call the store may call it."""

    def __init__(self, db: Sql) -> None:
        self._db = db
        self.closed_bytes = 0
        """The size of all the blobs that this process has closed."""

    def get(self, key: str) -> StoredBlob | None:
        return next(iter(self._select("blob = ?", key)), None)

    def open_in(self, bridge: str) -> list[StoredBlob]:
        return self._select("bridge = ? AND state = 'open'", bridge)

    def open_keys(self) -> set[str]:
        return {row[0] for row in self._db.rows("SELECT blob FROM blobs WHERE state = 'open'")}

    def add(self, blob: StoredBlob, readers: Mapping[str, bool]) -> None:
        sql = "INSERT INTO blobs VALUES (?, ?, ?, ?, 0, 'open', ?)"
        self._db.run(sql, blob.key, blob.bridge, blob.owner, blob.size, blob.offered_at)
        self._db.run("UPDATE bridges SET size = size + ? WHERE bridge = ?", blob.size, blob.bridge)
        for peer, is_awaited in readers.items():
            self._db.run("INSERT INTO blob_readers VALUES (?, ?, ?)", blob.key, peer, int(is_awaited))

    def set_progress(self, key: str, have: int) -> None:
        self._db.run("UPDATE blobs SET have = ? WHERE blob = ?", have, key)

    def readers(self, key: str) -> dict[str, bool]:
        rows = self._db.rows("SELECT peer, awaited FROM blob_readers WHERE blob = ?", key)
        return {peer: bool(awaited) for peer, awaited in rows}

    def release(self, key: str, peer: str) -> None:
        self._db.run("UPDATE blob_readers SET awaited = 0 WHERE blob = ? AND peer = ?", key, peer)

    def close(self, blob: StoredBlob, state: BlobState) -> None:
        self._db.run("UPDATE blobs SET state = ? WHERE blob = ?", state.value, blob.key)
        self._db.run("UPDATE bridges SET size = size - ? WHERE bridge = ?", blob.size, blob.bridge)
        self.closed_bytes += blob.size

    def usage(self, bridge: str, owner: str) -> tuple[int, int]:
        sql = "SELECT count(*), sum(CASE WHEN state = 'open' THEN size END) FROM blobs WHERE bridge = ? AND owner = ?"
        count, size = self._db.rows(sql, bridge, owner)[0]
        return count, int(size or 0)

    def forget(self, bridge: str, offered_before: int) -> None:
        for blob in self._select("bridge = ? AND offered_at < ?", bridge, offered_before):
            if blob.state is BlobState.OPEN:
                self.close(blob, BlobState.WITHDRAWN)
            self._db.run("DELETE FROM blob_readers WHERE blob = ?", blob.key)
            self._db.run("DELETE FROM blobs WHERE blob = ?", blob.key)

    def _select(self, condition: str, *values: object) -> list[StoredBlob]:
        found = [StoredBlob(*row) for row in self._db.rows(f"SELECT * FROM blobs WHERE {condition}", *values)]
        return [blob._replace(state=BlobState(blob.state)) for blob in found]
