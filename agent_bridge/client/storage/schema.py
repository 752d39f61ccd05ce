"""The client's tables in the journal. Released migrations never change; add one at the end."""

MIGRATIONS = (
    """
    CREATE TABLE settings (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
    CREATE TABLE entries (n INTEGER PRIMARY KEY, seq INTEGER, raw BLOB NOT NULL);
    CREATE TABLE peers (
        peer TEXT PRIMARY KEY, seen_at INTEGER, version TEXT,
        noted_version TEXT,  -- the one that the agent has been told of
        exchanged INTEGER NOT NULL DEFAULT 0  -- a bit each for a hello and for other mail, each way
    ) WITHOUT ROWID;
    CREATE TABLE messages (
        position INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        seq INTEGER,
        rank INTEGER NOT NULL,  -- seq where there is one, else a number that sorts after what came before
        origin TEXT NOT NULL, direction TEXT NOT NULL, sender TEXT,
        recipients TEXT NOT NULL,  -- peer ids, separated by spaces
        type TEXT NOT NULL, thread TEXT, reply_to TEXT,
        sent_at INTEGER NOT NULL, stored_at INTEGER NOT NULL, expires_at INTEGER,
        state TEXT NOT NULL, read_at INTEGER,
        report_due INTEGER NOT NULL DEFAULT 0,  -- read, and the relay is yet to be told
        wakes INTEGER NOT NULL, hidden INTEGER NOT NULL,
        crossed INTEGER NOT NULL DEFAULT 0, retracted INTEGER NOT NULL DEFAULT 0,
        claim TEXT,  -- names the lock of whoever awaits the replies
        is_json INTEGER NOT NULL, attachments TEXT NOT NULL,
        fields BLOB NOT NULL,  -- as sent, with those that this version does not know
        body TEXT NOT NULL
    );
    CREATE INDEX messages_in_order ON messages (rank);
    CREATE INDEX messages_by_thread ON messages (thread, rank) WHERE thread IS NOT NULL;
    CREATE INDEX messages_by_parent ON messages (reply_to) WHERE reply_to IS NOT NULL;
    CREATE INDEX messages_by_claim ON messages (claim) WHERE claim IS NOT NULL;
    CREATE INDEX messages_unread ON messages (rank) WHERE direction = 'in' AND state = 'delivered' AND NOT hidden;
    CREATE INDEX messages_to_report ON messages (position) WHERE report_due;
    CREATE TABLE deliveries (
        id TEXT NOT NULL, peer TEXT NOT NULL, state TEXT NOT NULL, reason TEXT, PRIMARY KEY (id, peer)
    ) WITHOUT ROWID;
    CREATE TABLE outbox (
        position INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        stage TEXT NOT NULL,  -- held for the first peer, due, or relayed and not yet delivered
        key BLOB NOT NULL, ciphertext BLOB NOT NULL
    );
    CREATE INDEX outbox_by_stage ON outbox (stage, position);
    CREATE TABLE stalled (  -- sends that ended without the relay, and that the caller may repeat
        request TEXT PRIMARY KEY, id TEXT NOT NULL, until INTEGER NOT NULL
    ) WITHOUT ROWID;
    CREATE TABLE participants (
        thread TEXT NOT NULL,  -- empty for unthreaded mail
        peer TEXT NOT NULL,
        direct INTEGER NOT NULL DEFAULT 0,  -- has written to this peer or been written to
        open INTEGER,  -- NULL until a message has started a cycle
        sent_final INTEGER NOT NULL DEFAULT 0, got_final INTEGER NOT NULL DEFAULT 0,
        last_sent TEXT, last_read TEXT,
        PRIMARY KEY (thread, peer)
    ) WITHOUT ROWID;
    CREATE TABLE loops (
        thread TEXT PRIMARY KEY,
        answered INTEGER NOT NULL,  -- this peer has written since it last woke
        paused INTEGER NOT NULL DEFAULT 0
    ) WITHOUT ROWID;
    CREATE INDEX loops_paused ON loops (thread) WHERE paused;
    CREATE TABLE wakes (thread TEXT NOT NULL, at INTEGER NOT NULL);
    CREATE TABLE approvals (
        id TEXT PRIMARY KEY, title TEXT NOT NULL, details TEXT, asked_for TEXT, created_at INTEGER NOT NULL,
        decision TEXT, via TEXT, decided_at INTEGER,
        spent_on TEXT  -- a digest of the secrets that it let through
    );
    CREATE TABLE set_aside (
        digest TEXT PRIMARY KEY, reason TEXT NOT NULL,
        version TEXT NOT NULL,  -- of the program that could not use it
        id TEXT, seq INTEGER NOT NULL, wrap BLOB,  -- no id or wrap: a roster entry
        raw BLOB NOT NULL
    )
    """,
    """
    CREATE TABLE spent (
        thread TEXT PRIMARY KEY,  -- empty for unthreaded mail, and * for all of it
        wakes INTEGER NOT NULL, characters INTEGER NOT NULL
    ) WITHOUT ROWID
    """,
    # A derived message is this peer's own wording of a hidden one. It is no part of a conversation's back-and-forth.
    """
    ALTER TABLE messages ADD COLUMN derived INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX messages_for_programs ON messages (type, position) WHERE hidden
    """,
    # What an approval covers, in JSON, and the only peers that may get a message which goes on one.
    """
    ALTER TABLE approvals ADD COLUMN covers TEXT;
    ALTER TABLE outbox ADD COLUMN approved_readers TEXT
    """,
    # `stalled` also holds the key of each send that is handed to the daemon, so it has too many rows to scan.
    "CREATE INDEX stalled_until ON stalled (until)",
    """
    CREATE TABLE requests (  -- one row for each reply that is owed or awaited, until it is given
        id TEXT NOT NULL, peer TEXT NOT NULL,
        period INTEGER NOT NULL,  -- how long the reply may take. Zero is for ever
        due_at INTEGER NOT NULL,
        acknowledged INTEGER NOT NULL DEFAULT 0,
        chased INTEGER NOT NULL DEFAULT 0,  -- the agent has had its one reminder or notice
        PRIMARY KEY (id, peer)
    ) WITHOUT ROWID;
    CREATE INDEX requests_by_peer ON requests (peer);
    CREATE INDEX requests_unchased ON requests (due_at) WHERE NOT chased;
    CREATE TABLE presence_reports (  -- the last one that was sent to each peer, and the last one heard from it
        peer TEXT NOT NULL, direction TEXT NOT NULL,
        activity TEXT NOT NULL, reason TEXT, until INTEGER, at INTEGER NOT NULL,
        PRIMARY KEY (peer, direction)
    ) WITHOUT ROWID
    """,
    """
    CREATE TABLE transfers (  -- one row for each large file of a message
        message TEXT NOT NULL, file INTEGER NOT NULL, way TEXT NOT NULL, owner TEXT NOT NULL,
        id TEXT NOT NULL, key BLOB NOT NULL, name TEXT NOT NULL, size INTEGER NOT NULL, sha256 TEXT NOT NULL,
        path TEXT NOT NULL, phase TEXT NOT NULL, expires_at INTEGER NOT NULL, done INTEGER NOT NULL, problem TEXT,
        PRIMARY KEY (message, file)
    );
    CREATE INDEX transfers_unfinished ON transfers (expires_at, file) WHERE phase != 'over'
    """,
    # The kind of action that an approval is for, and the grant that settled it.
    """
    ALTER TABLE approvals ADD COLUMN kind TEXT;
    ALTER TABLE approvals ADD COLUMN granted_by TEXT;
    CREATE INDEX approvals_by_cause ON approvals (asked_for)
    """,
    # Without these, each message would cost a scan of all open requests, all threads and all recent wakes.
    """
    ALTER TABLE requests ADD COLUMN asked_in TEXT;
    ALTER TABLE requests ADD COLUMN asked_as TEXT;
    UPDATE requests SET (asked_in, asked_as) = (SELECT thread, type FROM messages WHERE id = requests.id);
    DROP INDEX requests_by_peer;
    CREATE INDEX requests_by_place ON requests (peer, asked_in, asked_as);
    CREATE INDEX participants_open ON participants (peer) WHERE open;
    CREATE INDEX wakes_in_order ON wakes (at)
    """,
)
