"""The tables of the board and the coordinator. Released migrations never change; add one at the end."""

MIGRATIONS = (
    """
    CREATE TABLE task_events (
        id TEXT NOT NULL UNIQUE, task TEXT NOT NULL, seq INTEGER,
        message TEXT,  -- the one that brought it. NULL if another peer passed it on
        signature TEXT NOT NULL, payload TEXT NOT NULL
    );
    CREATE INDEX task_events_by_task ON task_events (task);
    CREATE INDEX task_events_unsent ON task_events (message) WHERE seq IS NULL;
    CREATE TABLE tasks (
        id TEXT PRIMARY KEY, state TEXT NOT NULL, board TEXT NOT NULL, priority TEXT NOT NULL,
        source TEXT NOT NULL, assignee TEXT, tags TEXT NOT NULL, archived INTEGER NOT NULL,
        urgency INTEGER NOT NULL,  -- open tasks by priority and then the oldest, and after them the latest of the rest
        changed INTEGER NOT NULL,  -- counts up with each change to any task
        folded TEXT NOT NULL
    );
    CREATE INDEX tasks_by_urgency ON tasks (archived, urgency, id);
    CREATE INDEX tasks_by_state ON tasks (state, assignee);
    CREATE INDEX tasks_by_change ON tasks (changed);
    CREATE TABLE task_links (after TEXT NOT NULL, task TEXT NOT NULL, PRIMARY KEY (after, task)) WITHOUT ROWID;
    CREATE INDEX task_links_by_task ON task_links (task);
    CREATE TABLE task_waits (task TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE findings (
        key TEXT PRIMARY KEY, condition TEXT NOT NULL, alert INTEGER NOT NULL, text TEXT NOT NULL,
        since INTEGER NOT NULL
    ) WITHOUT ROWID;
    CREATE TABLE probes (
        peer TEXT PRIMARY KEY, message TEXT NOT NULL, sent_at INTEGER NOT NULL,
        pending INTEGER NOT NULL DEFAULT 1,
        contact_at INTEGER,  -- when the peer was first seen at the relay with this still unanswered
        answered_at INTEGER, unread INTEGER NOT NULL DEFAULT 0, unread_age INTEGER NOT NULL DEFAULT 0
    ) WITHOUT ROWID;
    CREATE TABLE troubles (peer TEXT PRIMARY KEY, pattern TEXT NOT NULL, message TEXT NOT NULL, at INTEGER NOT NULL)
    """,
    # What is stored already keeps its effect, so that an upgrade changes no board.
    """
    ALTER TABLE task_events ADD COLUMN self_appointed INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE task_events ADD COLUMN request TEXT;
    CREATE TABLE task_unconfirmed (task TEXT PRIMARY KEY) WITHOUT ROWID
    """,
)
