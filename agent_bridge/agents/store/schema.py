"""The tables of `agent.db`. The list of migrations may only grow."""

MIGRATIONS = (
    """
    CREATE TABLE runs (
        id TEXT NOT NULL UNIQUE,
        request TEXT NOT NULL UNIQUE,  -- what asked for it, so that nothing is run twice
        caller TEXT NOT NULL, caller_role TEXT NOT NULL, session TEXT, prompt TEXT NOT NULL,
        status TEXT NOT NULL, answer TEXT, error TEXT, detail TEXT,
        started_at INTEGER NOT NULL, ended_at INTEGER, cost REAL, replay_of TEXT, metadata TEXT,
        kind TEXT NOT NULL,  -- prompt, read_only or call, which a replay keeps to
        kill INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX runs_running ON runs (status) WHERE status = 'running';
    CREATE INDEX runs_by_session ON runs (session);
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY, caller TEXT NOT NULL, caller_role TEXT NOT NULL,
        key TEXT NOT NULL, thread TEXT NOT NULL,
        runner TEXT NOT NULL, native TEXT,  -- the runner's own name for it
        created_at INTEGER NOT NULL, used_at INTEGER NOT NULL, turns INTEGER NOT NULL DEFAULT 0, cost REAL,
        native_cost REAL NOT NULL DEFAULT 0,  -- what a runner that reports a running total said last
        UNIQUE (caller, key, thread)
    );
    CREATE TABLE memory (id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL UNIQUE, stored_at INTEGER NOT NULL);
    CREATE VIRTUAL TABLE memory_words USING fts5 (text, tokenize = 'porter unicode61 remove_diacritics 2')
    """,
    # A memory that was stored while nothing ran can only have come from the owner's command.
    """
    CREATE TABLE written (
        id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL, stored_at INTEGER NOT NULL,
        writer TEXT NOT NULL DEFAULT 'unknown', writer_role TEXT NOT NULL DEFAULT 'unknown',
        UNIQUE (writer, text)
    );
    INSERT INTO sqlite_sequence SELECT 'written', seq FROM sqlite_sequence WHERE name = 'memory';
    INSERT INTO written (id, text, stored_at) SELECT id, text, stored_at FROM memory;
    UPDATE written SET writer = 'owner', writer_role = 'owner' WHERE NOT EXISTS (
        SELECT 1 FROM runs WHERE stored_at BETWEEN started_at AND ifnull(ended_at, stored_at)
    );
    DROP TABLE memory;
    ALTER TABLE written RENAME TO memory;
    ALTER TABLE runs ADD COLUMN writer TEXT;
    ALTER TABLE runs ADD COLUMN writer_role TEXT;
    ALTER TABLE runs ADD COLUMN passages TEXT;
    CREATE TABLE allowed (role TEXT NOT NULL, peer TEXT NOT NULL, PRIMARY KEY (role, peer)) WITHOUT ROWID
    """,
    """
    ALTER TABLE runs ADD COLUMN output TEXT;
    ALTER TABLE runs ADD COLUMN input_tokens INTEGER;
    ALTER TABLE runs ADD COLUMN output_tokens INTEGER;
    ALTER TABLE runs ADD COLUMN files TEXT;
    ALTER TABLE runs ADD COLUMN worktree TEXT;
    ALTER TABLE runs ADD COLUMN branch TEXT;
    CREATE INDEX runs_by_start ON runs (started_at)
    """,
    # The embedding process reads `vectors` too, and `semantic/vector_files.py` says what it counts on.
    """
    ALTER TABLE memory ADD COLUMN replaces INTEGER;
    CREATE TABLE vectors (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, model TEXT NOT NULL,
        item INTEGER NOT NULL, scope TEXT NOT NULL,  -- a memory's id and its writer
        vector BLOB NOT NULL,
        UNIQUE (item, model)
    );
    CREATE TABLE memory_location (provider TEXT NOT NULL, identity TEXT NOT NULL, space TEXT);
    INSERT INTO memory_location VALUES ('sqlite', lower(hex(randomblob(16))), NULL)
    """,
)

# A LIMIT or an id above this would overflow SQLite's integers.
LARGEST_INTEGER = 2**62
