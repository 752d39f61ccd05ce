"""The tables in PostgreSQL, which any number of agents share. The list of migrations may only grow.

Each agent's rows are those of its *space*, a random id that only its `agent.db` knows.
"""

from agent_bridge.protocol.errors import needs_upgrade

from .postgres_connection import Connection

MIGRATIONS = (
    """
    CREATE TABLE agent_bridge_memory.spaces (
        space uuid PRIMARY KEY,
        agent text NOT NULL,  -- only for a person who looks at the table
        last_id bigint NOT NULL DEFAULT 0
    );
    CREATE TABLE agent_bridge_memory.memories (
        space uuid REFERENCES agent_bridge_memory.spaces ON DELETE CASCADE, id bigint,
        text bytea NOT NULL,  -- UTF-8. A column of text could hold no NUL, nor what the database's encoding lacks.
        stored_at bigint NOT NULL, writer text NOT NULL, writer_role bytea NOT NULL, replaces bigint,
        digest bytea NOT NULL,  -- of the writer and the text, which may be too long for an index
        terms bigint[] NOT NULL,  -- a hash of the space and each stem, so that the index keeps the spaces apart
        PRIMARY KEY (space, id), UNIQUE (space, digest)
    );
    CREATE INDEX ON agent_bridge_memory.memories USING gin (terms) WITH (gin_pending_list_limit = 256);
    CREATE TABLE agent_bridge_memory.terms (
        space uuid REFERENCES agent_bridge_memory.spaces ON DELETE CASCADE, term bigint, memories bigint NOT NULL,
        PRIMARY KEY (space, term)
    );
    CREATE TABLE agent_bridge_memory.vectors (
        space uuid, id bigint, model text, writer text NOT NULL, vector halfvec NOT NULL,
        PRIMARY KEY (space, id, model),
        FOREIGN KEY (space, id) REFERENCES agent_bridge_memory.memories ON DELETE CASCADE
    );
    ALTER TABLE agent_bridge_memory.vectors ALTER vector SET STORAGE MAIN
    """,
)
_MIGRATION_LOCK = 0x6D656D6F7279


def version(connection: Connection) -> int:
    """Return how many migrations the database has had."""
    if not connection.column("SELECT to_regclass('agent_bridge_memory.version')")[0]:
        return 0
    found: int = connection.column("SELECT count(*) FROM agent_bridge_memory.version")[0]
    if found > len(MIGRATIONS):
        raise needs_upgrade("The memory's PostgreSQL")
    return found


def migrate(connection: Connection) -> None:
    """Create the tables, or bring them up to date."""
    if version(connection) == len(MIGRATIONS):
        return
    with connection.transaction():
        connection.rows("SELECT pg_advisory_xact_lock(%s)", _MIGRATION_LOCK)
        connection.rows("CREATE EXTENSION IF NOT EXISTS vector")
        connection.rows("CREATE SCHEMA IF NOT EXISTS agent_bridge_memory")
        connection.rows("CREATE TABLE IF NOT EXISTS agent_bridge_memory.version (number integer PRIMARY KEY)")
        for number in range(version(connection), len(MIGRATIONS)):
            connection.rows(MIGRATIONS[number])
            connection.rows("INSERT INTO agent_bridge_memory.version VALUES (%s)", number + 1)
