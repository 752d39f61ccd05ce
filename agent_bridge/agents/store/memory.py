"""An agent's memories, and their full-text index.

A *reader* sees its own memories and the owner's. A reader of None is the owner's own command, which sees them all.
"""

import re
import sqlite3

from agent_bridge.agents.authorship import OWNER, UNKNOWN, Writer
from agent_bridge.agents.records import Memory
from agent_bridge.protocol import body
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock
from agent_bridge.system.database import Database

from .schema import LARGEST_INTEGER

_MEMORY_CHARACTERS = 8000
_SEARCH_CHARACTERS = 20_000
_SEARCH_WORDS = 64


class MemoryTable:
    """Owns the SQL on the table `memory`, and keeps its index in step. Any thread may call it."""

    def __init__(self, db: Database, agent: str) -> None:
        self._db = db
        self._agent = agent

    def add(self, text: str, writer: Writer, replaces: int | None = None) -> Memory:
        """Store a fact, perhaps in place of one of this writer's. If it has stored the same one, that is returned."""
        text = text.strip()
        body.check(text)
        if not 0 < len(text) <= _MEMORY_CHARACTERS:
            cause = f"A memory is 1 to {_MEMORY_CHARACTERS:,} characters."
            raise BridgeError("bad_memory", cause, "Store one fact in each.")
        db = self._db
        with db.transaction():
            if replaces is not None:
                self.delete(replaces, writer)
            is_new = db.insert("memory", text=text, stored_at=clock.now_ms(), writer=writer.id, writer_role=writer.role)
            row = db.rows("SELECT * FROM memory WHERE writer = ? AND text = ?", writer.id, text)[0]
            if is_new:
                db.run("INSERT INTO memory_words (rowid, text) VALUES (?, ?)", row["id"], _with_spaced_cjk(text))
        return self._to_memory(row)

    def search(self, text: str, most: int, reader: Writer | None) -> list[Memory]:
        """Return the best matches for any of the text's words."""
        query = _match_any_word(text)
        if not query:
            return []
        is_readable, writers = _readable_by(reader)
        sql = (
            "SELECT memory.* FROM memory_words JOIN memory ON id = memory_words.rowid"
            f" WHERE memory_words MATCH ? AND {is_readable} ORDER BY rank LIMIT ?"
        )
        rows = self._db.rows(sql, query, *writers, min(most, LARGEST_INTEGER))
        return [self._to_memory(row) for row in rows]

    def newest(self, most: int, reader: Writer | None) -> list[Memory]:
        is_readable, writers = _readable_by(reader)
        sql = f"SELECT * FROM memory WHERE {is_readable} ORDER BY id DESC LIMIT ?"
        rows = self._db.rows(sql, *writers, min(most, LARGEST_INTEGER))
        return [self._to_memory(row) for row in rows]

    def delete(self, memory_id: int, writer: Writer | None) -> None:
        """Delete one of this writer's memories, or with None, anyone's."""
        if not 0 < memory_id < LARGEST_INTEGER:
            raise self._unknown(writer)
        sql = "DELETE FROM memory WHERE id = ? AND writer = ifnull(?, writer)"
        with self._db.transaction():
            if not self._db.run(sql, memory_id, writer.id if writer else None):
                raise self._unknown(writer)
            self._db.run("DELETE FROM memory_words WHERE rowid = ?", memory_id)

    def _unknown(self, writer: Writer | None) -> BridgeError:
        whose = " that this caller stored" if writer else ""
        fix = f"See: agent-bridge memory list --agent {self._agent}"
        return BridgeError("unknown_memory", f"{self._agent} has no memory with that id{whose}.", fix)

    def _to_memory(self, row: sqlite3.Row) -> Memory:
        return Memory(
            id=row["id"],
            agent=self._agent,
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


def _match_any_word(text: str) -> str:
    """Return a query of the index for the text's longest words."""
    words = re.findall(r"[^\W_]+", _with_spaced_cjk(text[:_SEARCH_CHARACTERS]).lower())
    longest = sorted(dict.fromkeys(words), key=len, reverse=True)[:_SEARCH_WORDS]
    # Each word is quoted, so that none is read as the index's own syntax.
    return " OR ".join(f'"{word}"' for word in longest)


def _with_spaced_cjk(text: str) -> str:
    """Put spaces round each Chinese or Japanese character, since the index would take a run of them for one word."""
    return re.sub("[\u3040-\u30ff\u3400-\u9fff]", r" \g<0> ", text)
