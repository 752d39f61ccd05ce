"""Memories in PostgreSQL, with their vectors in pgvector."""

import hashlib
import struct
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from uuid import UUID

from agent_bridge.semantic.client import Model

from . import postgres_graph, postgres_schema, words
from .postgres_connection import Connection, Packed
from .provider import COLUMNS, Stored, Writers
from .words import Term

_SPACES = "agent_bridge_memory.spaces"
_MEMORIES = "agent_bridge_memory.memories"
_TERMS = "agent_bridge_memory.terms"
_VECTORS = "agent_bridge_memory.vectors"
_IS_READABLE = "coalesce(writer = ANY(%s::text[]), true)"
_FEW_MEMORIES = 1000
# A `halfvec` is this, which holds its length, and then its floats, big-endian.
_VECTOR_HEADER = struct.Struct(">Hxx")


class PostgresProvider:
    """A `Provider` that owns the SQL on one space."""

    def __init__(self, connection: Connection, space: str) -> None:
        self._sql = connection
        self._space = UUID(space)

    def exists(self) -> bool:
        """Tell whether this database has the space. One that has none of our tables is left as it is."""
        version = postgres_schema.version(self._sql)
        if not version:
            return False
        if version < len(postgres_schema.MIGRATIONS):
            postgres_schema.migrate(self._sql)
        return bool(self._sql.rows(f"SELECT 1 FROM {_SPACES} WHERE space = %s", self._space))

    def create(self, agent: str) -> None:
        postgres_schema.migrate(self._sql)
        self._sql.rows(f"INSERT INTO {_SPACES} (space, agent) VALUES (%s, %s)", self._space, agent)

    def transaction(self) -> AbstractContextManager[object]:
        return self._sql.transaction()

    def last_id(self) -> int:
        return int(max(self._sql.column(f"SELECT last_id FROM {_SPACES} WHERE space = %s", self._space), default=0))

    def reserve_ids(self, last_id: int) -> None:
        self._sql.rows(f"UPDATE {_SPACES} SET last_id = greatest(last_id, %s) WHERE space = %s", last_id, self._space)

    def insert(self, memories: Sequence[Stored]) -> None:
        hashes = [self._hashes(stems) for stems in words.stems_in([memory.text for memory in memories])]
        rows: list[tuple[object, ...]] = [
            (self._space, *_to_row(memory), _digest(memory.writer, memory.text), terms)
            for memory, terms in zip(memories, hashes, strict=True)
        ]
        sql = f"INSERT INTO {_MEMORIES} (space, {COLUMNS}, digest, terms) VALUES ({'%s, ' * 8} %s::bigint[])"
        with self.transaction():
            self._sql.run_many(sql, rows)
            self._count(Counter(term for terms in hashes for term in terms))
            self.reserve_ids(max(memory.id for memory in memories))

    def delete(self, memory: Stored) -> None:
        sql = f"DELETE FROM {_MEMORIES} WHERE space = %s AND id = %s RETURNING terms"
        unused = f"DELETE FROM {_TERMS} WHERE space = %s AND term = ANY(%s::bigint[]) AND memories = 0"
        with self.transaction():
            for terms in self._sql.column(sql, self._space, memory.id):
                self._count(dict.fromkeys(terms, -1))
                self._sql.rows(unused, self._space, terms)

    def erase(self) -> None:
        postgres_graph.drop(self._sql, self._space)
        self._sql.run_long(f"DELETE FROM {_SPACES} WHERE space = %s", self._space)

    def with_ids(self, ids: Sequence[int]) -> list[Stored]:
        return self._select("id = ANY(%s::bigint[])", list(ids))

    def with_text(self, writer: str, text: str) -> Stored | None:
        return next(iter(self._select("digest = %s", _digest(writer, text))), None)

    def newest(self, writers: Writers, most: int) -> list[Stored]:
        return self._select(f"{_IS_READABLE} ORDER BY id DESC LIMIT %s", _as_list(writers), most)

    def after(self, memory_id: int, most: int) -> list[Stored]:
        return self._select("id > %s ORDER BY id LIMIT %s", memory_id, most)

    def frequencies(self, terms: Sequence[Term]) -> dict[Term, int]:
        hashes = self._hashes(term.stem for term in terms)
        sql = f"SELECT term, memories FROM {_TERMS} WHERE space = %s AND term = ANY(%s::bigint[])"
        counts = dict(self._sql.rows(sql, self._space, hashes))
        return {term: counts.get(hashed, 0) for term, hashed in zip(terms, hashes, strict=True)}

    def best_with_any(self, weights: Mapping[Term, float], writers: Writers, most: int) -> list[int]:
        hashes = self._hashes(term.stem for term in weights)
        score = "SELECT sum(weight) FROM unnest(%s::bigint[], %s::float8[]) AS t (term, weight) WHERE term = ANY(terms)"
        sql = (
            f"SELECT id FROM {_MEMORIES} WHERE space = %s AND terms && %s::bigint[] AND {_IS_READABLE}"
            f" ORDER BY ({score}) DESC, cardinality(terms), id DESC LIMIT %s"
        )
        return self._sql.column(sql, self._space, hashes, _as_list(writers), hashes, list(weights.values()), most)

    def newest_with(self, terms: Sequence[Term], writers: Writers, most: int, *, needs_all: bool) -> list[int]:
        # The sum keeps the planner from walking all memories by id, in the hope of meeting a rare term soon.
        sql = (
            f"SELECT id FROM {_MEMORIES} WHERE space = %s AND terms {'@>' if needs_all else '&&'} %s::bigint[]"
            f" AND {_IS_READABLE} ORDER BY id + 0 DESC LIMIT %s"
        )
        return self._sql.column(sql, self._space, self._hashes(term.stem for term in terms), _as_list(writers), most)

    def models(self) -> list[str]:
        return self._sql.column(f"SELECT DISTINCT model FROM {_VECTORS} WHERE space = %s", self._space)

    def last_embedded(self, model_id: str) -> int:
        sql = f"SELECT id FROM {_VECTORS} WHERE space = %s AND model = %s ORDER BY id DESC LIMIT 1"
        return int(max(self._sql.column(sql, self._space, model_id), default=0))

    def add_vectors(self, model_id: str, vectors: Mapping[int, bytes]) -> None:
        # The lock makes a memory that is being deleted count as gone, in place of breaking the foreign key.
        sql = (
            f"INSERT INTO {_VECTORS} (space, id, model, writer, vector) SELECT space, id, %s, writer, %b::halfvec"
            f" FROM {_MEMORIES} WHERE space = %s AND id = %s FOR KEY SHARE ON CONFLICT DO NOTHING"
        )
        rows: list[tuple[object, ...]] = [
            (model_id, _to_halfvec(vector), self._space, memory_id) for memory_id, vector in sorted(vectors.items())
        ]
        with self.transaction():
            self._sql.run_many(sql, rows)

    def vectors(self, model_id: str, ids: Sequence[int]) -> dict[int, bytes]:
        sql = (
            f"SELECT id, halfvec_send(vector) FROM {_VECTORS}"
            " WHERE space = %s AND model = %s AND id = ANY(%s::bigint[])"
        )
        rows = self._sql.rows(sql, self._space, model_id, list(ids))
        return {memory_id: _byte_swapped(packed[_VECTOR_HEADER.size :]) for memory_id, packed in rows}

    def nearest(self, model: Model, vector: bytes, writers: Writers, most: int) -> list[int]:
        def ordered_by(column: str) -> list[int]:
            sql = (
                f"SELECT id FROM {_VECTORS} WHERE space = %s AND model = %s AND {_IS_READABLE}"
                f" ORDER BY {column} <#> %b::halfvec LIMIT %s"
            )
            return self._sql.column(sql, self._space, model.id, _as_list(writers), _to_halfvec(vector), most)

        with self.transaction():
            self._sql.rows(f"SET LOCAL hnsw.ef_search = {postgres_graph.BREADTH}")
            found = ordered_by(postgres_graph.indexed_vector(len(vector) // 2))
        # An index knows no writers, so what it offered may have been mostly others' memories.
        return found if len(found) == most else ordered_by("vector")

    def optimize(self) -> None:
        # Autovacuum renews the planner's statistics only some time after many rows have come.
        if self.last_id() > _FEW_MEMORIES:
            self._sql.run_long(f"ANALYZE (SKIP_LOCKED) {_MEMORIES}, {_TERMS}, {_VECTORS}")
        for model_id in self.models():
            postgres_graph.build(self._sql, self._space, model_id)

    def _select(self, condition: str, *values: object) -> list[Stored]:
        sql = f"SELECT {COLUMNS} FROM {_MEMORIES} WHERE space = %s AND {condition}"
        return [_from_row(*row) for row in self._sql.rows(sql, self._space, *values)]

    def _count(self, changes: Mapping[int, int]) -> None:
        """Add to the number of memories that hold each term."""
        sql = (
            f"INSERT INTO {_TERMS} AS known SELECT %s, * FROM unnest(%s::bigint[], %s::bigint[])"
            " ON CONFLICT (space, term) DO UPDATE SET memories = known.memories + excluded.memories"
        )
        self._sql.rows(sql, self._space, list(changes), list(changes.values()))

    def _hashes(self, stems: Iterable[str]) -> list[int]:
        digests = (hashlib.blake2b(stem.encode(), digest_size=8, salt=self._space.bytes).digest() for stem in stems)
        return [int.from_bytes(digest, signed=True) for digest in digests]


def _to_row(memory: Stored) -> tuple[object, ...]:
    role = memory.writer_role.encode()
    return memory.id, memory.text.encode(), memory.stored_at, memory.writer, role, memory.replaces


def _from_row(memory_id: int, text: bytes, stored_at: int, writer: str, role: bytes, replaces: int | None) -> Stored:
    return Stored(memory_id, text.decode(), stored_at, writer, role.decode(), replaces)


def _as_list(writers: Writers) -> list[str] | None:
    return None if writers is None else list(writers)


def _digest(writer: str, text: str) -> bytes:
    return hashlib.sha256(f"{writer}\n{text}".encode()).digest()


def _to_halfvec(vector: bytes) -> Packed:
    return Packed(_VECTOR_HEADER.pack(len(vector) // 2) + _byte_swapped(vector))


def _byte_swapped(floats: bytes) -> bytes:
    halves = array("H", floats)
    halves.byteswap()
    return halves.tobytes()
