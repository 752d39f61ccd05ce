"""What agents have kept: their runs, conversations and memory. It reads their files, so they need not be running."""

import os
import re
import statistics
from collections import Counter
from datetime import datetime
from typing import Any

from agent_bridge.client.caller import OWN_NAME
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock

from . import profile as profiles
from .authorship import OWNER, Writer
from .profile import Profile
from .records import Memory, Run, Session
from .runners import RUN_ID
from .store import Store

STATUSES = ("running", "done", "failed", "timeout", "interrupted", "cancelled", "declined")


class Archive:
    """Where `agent` may be None, that is every agent of this user.

    A runner reaches only its own agent's memory, and of that, its caller's and the owner's.
    """

    def runs(
        self,
        agent: str | None = None,
        *,
        status: str | None = None,
        caller: str | None = None,
        since: datetime | None = None,
        n: int = 20,
    ) -> list[Run]:
        """The newest first."""
        if status not in (None, *STATUSES):
            raise BridgeError("usage", "There is no such status.", f"Use one of: {', '.join(STATUSES)}.")
        where = "ifnull(?1, status) = status AND ifnull(?2, caller) IN (caller, caller_role) AND started_at >= ?3"
        values = status, caller, clock.to_ms(since) if since else 0
        found = [run for one in _chosen(agent) for run in Store(one).runs(where, *values, most=n)]
        return sorted(found, key=lambda run: run.started_at, reverse=True)[:n]

    def find_run(self, run: str) -> Run:
        """Or, given a task's id, the latest run for that task."""
        if run.startswith("task_"):
            ran = (one for each in _chosen(None) for one in Store(each).runs("substr(request, 1, 25) = ?", run, most=1))
            run = next((one.id for one in ran), "none")
        start = _start(run, "run")
        found = [
            one for each in _chosen(None) for one in Store(each).runs("id >= ? AND id < ?", start, start + "~", most=2)
        ]
        if len(found) != 1:
            cause = "Several runs start that way." if found else "No run has that id."
            raise BridgeError("unknown_run", cause, "See the ids: agent-bridge runs list")
        return found[0]

    def run_stats(self, agent: str | None = None) -> dict[str, Any]:
        sql = "SELECT status, (ended_at - started_at) / 1000.0 AS seconds, cost FROM runs"
        rows = [row for one in _chosen(agent) for row in Store(one).db.rows(sql)]
        times, costs = (
            [r["seconds"] for r in rows if r["status"] == "done"],
            [r["cost"] for r in rows if r["cost"] is not None],
        )
        return {
            "total": len(rows),
            "statuses": dict(Counter(row["status"] for row in rows)),
            "median_seconds": statistics.median(times) if times else None,
            "cost_usd": sum(costs) if costs else None,
        }

    def sessions(self, agent: str | None = None) -> list[Session]:
        """Those that have not expired."""
        return [session for one in _chosen(agent) for session in Store(one).sessions(one.settings().session_idle)]

    def find_session(self, session: str) -> tuple[Session, list[Run]]:
        """With its runs, oldest first."""
        found = [one for one in self.sessions() if one.id.startswith(_start(session, "ses"))]
        if len(found) != 1:
            cause = (
                "Several conversations start that way." if found else "No conversation has that id, or it has expired."
            )
            raise BridgeError("unknown_session", cause, "See the ids: agent-bridge session list")
        return found[0], Store(profiles.find(found[0].agent)).runs("session = ?", found[0].id)[::-1]

    def delete_session(self, session: str) -> Session:
        """Its caller starts afresh. Its runs stay on record."""
        found = self.find_session(session)[0]
        Store(profiles.find(found.agent)).db.run("DELETE FROM sessions WHERE id = ?", found.id)
        return found

    def session_stats(self, agent: str | None = None) -> dict[str, Any]:
        found = self.sessions(agent)
        return {
            "total": len(found),
            "turns": sum(s.turns for s in found),
            "by_agent": dict(Counter(s.agent for s in found)),
        }

    def remember(self, agent: str | None, text: str) -> Memory:
        """Here and below, `agent` may be None in a runner, or if there is only one."""
        store = _memory_of(agent)
        return store.remember(text, _caller(store, to_change=True) or OWNER)

    def recall(self, agent: str | None, words: str | None = None, *, n: int = 20) -> list[Memory]:
        """The best matches, or without `words`, the newest."""
        store = _memory_of(agent)
        reader = _caller(store, to_change=False)
        return store.memories(n, reader) if words is None else store.recall(words, n, reader)

    def forget(self, agent: str | None, memory_id: int) -> None:
        store = _memory_of(agent)
        store.forget(memory_id, _caller(store, to_change=True))


def _caller(store: Store, *, to_change: bool) -> Writer | None:
    """Return the caller that this process is a runner for, or None if it is the owner's own."""
    if not os.environ.get(OWN_NAME):
        return None
    run_id = os.environ.get(RUN_ID, "").partition(" ")[0]
    sql = "SELECT writer, writer_role, kind FROM runs WHERE id = ? AND status = 'running' AND writer IS NOT NULL"
    run = store.db.row(sql, run_id)
    if run is None:
        fix = f"If the agent was started before an upgrade: agent-bridge agent start {store.agent} --restart"
        raise BridgeError("not_allowed", "A runner reaches memory only during its run.", fix)
    if to_change and run["kind"] == "read_only":
        raise BridgeError("read_only", "This request is read-only.", "Answer without changing the memory.")
    return Writer(run["writer"], run["writer_role"])


def _chosen(agent: str | None) -> list[Profile]:
    if os.environ.get(OWN_NAME):
        raise BridgeError("not_allowed", "A runner cannot read runs or conversations.", "They are other callers' too.")
    return profiles.everyone() if agent is None else [profiles.find(agent)]


def _memory_of(agent: str | None) -> Store:
    own = os.environ.get(OWN_NAME)
    named = agent or own
    found = [profiles.find(named)] if named else profiles.everyone()
    if own and found[0].name != own:
        raise BridgeError("not_allowed", "An agent's memory is its own.", "Leave out the agent's name.")
    if len(found) != 1:
        fix = f"Add --agent with one of: {', '.join(one.name for one in found)}" if found else "Create an agent first."
        raise BridgeError("which_agent", "It is not clear whose memory is meant.", fix)
    return Store(found[0])


def _start(typed: str, kind: str) -> str:
    start = f"{kind}_{typed.strip().lower().removeprefix(kind + '_')}"
    return start if re.fullmatch(rf"{kind}_[0-9a-z]+", start) else "none"
