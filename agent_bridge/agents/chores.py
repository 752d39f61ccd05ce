"""The tasks that are assigned to an agent. Each assignment, and each unblocking, is one run."""

from collections.abc import Callable, Collection
from contextlib import suppress

from agent_bridge.client import services
from agent_bridge.client.folder import Home
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock
from agent_bridge.tasks import moves
from agent_bridge.tasks.events import EVENT_BYTES, gives_work
from agent_bridge.tasks.lifecycle import HELD, State
from agent_bridge.tasks.store import IS_CONFIRMED, Store

from . import authorship
from .authorship import Part
from .work import Job
from .worker import Worker

_GIVING = ("create", "route", "assign", "hand_off", "unblock")


class Chores:
    def __init__(self, home: Home, worker: Worker, refusal: Callable[[str], BridgeError | None]) -> None:
        self._home, self._store, self._worker, self._refusal = home, Store(home), worker, refusal

    def do(self, jobs: Collection[str], *, may_start: bool) -> set[str]:
        """Returns the requests that still stand."""
        standing = set()
        for task in self._store.select(f"state IN {HELD} AND assignee = ? AND {IS_CONFIRMED}", self._home.peer_id):
            given = next(step for step in reversed(task.steps) if step.verb in _GIVING and not step.refused)
            standing.add(request := f"{task.id} {given.event}")
            if request in jobs:
                continue
            run = self._worker.outcome(request)
            if run and run.status == "done":
                self._advance(task)
                self._move(task, "complete", run.answer or "")
            elif run:
                self._move(task, "block", f"{run.error}: {run.detail}")
            elif may_start and not self._store.waiting_for(task):
                self._start(task, request)
        return standing

    def _start(self, task: State, request: str) -> None:
        # Whoever wrote its words has to be allowed. That a coordinator routed it here gives it no more right.
        writers = (step.by for step in task.steps if step.verb in ("create", "update") and not step.refused)
        refusal = next(filter(None, map(self._refusal, writers)), None) or self._lack_of_consent(task)
        if not refusal:
            self._advance(task)
        roster = self._home.roster()
        parts = self._parts(task)
        is_owner = task.source == self._home.journal.get(services.OWNER)
        # An agent that delegates may be working for any of its callers.
        on_behalf = task.id if task.hops else ""
        job = Job(
            request,
            task.source,
            roster.members[task.source].role,
            authorship.as_written(roster, parts).strip(),
            authorship.passages(roster, task.source, parts, is_owner=is_owner),
            authorship.writer_for(roster, task.source, parts, on_behalf, is_owner=is_owner),
            key=task.id,
            hops=task.hops,
            # Escapes may double its length in the event.
            most_bytes=EVENT_BYTES // 2 - 1024,
            refusal=refusal,
        )
        self._worker.submit(job)

    def _lack_of_consent(self, task: State) -> BridgeError | None:
        """Return a refusal if the owner's last word on the task came from its coding agent, with no prompt."""
        owner = self._home.journal.get(services.OWNER)
        stored = {event.id: event for event in self._store.events(task.id)}
        owners_moves = [stored[step.event] for step in task.steps if step.by == owner and not step.refused]
        giving = [event for event in owners_moves if gives_work(event.verb, event._asdict())]
        if not (giving and giving[-1].unprompted):
            return None
        fix = f"If that user agrees: agent-bridge --confirm task unblock {names.short(task.id)}"
        return BridgeError("declined", f"{self._home.role} works for its owner only with its user's consent.", fix)

    def _parts(self, task: State) -> list[Part]:
        """Return a task's title and body, divided by who wrote them. A coordinator or the host may have."""
        events = {event.id: event for event in self._store.events(task.id)}
        title = Part(task.title)
        body = Part(task.body)
        for step in task.steps:
            if step.verb == "update" and not step.refused:
                writer = "" if step.by == task.source else step.by
                if events[step.event].title is not None:
                    title = title._replace(writer=writer)
                if events[step.event].body is not None:
                    body = body._replace(writer=writer)
        if " ".join(task.body.split()).startswith(task.title.removesuffix("…")):
            return [body]
        if title.writer == body.writer:
            return [title._replace(text=f"{task.title}\n\n{task.body}".strip())]
        return [title, Part(""), body]

    def _advance(self, task: State) -> None:
        for verb in ("ack", "start")[HELD.index(task.state) :]:
            self._move(task, verb)

    def _move(self, task: State, verb: str, text: str = "") -> None:
        try:
            moves.record(self._home, verb, task.id, clock.now_ms(), text=text or None)
        except BridgeError as error:
            if error.code == "task_too_large":
                with suppress(BridgeError):
                    moves.record(self._home, "block", task.id, clock.now_ms(), text=error.message)
            elif error.code not in ("task_refused", "task_waiting"):
                raise
