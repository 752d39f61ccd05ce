"""An agent's conversations. Each belongs to one caller, and expires once it has been idle for long enough."""

import sqlite3
from typing import NamedTuple

from agent_bridge.agents.ids import new_id
from agent_bridge.agents.records import Session
from agent_bridge.system import clock
from agent_bridge.system.database import Database


class Conversation(NamedTuple):
    """What tells one conversation from another. One that has a key has no thread."""

    caller: str
    key: str
    thread: str


class OpenSession(NamedTuple):
    """A conversation, as a run needs it."""

    id: str
    native_id: str | None
    """The runner's own name for it, if the runner can resume it."""
    native_cost: float
    """What a runner that reports a running total said last."""


class SessionsTable:
    """Owns the SQL on the table `sessions`. Any thread may call it."""

    def __init__(self, db: Database, agent: str) -> None:
        self._db = db
        self._agent = agent

    def unexpired(self, idle_ms: int) -> list[Session]:
        """Return the conversations that were used within this time, the latest first."""
        sql = "SELECT * FROM sessions WHERE used_at >= ? ORDER BY used_at DESC"
        return [self._to_session(row) for row in self._db.rows(sql, clock.now_ms() - idle_ms)]

    def ids(self) -> set[str]:
        """Return the conversations that are stored, and those that a run is still in."""
        sql = "SELECT id FROM sessions UNION SELECT session FROM runs WHERE status = 'running' AND session IS NOT NULL"
        return set(self._db.column(sql))

    def open(self, conversation: Conversation, caller_role: str, runner: str, idle_ms: int) -> OpenSession:
        """Return a conversation's session, which is new if there was none or it has expired."""
        now = clock.now_ms()
        where = "WHERE caller = ? AND key = ? AND thread = ?"
        with self._db.transaction():
            self._delete_unused_since(now - idle_ms)
            self._db.insert(
                "sessions",
                id=new_id("ses"),
                **conversation._asdict(),
                caller_role=caller_role,
                runner=runner,
                created_at=now,
                used_at=now,
            )
            # One runner cannot resume another's session, and is given its history instead.
            sql = f"UPDATE sessions SET native = NULL, runner = ? {where} AND runner != ?"
            self._db.run(sql, runner, *conversation, runner)
            row = self._db.rows(f"SELECT id, native, native_cost FROM sessions {where}", *conversation)[0]
        return OpenSession(*row)

    def record_run(self, session: OpenSession, cost: float | None, *, is_answered: bool) -> None:
        """Record the end of a run. Only one that was answered counts as a turn."""
        sql = (
            "UPDATE sessions SET used_at = ?1, turns = turns + ?2, native = ?3, native_cost = ?4,"
            " cost = iif(?5 IS NULL, cost, ifnull(cost, 0) + ?5) WHERE id = ?6"
        )
        self._db.run(sql, clock.now_ms(), is_answered, session.native_id, session.native_cost, cost, session.id)

    def delete(self, session_id: str) -> None:
        self._db.run("DELETE FROM sessions WHERE id = ?", session_id)

    def _delete_unused_since(self, moment: int) -> None:
        in_use = "SELECT session FROM runs WHERE status = 'running' AND session IS NOT NULL"
        self._db.run(f"DELETE FROM sessions WHERE used_at < ? AND id NOT IN ({in_use})", moment)

    def _to_session(self, row: sqlite3.Row) -> Session:
        return Session(
            id=row["id"],
            agent=self._agent,
            caller=row["caller"],
            caller_role=row["caller_role"],
            key=row["key"] or None,
            thread=row["thread"] or None,
            created_at=clock.to_datetime(row["created_at"]),
            used_at=clock.to_datetime(row["used_at"]),
            turns=row["turns"],
            cost_usd=row["cost"],
        )
