"""One agent's own SQLite file: its runs, its conversations and its memory. No other agent opens it."""

import json
import os
import re
import sqlite3
from typing import Any

from agent_bridge.client import plain
from agent_bridge.protocol import body
from agent_bridge.protocol.encoding import base32
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock
from agent_bridge.system.database import Database

from .authorship import OWNER, UNKNOWN, Passage, Writer
from .profile import Profile
from .records import Memory, Run, Session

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
)
_MEMORY_CHARACTERS = 8000
_SEARCH_WORDS = 64
_ALL = 2**62


def new_id(kind: str) -> str:
    return f"{kind}_{base32(os.urandom(7), 10)}"


class Store:
    def __init__(self, profile: Profile) -> None:
        self.agent, self.db = profile.name, Database(profile.path / "agent.db")
        self.db.migrate("agent", MIGRATIONS)

    def runs(self, condition: str = "1", *values: object, most: int = _ALL) -> list[Run]:
        """The newest first."""
        sql = f"SELECT * FROM runs WHERE {condition} ORDER BY rowid DESC LIMIT ?"
        return [self._run(row) for row in self.db.rows(sql, *values, min(most, _ALL))]

    def sessions(self, idle_ms: int, condition: str = "1", *values: object) -> list[Session]:
        sql = f"SELECT * FROM sessions WHERE used_at >= ? AND {condition} ORDER BY used_at DESC"
        return [self._session(row) for row in self.db.rows(sql, clock.now_ms() - idle_ms, *values)]

    def open_session(self, caller: str, role: str, key: str, thread: str, runner: str, idle_ms: int) -> sqlite3.Row:
        now, place = clock.now_ms(), {"caller": caller, "key": key, "thread": "" if key else thread}
        with self.db.transaction():
            self.db.run(
                "DELETE FROM sessions WHERE used_at < ? AND id NOT IN"
                " (SELECT session FROM runs WHERE status = 'running' AND session IS NOT NULL)",
                now - idle_ms,
            )
            self.db.insert(
                "sessions", id=new_id("ses"), **place, caller_role=role, runner=runner, created_at=now, used_at=now
            )
            where = "WHERE caller = ? AND key = ? AND thread = ?"
            # Another runner cannot resume it, and is given its history instead.
            self.db.run(
                f"UPDATE sessions SET native = NULL, runner = ? {where} AND runner != ?",
                runner,
                *place.values(),
                runner,
            )
            return self.db.rows(f"SELECT * FROM sessions {where}", *place.values())[0]

    def history(self, session: str, characters: int) -> list[tuple[list[Passage], str]]:
        """Return the latest requests and answers that fit, oldest first."""
        turns: list[tuple[list[Passage], str]] = []
        sql = "SELECT * FROM runs WHERE session = ? AND status = 'done' ORDER BY rowid DESC LIMIT 100"
        for run in self.db.rows(sql, session):
            answer = run["answer"] or ""
            room = characters // 2
            characters -= len(run["prompt"]) + len(answer)
            if characters < 0 and turns:
                break
            asked = []
            left = room
            for passage in _passages(run):
                if left > 0:
                    asked.append(passage._replace(text=passage.text[:left]))
                left -= len(passage.text)
            turns.append((asked, answer[:room]))
        return turns[::-1]

    def authorship_of(self, run_id: str) -> tuple[list[Passage], Writer] | None:
        """Return how a run's request was shown, and whose memory it used."""
        run = self.db.row("SELECT * FROM runs WHERE id = ?", run_id)
        if run is None:
            return None
        return _passages(run), Writer(run["writer"] or run["caller"], run["writer_role"] or run["caller_role"])

    def remember(self, text: str, writer: Writer) -> Memory:
        body.check(text := text.strip())
        if not 0 < len(text) <= _MEMORY_CHARACTERS:
            raise BridgeError(
                "bad_memory", f"A memory is 1 to {_MEMORY_CHARACTERS:,} characters.", "Store one fact in each."
            )
        with self.db.transaction():
            is_new = self.db.insert(
                "memory", text=text, stored_at=clock.now_ms(), writer=writer.id, writer_role=writer.role
            )
            row = self.db.rows("SELECT * FROM memory WHERE writer = ? AND text = ?", writer.id, text)[0]
            if is_new:
                self.db.run("INSERT INTO memory_words (rowid, text) VALUES (?, ?)", row["id"], _spaced(text))
        return self._memory(row)

    def recall(self, text: str, most: int, reader: Writer | None) -> list[Memory]:
        """Return the best matches for any of its words, among the reader's memories and the owner's.

        A reader of None is the owner's own command, which sees them all.
        """
        readable, values = _readable_by(reader)
        words = sorted(dict.fromkeys(re.findall(r"[^\W_]+", _spaced(text[:20_000]).lower())), key=len, reverse=True)
        # Each word is quoted, so that none is read as the index's own syntax.
        query = " OR ".join(f'"{word}"' for word in words[:_SEARCH_WORDS])
        sql = "SELECT memory.* FROM memory_words JOIN memory ON id = memory_words.rowid WHERE memory_words MATCH ?"
        rows = (
            self.db.rows(f"{sql} AND {readable} ORDER BY rank LIMIT ?", query, *values, min(most, _ALL))
            if query
            else []
        )
        return list(map(self._memory, rows))

    def memories(self, most: int, reader: Writer | None) -> list[Memory]:
        """Return the newest memories that the reader may see."""
        readable, values = _readable_by(reader)
        rows = self.db.rows(f"SELECT * FROM memory WHERE {readable} ORDER BY id DESC LIMIT ?", *values, min(most, _ALL))
        return list(map(self._memory, rows))

    def forget(self, memory_id: int, writer: Writer | None) -> None:
        """Delete one of this writer's memories, or with None, anyone's."""
        sql = "DELETE FROM memory WHERE id = ? AND writer = ifnull(?, writer)"
        with self.db.transaction():
            if not (0 < memory_id < _ALL and self.db.run(sql, memory_id, writer and writer.id)):
                whose = " that this caller stored" if writer else ""
                fix = f"See: agent-bridge memory list --agent {self.agent}"
                raise BridgeError("unknown_memory", f"{self.agent} has no memory with that id{whose}.", fix)
            self.db.run("DELETE FROM memory_words WHERE rowid = ?", memory_id)

    def _run(self, row: sqlite3.Row) -> Run:
        copied: dict[str, Any] = {name: row[name] for name in Run.__annotations__ if name in row.keys()}  # noqa: SIM118
        copied |= {
            "started_at": clock.to_datetime(row["started_at"]),
            "metadata": json.loads(row["metadata"] or "null"),
        }
        seconds = row["ended_at"] and (row["ended_at"] - row["started_at"]) / 1000
        return Run(**copied, agent=self.agent, seconds=seconds, cost_usd=row["cost"])

    def _session(self, row: sqlite3.Row) -> Session:
        return Session(
            id=row["id"],
            agent=self.agent,
            caller=row["caller"],
            caller_role=row["caller_role"],
            key=row["key"] or None,
            thread=row["thread"] or None,
            created_at=clock.to_datetime(row["created_at"]),
            used_at=clock.to_datetime(row["used_at"]),
            turns=row["turns"],
            cost_usd=row["cost"],
        )

    def _memory(self, row: sqlite3.Row) -> Memory:
        return Memory(
            id=row["id"],
            agent=self.agent,
            text=row["text"],
            stored_at=clock.to_datetime(row["stored_at"]),
            writer=row["writer"].partition(" ")[0],
            writer_role=row["writer_role"],
        )


def _readable_by(reader: Writer | None) -> tuple[str, tuple[str, ...]]:
    """Return a condition on memories, and its values. Those of unknown writers go only to the owner."""
    if reader is None:
        return "1", ()
    return "writer IN (?, ?)", (OWNER.id, UNKNOWN.id if reader == OWNER else reader.id)


def _passages(run: sqlite3.Row) -> list[Passage]:
    if run["passages"] is None:
        # Version 0.1.0 did not record whether the caller was passing on another's words.
        return [Passage(run["prompt"], f"{plain.marked(run['caller_role'])} sent")]
    return [Passage(*passage) for passage in json.loads(run["passages"])]


def _spaced(text: str) -> str:
    """The index takes a run of Chinese or Japanese for one word, in which nothing could be found."""
    return re.sub("[\u3040-\u30ff\u3400-\u9fff]", r" \g<0> ", text)
