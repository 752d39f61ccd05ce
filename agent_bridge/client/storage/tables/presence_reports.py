"""What this peer has told each other peer of its agent, and what each has told it."""

import sqlite3

from agent_bridge.states import Activity, AgentState, Direction, Reason, SelfReport
from agent_bridge.system.database import Database


class PresenceReportsTable:
    """Stores the last report each way for each peer."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def set(self, peer: str, direction: Direction, state: AgentState, now: int) -> None:
        self._db.run("INSERT OR REPLACE INTO presence_reports VALUES (?, ?, ?, ?, ?, ?)", peer, direction, *state, now)

    def heard_from(self, peer: str) -> SelfReport | None:
        row = self._db.row("SELECT * FROM presence_reports WHERE peer = ? AND direction = 'in'", peer)
        return None if row is None else SelfReport(_state(row), row["at"])

    def told(self) -> dict[str, AgentState]:
        rows = self._db.rows("SELECT * FROM presence_reports WHERE direction = 'out'")
        return {row["peer"]: _state(row) for row in rows}

    def end_working(self, peer: str, direction: Direction) -> None:
        """Withdraw a report of `working`, and leave any other."""
        sql = "UPDATE presence_reports SET activity = ? WHERE peer = ? AND direction = ? AND activity = ?"
        self._db.run(sql, Activity.UNKNOWN, peer, direction, Activity.WORKING)


def _state(row: sqlite3.Row) -> AgentState:
    return AgentState(Activity(row["activity"]), row["reason"] and Reason(row["reason"]), row["until"])
