"""pgvector's approximate index (HNSW), for a memory in which comparing every vector has become slow.

Each space and model has an index of its own. In a shared one, a large agent's vectors would hide a small one's.
"""

import hashlib
from uuid import UUID

from psycopg.sql import quote

from .postgres_connection import Connection

_VECTORS = "agent_bridge_memory.vectors"
# Below this, an exact search takes a few milliseconds.
_LEAST_VECTORS = 20_000
# A search of the index looks at this many vectors, and so returns no more.
BREADTH = 400
# A parallel build needs more shared memory than a container has by default.
_BUILD_SETTINGS = "SET maintenance_work_mem = '256MB'; SET max_parallel_maintenance_workers = 0"


def build(connection: Connection, space: UUID, model_id: str) -> None:
    """Index a space's vectors of one model, if there are enough and it has not been done. Others go on writing."""
    name = _prefix(space) + hashlib.sha256(model_id.encode()).hexdigest()[:16]
    qualified = f"agent_bridge_memory.{name}"
    if any(connection.column("SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass(%s)", qualified)):
        return
    chosen = f"space = {quote(space)} AND model = {quote(model_id)}"
    ((count, dimensions),) = connection.rows(
        f"SELECT count(*), max(vector_dims(vector)) FROM {_VECTORS} WHERE {chosen}"
    )
    if count < _LEAST_VECTORS:
        return
    # An interrupted build leaves an index that is not valid.
    connection.run_long(f"DROP INDEX CONCURRENTLY IF EXISTS {qualified}")
    connection.rows(_BUILD_SETTINGS)
    method = f"hnsw (({indexed_vector(dimensions)}) halfvec_ip_ops)"
    connection.run_long(f"CREATE INDEX CONCURRENTLY {name} ON {_VECTORS} USING {method} WHERE {chosen}")


def drop(connection: Connection, space: UUID) -> None:
    """Delete all of a space's indexes."""
    sql = "SELECT indexname FROM pg_indexes WHERE schemaname = 'agent_bridge_memory' AND starts_with(indexname, %s)"
    for name in connection.column(sql, _prefix(space)):
        connection.run_long(f"DROP INDEX CONCURRENTLY IF EXISTS agent_bridge_memory.{name}")


def indexed_vector(dimensions: int) -> str:
    """Return the expression by which a query has to be ordered to use an index."""
    return f"vector::halfvec({dimensions})"


def _prefix(space: UUID) -> str:
    return f"graph_{space.hex}_"
