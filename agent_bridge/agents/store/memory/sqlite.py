"""Memories in the agent's own `agent.db`. The embedding process reads their vectors from that file."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager

from agent_bridge.semantic.client import Model
from agent_bridge.system.database import Database

from .provider import COLUMNS, Stored, Writers
from .words import Term, with_spaced_cjk

_LISTED = "(SELECT value FROM json_each(?))"
_IS_READABLE = "(?1 IS NULL OR writer IN (SELECT value FROM json_each(?1)))"


class SqliteProvider:
    """A `Provider` that owns the SQL on the tables `memory`, `memory_words` and `vectors`."""

    def __init__(self, db: Database, identity: str) -> None:
        """`identity` tells these memories from any that an earlier file at the same path held."""
        self._db = db
        self._identity = identity

    def transaction(self) -> AbstractContextManager[object]:
        return self._db.transaction()

    def last_id(self) -> int:
        return self._db.value("SELECT max(seq) FROM sqlite_sequence WHERE name = 'memory'") or 0

    def reserve_ids(self, last_id: int) -> None:
        with self._db.transaction():
            highest = max(last_id, self.last_id())
            self._db.run("DELETE FROM sqlite_sequence WHERE name = 'memory'")
            self._db.run("INSERT INTO sqlite_sequence VALUES ('memory', ?)", highest)

    def insert(self, memories: Sequence[Stored]) -> None:
        with self._db.transaction():
            for memory in memories:
                self._db.run(f"INSERT INTO memory ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)", *memory)
                indexed = with_spaced_cjk(memory.text)
                self._db.run("INSERT INTO memory_words (rowid, text) VALUES (?, ?)", memory.id, indexed)

    def delete(self, memory: Stored) -> None:
        with self._db.transaction():
            self._db.run("DELETE FROM memory WHERE id = ?", memory.id)
            self._db.run("DELETE FROM memory_words WHERE rowid = ?", memory.id)
            self._db.run("DELETE FROM vectors WHERE item = ?", memory.id)

    def erase(self) -> None:
        with self._db.transaction():
            for table in ("memory", "memory_words", "vectors"):
                self._db.run(f"DELETE FROM {table}")
        self._db.give_back_space()

    def with_ids(self, ids: Sequence[int]) -> list[Stored]:
        return self._select(f"id IN {_LISTED}", json.dumps(ids))

    def with_text(self, writer: str, text: str) -> Stored | None:
        return next(iter(self._select("writer = ? AND text = ?", writer, text)), None)

    def newest(self, writers: Writers, most: int) -> list[Stored]:
        return self._select(f"{_IS_READABLE} ORDER BY id DESC LIMIT ?2", _as_json(writers), most)

    def after(self, memory_id: int, most: int) -> list[Stored]:
        return self._select("id > ? ORDER BY id LIMIT ?", memory_id, most)

    def frequencies(self, terms: Sequence[Term]) -> dict[Term, int]:
        sql = "SELECT count(*) FROM memory_words WHERE memory_words MATCH ?"
        return {term: self._db.value(sql, _match([term], "OR")) for term in terms}

    def best_with_any(self, weights: Mapping[Term, float], writers: Writers, most: int) -> list[int]:
        # The index's own rank weighs the terms by their rarity too.
        return self._matching(_match(weights, "OR"), "rank", writers, most)

    def newest_with(self, terms: Sequence[Term], writers: Writers, most: int, *, needs_all: bool) -> list[int]:
        return self._matching(_match(terms, "AND" if needs_all else "OR"), "memory_words.rowid DESC", writers, most)

    def models(self) -> list[str]:
        return self._db.column("SELECT DISTINCT model FROM vectors")

    def last_embedded(self, model_id: str) -> int:
        return self._db.value("SELECT item FROM vectors WHERE model = ? ORDER BY item DESC LIMIT 1", model_id) or 0

    def add_vectors(self, model_id: str, vectors: Mapping[int, bytes]) -> None:
        sql = (
            "INSERT OR IGNORE INTO vectors (model, item, scope, vector)"
            " SELECT ?, id, writer, ? FROM memory WHERE id = ?"
        )
        with self._db.transaction():
            for memory_id, vector in vectors.items():
                self._db.run(sql, model_id, vector, memory_id)

    def vectors(self, model_id: str, ids: Sequence[int]) -> dict[int, bytes]:
        sql = f"SELECT item, vector FROM vectors WHERE model = ? AND item IN {_LISTED}"
        return {row["item"]: row["vector"] for row in self._db.rows(sql, model_id, json.dumps(ids))}

    def nearest(self, model: Model, vector: bytes, writers: Writers, most: int) -> list[int]:
        return model.nearest(self._db.path, self._identity, vector, writers, most)

    def optimize(self) -> None:
        """Do nothing, since the embedding process compares every vector fast enough."""

    def _select(self, condition: str, *values: object) -> list[Stored]:
        return [Stored(*row) for row in self._db.rows(f"SELECT {COLUMNS} FROM memory WHERE {condition}", *values)]

    def _matching(self, query: str, order: str, writers: Writers, most: int) -> list[int]:
        sql = (
            "SELECT id FROM memory_words CROSS JOIN memory ON id = memory_words.rowid"
            f" WHERE {_IS_READABLE} AND memory_words MATCH ?2 ORDER BY {order} LIMIT ?3"
        )
        return self._db.column(sql, _as_json(writers), query, most)


def _as_json(writers: Writers) -> str | None:
    return None if writers is None else json.dumps(writers)


def _match(terms: Iterable[Term], operator: str) -> str:
    """Return a query of the index. Each word is quoted, so that none is read as the index's own syntax."""
    return f" {operator} ".join(f'"{term.word}"' for term in terms)
