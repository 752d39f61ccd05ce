"""Finding the nearest of the vectors in a caller's SQLite file, which the embedding process keeps in its memory.

The file has a table `vectors (seq, model, item, scope, vector)`. Rows are added and deleted but never changed, and
`seq` only grows, so each search reads only the rows that are new.
"""

import json
import sqlite3
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .encoder import STORED_FLOAT

_BUSY_SECONDS = 2
# A writer waits for each read to end.
_ROWS_PER_READ = 5000
_GROWTH = 1.25
_DELETED = -1


class VectorFiles:
    """Owns a copy of one model's vectors from each file that was searched lately. Any thread may call it."""

    def __init__(self, model_id: str) -> None:
        self._model_id = model_id
        self._lock = threading.Lock()
        self._copies: dict[tuple[str, str], _Copy] = {}

    def nearest(self, path: str, identity: str, vector: bytes, scopes: Sequence[str] | None, most: int) -> list[int]:
        """Return the nearest items in these scopes, or in all.

        `identity` tells the file from an earlier one at its path.
        """
        wanted = np.frombuffer(vector, STORED_FLOAT).astype(np.float32)
        with self._lock:
            copy = self._copies.setdefault((path, identity), _Copy(self._model_id, len(wanted)))
        address = f"{Path(path).as_uri()}?mode=ro"
        with copy.lock, closing(sqlite3.connect(address, uri=True, timeout=_BUSY_SECONDS)) as db:
            copy.catch_up(db)
            return copy.nearest(db, wanted, scopes, most)

    def drop_unused(self, seconds: float) -> None:
        with self._lock:
            since = time.monotonic() - seconds
            self._copies = {key: copy for key, copy in self._copies.items() if copy.used_at > since}


class _Copy:
    """One file's vectors as a matrix. Only a thread that holds `lock` may call it."""

    def __init__(self, model_id: str, dimensions: int) -> None:
        self.lock = threading.Lock()
        self.used_at = time.monotonic()
        self._model_id = model_id
        self._seqs: list[int] = []
        self._scope_numbers: dict[str, int] = {}
        self._scopes = np.empty(0, np.int32)
        self._matrix = np.empty((0, dimensions), np.float32)

    def catch_up(self, db: sqlite3.Connection) -> None:
        self.used_at = time.monotonic()
        (highest,) = db.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = 'vectors'").fetchone()
        if self._seqs and self._seqs[-1] > (highest or 0):
            # The file has been restored from a backup.
            self._seqs = []
        # The plus keeps SQLite from using the index on `model`, after which it would have to sort.
        sql = "SELECT seq, scope, vector FROM vectors WHERE seq > ? AND +model = ? ORDER BY seq LIMIT ?"
        while rows := db.execute(sql, (self._seqs[-1] if self._seqs else 0, self._model_id, _ROWS_PER_READ)).fetchall():
            self._append(*zip(*rows, strict=True))

    def nearest(
        self, db: sqlite3.Connection, wanted: NDArray[np.float32], scopes: Sequence[str] | None, most: int
    ) -> list[int]:
        count = len(self._seqs)
        cosines = self._matrix[:count] @ wanted
        names = self._scope_numbers if scopes is None else scopes
        allowed = [self._scope_numbers[name] for name in names if name in self._scope_numbers]
        sql = "SELECT seq, item FROM vectors WHERE seq IN (SELECT value FROM json_each(?))"
        tried = most
        while True:
            rows = np.flatnonzero(np.isin(self._scopes[:count], allowed))
            if len(rows) > tried:
                rows = rows[np.argpartition(-cosines[rows], tried)[:tried]]
            by_seq = {self._seqs[row]: row for row in rows[np.argsort(-cosines[rows])]}
            items = dict(db.execute(sql, [json.dumps(list(by_seq))]).fetchall())
            self._scopes[[row for seq, row in by_seq.items() if seq not in items]] = _DELETED
            if len(items) >= min(most, len(by_seq)):
                return [items[seq] for seq in by_seq if seq in items][:most]
            tried *= 2

    def _append(self, seqs: Sequence[int], scopes: Sequence[str], vectors: Sequence[bytes]) -> None:
        start = len(self._seqs)
        end = start + len(seqs)
        if end > len(self._matrix):
            room = int(end * _GROWTH)
            self._matrix.resize((room, self._matrix.shape[1]), refcheck=False)
            self._scopes.resize(room, refcheck=False)
        numbers = self._scope_numbers
        self._scopes[start:end] = [numbers.setdefault(scope, len(numbers)) for scope in scopes]
        self._matrix[start:end] = np.frombuffer(b"".join(vectors), STORED_FLOAT).reshape(len(seqs), -1)
        self._seqs += seqs
