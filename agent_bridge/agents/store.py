"""One agent's own SQLite file: its runs, its conversations and its memory. No other agent opens it."""

import json
import os
import re
import sqlite3
from typing import Any

from agent_bridge.protocol import body
from agent_bridge.protocol.encoding import base32
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock
from agent_bridge.system.database import Database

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

    def history(self, session: str, characters: int) -> list[tuple[str, str]]:
        """The latest requests and answers that fit, oldest first."""
        turns: list[tuple[str, str]] = []
        for run in self.runs("session = ? AND status = 'done'", session, most=100):
            turn = run.prompt[: characters // 2], (run.answer or "")[: characters // 2]
            if (characters := characters - len(run.prompt) - len(run.answer or "")) < 0 and turns:
                break
            turns.append(turn)
        return turns[::-1]

    def remember(self, text: str) -> Memory:
        body.check(text := text.strip())
        if not 0 < len(text) <= _MEMORY_CHARACTERS:
            raise BridgeError(
                "bad_memory", f"A memory is 1 to {_MEMORY_CHARACTERS:,} characters.", "Store one fact in each."
            )
        with self.db.transaction():
            is_new = self.db.insert("memory", text=text, stored_at=clock.now_ms())
            row = self.db.rows("SELECT * FROM memory WHERE text = ?", text)[0]
            if is_new:
                self.db.run("INSERT INTO memory_words (rowid, text) VALUES (?, ?)", row["id"], _spaced(text))
        return self._memory(row)

    def recall(self, text: str, most: int) -> list[Memory]:
        """The best matches for any of its words. Each is quoted, so none is read as the index's own syntax."""
        words = sorted(dict.fromkeys(re.findall(r"[^\W_]+", _spaced(text[:20_000]).lower())), key=len, reverse=True)
        query = " OR ".join(f'"{word}"' for word in words[:_SEARCH_WORDS])
        sql = "SELECT memory.* FROM memory_words JOIN memory ON id = memory_words.rowid WHERE memory_words MATCH ?"
        rows = self.db.rows(f"{sql} ORDER BY rank LIMIT ?", query, min(most, _ALL)) if query else []
        return list(map(self._memory, rows))

    def memories(self, most: int) -> list[Memory]:
        return list(map(self._memory, self.db.rows("SELECT * FROM memory ORDER BY id DESC LIMIT ?", min(most, _ALL))))

    def forget(self, memory_id: int) -> None:
        with self.db.transaction():
            if not (0 < memory_id < _ALL and self.db.run("DELETE FROM memory WHERE id = ?", memory_id)):
                fix = f"See: agent-bridge memory list --agent {self.agent}"
                raise BridgeError("unknown_memory", f"{self.agent} has no memory with that id.", fix)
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
        return Memory(id=row["id"], agent=self.agent, text=row["text"], stored_at=clock.to_datetime(row["stored_at"]))


def _spaced(text: str) -> str:
    """The index takes a run of Chinese or Japanese for one word, in which nothing could be found."""
    return re.sub("[\u3040-\u30ff\u3400-\u9fff]", r" \g<0> ", text)
