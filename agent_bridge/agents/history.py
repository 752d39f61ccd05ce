"""What agents have kept: their runs, conversations and memory. It reads their files, so they need not be running."""

import dataclasses
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

from agent_bridge.config.caller import own_agent
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import cancellation, clock, locks
from agent_bridge.system.context import Context

from . import profile as profiles
from .authorship import Writer
from .ids import id_prefix
from .profile import Profile
from .records import Memory, MemorySearch, Run, RunStatus, Session
from .recovery import interrupted
from .runners import RUN_ID
from .store import ProviderName, RunKind, Store

_FOLLOW_SECONDS = 0.1


class AgentHistory:
    """The methods of `Agents` on runs, conversations and memory. It holds nothing open, so any thread may call it.

    For runs and conversations, an `agent` of None is every agent of this user. For memory, it is the runner's own
    agent, or else the user's only one. A runner reaches nothing but its own agent's memory, and of that, only what its
    caller or the owner stored.
    """

    def __init__(self, context: Context) -> None:
        self._context = context

    def runs(
        self,
        agent: str | None = None,
        *,
        status: str | None = None,
        caller: str | None = None,
        since: datetime | None = None,
        n: int = 20,
    ) -> list[Run]:
        """Return the latest `n` runs that match, the newest first. `caller` is a role or a peer id."""
        if status not in (None, *RunStatus):
            raise BridgeError("usage", "There is no such status.", f"Use one of: {', '.join(RunStatus)}.")
        since_ms = clock.to_ms(since) if since else 0
        found = []
        for profile in self._chosen(agent):
            stored = Store(profile).runs.latest(n, status=status, caller=caller, since_ms=since_ms)
            if status == RunStatus.INTERRUPTED:
                stored += Store(profile).runs.latest(n, status=RunStatus.RUNNING, caller=caller, since_ms=since_ms)
            found += [run for run in map(self._as_it_stands, stored) if status in (None, run.status)]
        return sorted(found, key=lambda run: run.started_at, reverse=True)[:n]

    def find_run(self, run: str) -> Run:
        """Return the run whose id starts this way, or given a task's id, the latest run for that task."""
        found = self._runs_for_task(run) if run.startswith("task_") else self._runs_starting(run)
        if len(found) != 1:
            cause = "Several runs start that way." if found else "No run has that id."
            raise BridgeError("unknown_run", cause, "See the ids: agent-bridge runs list")
        return self._as_it_stands(found[0])

    def follow(self, run: str, *, check: Callable[[], None] = lambda: None) -> Iterator[str]:
        """Yield a run's output in pieces, from its start, until the run has ended. `check` may raise to give up."""
        found = self.find_run(run)
        runs = self._store_of(found.agent).runs
        shown = ""
        while True:
            text = found.output or found.answer or ""
            if text.startswith(shown) and text != shown:
                yield text[len(shown) :]
                shown = text
            if found.status != RunStatus.RUNNING:
                return
            check()
            cancellation.check()
            time.sleep(_FOLLOW_SECONDS)
            found = self._as_it_stands(runs.with_id_prefix(found.id, most=1)[0])

    def run_stats(self, agent: str | None = None) -> dict[str, Any]:
        """Return the number of runs with each status, the median time of those that succeeded, and what all spent."""
        runs = [
            run._replace(status=RunStatus.INTERRUPTED.value) if _is_abandoned(profile, run.status) else run
            for profile in self._chosen(agent)
            for run in Store(profile).runs.totals()
        ]
        times = [run.seconds for run in runs if run.status == RunStatus.DONE and run.seconds is not None]
        return {
            "total": len(runs),
            "statuses": dict(Counter(run.status for run in runs)),
            "median_seconds": statistics.median(times) if times else None,
            "cost_usd": _total(run.cost for run in runs),
            "input_tokens": _total(run.input_tokens for run in runs),
            "output_tokens": _total(run.output_tokens for run in runs),
        }

    def sessions(self, agent: str | None = None) -> list[Session]:
        """Return the conversations that have not expired."""
        found = []
        for profile in self._chosen(agent):
            found += Store(profile).sessions.unexpired(profile.settings().session_idle)
        return found

    def find_session(self, session: str) -> tuple[Session, list[Run]]:
        """Return the conversation whose id starts this way, with its runs, the oldest first."""
        found = self._session_starting(session)
        runs = self._store_of(found.agent).runs.in_session(found.id)
        return found, list(map(self._as_it_stands, reversed(runs)))

    def delete_session(self, session: str) -> Session:
        """End a conversation, so that its caller starts afresh. Its runs stay on record."""
        found = self._session_starting(session)
        self._store_of(found.agent).sessions.delete(found.id)
        return found

    def session_stats(self, agent: str | None = None) -> dict[str, Any]:
        """Return the number of conversations, in all and for each agent, and of their turns."""
        found = self.sessions(agent)
        return {
            "total": len(found),
            "turns": sum(session.turns for session in found),
            "by_agent": dict(Counter(session.agent for session in found)),
        }

    def remember(self, agent: str | None, text: str, *, replaces: int | None = None) -> Memory:
        """Store one fact in an agent's memory, perhaps as the correction of another, which is then forgotten."""
        store = self._store_for_memory(agent)
        return store.memory.add(text, self._runners_caller(store, to_change=True), replaces)

    def recall(self, agent: str | None, words: str | None = None, *, n: int = 20) -> list[Memory]:
        """Return the memories that best match, as `search_memory` does, or without `words`, the newest."""
        store = self._store_for_memory(agent)
        reader = self._runners_caller(store, to_change=False)
        return store.memory.newest(n, reader) if words is None else store.memory.search(words, n, reader)

    def forget(self, agent: str | None, memory_id: int) -> None:
        """Delete one fact from an agent's memory."""
        store = self._store_for_memory(agent)
        store.memory.delete(memory_id, self._runners_caller(store, to_change=True))

    def search_memory(self, agent: str | None, text: str, *, n: int = 20) -> MemorySearch:
        """Return the memories that best match by meaning and by words, and whether meaning could be searched."""
        store = self._store_for_memory(agent)
        return store.memory.search_with_note(text, n, self._runners_caller(store, to_change=False))

    def index_memory(self, agent: str | None) -> int:
        """Wait for the embedding model, and give a vector to each memory that lacks one. Return how many did."""
        return self._owners_store(agent).memory.index()

    def move_memory(self, agent: str | None, to: str, *, discard: bool = False) -> int:
        """Move an agent's memory to `postgres` or `sqlite`, and return the number of memories moved.

        `discard` gives up what a PostgreSQL that is gone for good held, and goes on with SQLite.
        """
        if to not in tuple(ProviderName):
            raise BridgeError("usage", "There is no such provider.", f"Use one of: {', '.join(ProviderName)}.")
        if discard and to != ProviderName.SQLITE:
            raise BridgeError("usage", "Only what PostgreSQL holds can be discarded.", "Move to sqlite.")
        return self._owners_store(agent).memory.location.move(ProviderName(to), discard=discard)

    def memory_cautions(self, agent: str | None) -> list[str]:
        """Return a warning if an agent's memory is not with the provider that its settings name."""
        caution = self._store_for_memory(agent).memory.location.caution()
        return [caution] if caution else []

    def _as_it_stands(self, run: Run) -> Run:
        """Return a run as the agent's next start will record it, if the agent has died during it."""
        if not _is_abandoned(Profile(self._context, run.agent), run.status):
            return run
        error = interrupted(run.agent)
        return dataclasses.replace(run, status=RunStatus.INTERRUPTED.value, error=error.code, detail=error.message)

    def _runs_for_task(self, task_id: str) -> list[Run]:
        # A task that was rerouted has runs at several agents.
        runs = [run for profile in self._chosen(None) if (run := Store(profile).runs.latest_for_task(task_id))]
        return [max(runs, key=lambda run: run.started_at)] if runs else []

    def _runs_starting(self, typed: str) -> list[Run]:
        everyone = self._chosen(None)
        prefix = id_prefix(typed, "run")
        if prefix is None:
            return []
        return [run for profile in everyone for run in Store(profile).runs.with_id_prefix(prefix, most=2)]

    def _session_starting(self, typed: str) -> Session:
        prefix = id_prefix(typed, "ses")
        found = [session for session in self.sessions() if prefix and session.id.startswith(prefix)]
        if len(found) == 1:
            return found[0]
        cause = "Several conversations start that way." if found else "No conversation has that id, or it has expired."
        raise BridgeError("unknown_session", cause, "See the ids: agent-bridge session list")

    def _chosen(self, agent: str | None) -> list[Profile]:
        """Return the agents whose runs or conversations are meant. A runner may read nobody's."""
        if own_agent(self._context):
            cause = "A runner cannot read runs or conversations."
            raise BridgeError("not_allowed", cause, "They are other callers' too.")
        return profiles.everyone(self._context) if agent is None else [profiles.find(self._context, agent)]

    def _store_of(self, agent: str) -> Store:
        return Store(profiles.find(self._context, agent))

    def _store_for_memory(self, agent: str | None) -> Store:
        own = own_agent(self._context)
        named = agent or own
        found = [profiles.find(self._context, named)] if named else profiles.everyone(self._context)
        if own and found[0].name != own:
            raise BridgeError("not_allowed", "An agent's memory is its own.", "Leave out the agent's name.")
        if len(found) != 1:
            choices = ", ".join(profile.name for profile in found)
            fix = f"Add --agent with one of: {choices}" if found else "Create an agent first."
            raise BridgeError("which_agent", "It is not clear whose memory is meant.", fix)
        return Store(found[0])

    def _owners_store(self, agent: str | None) -> Store:
        if own_agent(self._context):
            raise BridgeError("not_allowed", "A runner cannot move or index a memory.", "Leave that to its owner.")
        return self._store_for_memory(agent)

    def _runners_caller(self, store: Store, *, to_change: bool) -> Writer | None:
        """Return the caller that this process is a runner for, or None if it is the owner's own."""
        if not own_agent(self._context):
            return None
        run_id = self._context.env.get(RUN_ID, "").partition(" ")[0]
        writer = store.runs.writer_if_running(run_id)
        if writer is None:
            fix = f"If the agent was started before an upgrade: agent-bridge agent start {store.agent} --restart"
            raise BridgeError("not_allowed", "A runner reaches memory only during its run.", fix)
        if to_change and store.runs.kind_of(run_id) is RunKind.READ_ONLY:
            raise BridgeError("read_only", "This request is read-only.", "Answer without changing the memory.")
        return writer


def _total(figures: Iterable[float | None]) -> float | None:
    """Return the sum of the figures that were reported, or None if none was."""
    reported = [figure for figure in figures if figure is not None]
    return sum(reported) if reported else None


def _is_abandoned(profile: Profile, status: str) -> bool:
    return status == RunStatus.RUNNING and not locks.is_held(profile.process.lock)
