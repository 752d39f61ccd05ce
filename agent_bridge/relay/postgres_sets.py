"""Running a statement for many rows at once on PostgreSQL: its SQL over arrays, and parameters in binary form."""

import itertools
import re
import struct
from collections.abc import Callable, Collection, Sequence
from typing import Any

from psycopg import postgres

from .statements import Row, Statement

_ENCODERS: dict[str, Callable[[Any], bytes]] = {"text": str.encode, "bigint": struct.Struct("!q").pack, "bytea": bytes}
_OIDS = {kind: postgres.types[kind].oid for kind in _ENCODERS}
# An array starts with its number of dimensions, whether it may have nulls, its type, its length and its first index.
_array_head = struct.Struct("!5i").pack
_length = struct.Struct("!i").pack
_NULL = _length(-1)


def sql_for_one(statement: Statement) -> str:
    """Return a statement's SQL with PostgreSQL's placeholders."""
    return _fill(statement, [f"${n}::{kind}" for n, kind in enumerate(statement.types.split(), 1)])


def sql_for_many(statement: Statement) -> str:
    """Return SQL that takes an array for each parameter, and does what the statement would do for each row of them.

    Each row of a query's result starts with the place of its key, from 1. Every form looks rows up one by one through
    an index. A plain join could get a plan that scans the table, if it was made while the table was empty.
    """
    kinds = statement.types.split()
    columns = [f"given_{n}" for n in range(len(kinds))]
    arrays = ", ".join(f"${n}::{kind}[]" for n, kind in enumerate(kinds, 1))
    given = f"unnest({arrays}) WITH ORDINALITY AS given ({', '.join(columns)}, place)"
    sql = _fill(statement, columns)
    if sql.startswith("SELECT"):
        # OFFSET keeps the planner from merging the subquery into a join.
        return f"SELECT place, found.* FROM {given}, LATERAL ({sql} OFFSET 0) AS found"
    if sql.startswith("INSERT"):
        return re.sub(r"VALUES \((.*?)\)", lambda values: f"SELECT {values[1]} FROM {given}", sql)
    change, _, condition = sql.partition(" WHERE ")
    table = change.removeprefix("DELETE FROM ").removeprefix("UPDATE ").split()[0]
    joining = "USING" if sql.startswith("DELETE") else "FROM"
    found = f"LATERAL (SELECT ctid FROM {table} WHERE {condition} OFFSET 0) AS found"
    return f"{change} {joining} {given}, {found} WHERE {table}.ctid = found.ctid"


def values_for_one(statement: Statement, row: Row) -> list[bytes | None]:
    kinds = statement.types.split()
    return [None if value is None else _ENCODERS[kind](value) for kind, value in zip(kinds, row, strict=True)]


def values_for_many(statement: Statement, rows: Collection[Row]) -> list[bytes | None]:
    columns = zip(*rows, strict=True)
    return [_array(kind, column) for kind, column in zip(statement.types.split(), columns, strict=True)]


def rows_by_key(rows: list[Any], key_count: int) -> list[list[Any]]:
    """Split the result of a query that was run for this many keys into the rows of each."""
    if key_count == 1:
        return [rows]
    split: list[list[Any]] = [[] for _ in range(key_count)]
    for row in rows:
        split[row[0] - 1].append(row[1:])
    return split


def _array(kind: str, values: Sequence[Any]) -> bytes:
    """Return an array in PostgreSQL's binary form. psycopg's own adapter takes several times as long."""
    encode = _ENCODERS[kind]
    pieces = [_array_head(1, 1, _OIDS[kind], len(values), 1)]
    for value in values:
        if value is None:
            pieces.append(_NULL)
        else:
            data = encode(value)
            pieces += (_length(len(data)), data)
    return b"".join(pieces)


def _fill(statement: Statement, parameters: list[str]) -> str:
    sql = statement.sql
    if statement.is_by_id:
        # No index serves an expression, which leaves only the index that starts with `id`.
        sql = re.sub(r"\b(bridge|peer) = ", r"\1 || '' = ", sql)
    places = itertools.count()
    return re.sub(r"\?", lambda _: parameters[next(places)], sql)
