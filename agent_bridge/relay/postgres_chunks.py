"""The chunks of blobs as rows in PostgreSQL, where every process of the relay can reach them."""

from collections.abc import Sequence

from .store import Sql


class PostgresChunks:
    """A `Chunks` over the table `chunks`. Any thread may call it, outside a transaction."""

    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def write(self, key: str, index: int, chunks: Sequence[bytes]) -> bool:
        rows = ", ".join(["(?, ?, ?)"] * len(chunks))
        values = [value for n, chunk in enumerate(chunks, index) for value in (key, n, chunk)]
        self._sql.run(f"INSERT INTO chunks VALUES {rows} ON CONFLICT DO NOTHING", *values)
        # A backup holds the chunks together with their count, so a restore leaves no gap.
        return True

    def read(self, key: str, indexes: range) -> list[bytes]:
        sql = "SELECT sealed FROM chunks WHERE blob = ? AND n >= ? AND n < ? ORDER BY n"
        return [row[0] for row in self._sql.rows(sql, key, indexes.start, indexes.stop)]

    def keys(self) -> set[str]:
        return {row[0] for row in self._sql.rows("SELECT DISTINCT blob FROM chunks")}

    def delete(self, key: str) -> None:
        self._sql.run("DELETE FROM chunks WHERE blob = ?", key)
