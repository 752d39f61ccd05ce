"""The tasks that are assigned to an agent. Each assignment, and each unblocking, is one run."""

from collections.abc import Callable, Collection
from contextlib import suppress

from agent_bridge.client.mailbox.outbox import Outbox
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock
from agent_bridge.tasks import moves
from agent_bridge.tasks.events import EVENT_BYTES, gives_work
from agent_bridge.tasks.lifecycle import FoldedTask, Step, TaskState
from agent_bridge.tasks.store import Store

from . import authorship
from .authorship import Part
from .job import Job
from .job_queue import JobQueue
from .records import Run, RunStatus

_VERBS_THAT_START_A_RUN = ("create", "route", "assign", "hand_off", "unblock")
_VERBS_THAT_WRITE_TEXT = ("create", "update")
_VERBS_TO_PROCESSING = {TaskState.IN_TRANSIT: ("ack", "start"), TaskState.ACKNOWLEDGED: ("start",)}
# JSON's escapes may double an answer's length in the event that carries it.
_ANSWER_BYTES = EVENT_BYTES // 2 - 1024
# With these errors a move's text cannot be sent, so the task is blocked instead.
_TEXT_REFUSALS = ("task_too_large", "secret", "never_sendable")
# With these, another peer's move came first, and the next review sees it.
_MOVE_REFUSALS = ("task_refused", "task_waiting")


class AssignedTasks:
    """Keeps an agent's job queue in step with the tasks that it holds. Only the agent's main loop may call it."""

    def __init__(self, outbox: Outbox, queue: JobQueue, refusal: Callable[[str], BridgeError | None]) -> None:
        """`refusal` returns why the agent does not serve a peer, or None if it does."""
        self._outbox = outbox
        self._peer_dir = outbox.peer_dir
        self._store = Store(outbox.peer_dir)
        self._queue = queue
        self._refusal = refusal

    def review(self, queued: Collection[str], *, may_start: bool) -> set[str]:
        """Report the tasks whose runs have ended, and queue the new ones. Return the requests that are still wanted."""
        wanted = set()
        for task in self._store.held_by(self._peer_dir.peer_id):
            request = _request_of(task)
            wanted.add(request)
            if request in queued:
                continue
            if run := self._queue.outcome(request):
                self._report(task, run)
            elif may_start and not self._store.waiting_for(task):
                self._start(task, request)
        return wanted

    def _report(self, task: FoldedTask, run: Run) -> None:
        if run.status == RunStatus.DONE:
            self._advance_to_processing(task)
            self._move(task, "complete", run.answer)
        else:
            self._move(task, "block", f"{run.error}: {run.detail}")

    def _start(self, task: FoldedTask, request: str) -> None:
        refusal = self._refusal_of_writers(task) or self._lack_of_consent(task)
        if not refusal:
            self._advance_to_processing(task)
        roster = self._peer_dir.roster()
        parts = self._parts(task)
        is_owner = task.source == self._peer_dir.state.owner
        # An agent that delegates may be working for any of its callers.
        on_behalf = task.id if task.hops else ""
        job = Job(
            request=request,
            caller=task.source,
            caller_role=roster.members[task.source].role,
            prompt=authorship.as_written(roster, parts).strip(),
            passages=authorship.passages(roster, task.source, parts, is_owner=is_owner),
            writer=authorship.writer_for(roster, task.source, parts, on_behalf, is_owner=is_owner),
            key=task.id,
            hops=task.hops,
            most_bytes=_ANSWER_BYTES,
            refusal=refusal,
        )
        self._queue.submit(job)

    def _refusal_of_writers(self, task: FoldedTask) -> BridgeError | None:
        """Return a refusal unless the agent serves all who wrote the task's words. Routing gives them no right."""
        for step in _accepted_steps(task):
            refusal = self._refusal(step.by) if step.verb in _VERBS_THAT_WRITE_TEXT else None
            if refusal:
                return refusal
        return None

    def _lack_of_consent(self, task: FoldedTask) -> BridgeError | None:
        """Return a refusal if the owner's last word on the task came from its coding agent, with no prompt."""
        owner = self._peer_dir.state.owner
        events = {event.id: event for event in self._store.events(task.id)}
        owners_moves = [events[step.event] for step in _accepted_steps(task) if step.by == owner]
        giving = [event for event in owners_moves if gives_work(event.verb, event._asdict())]
        if not (giving and giving[-1].unprompted):
            return None
        fix = f"If that user agrees: agent-bridge --confirm task unblock {names.short(task.id)}"
        return BridgeError("declined", f"{self._peer_dir.role} works for its owner only with its user's consent.", fix)

    def _parts(self, task: FoldedTask) -> list[Part]:
        """Return a task's title and body, divided by who wrote them. A coordinator or the host may have."""
        events = {event.id: event for event in self._store.events(task.id)}
        title = Part(task.title)
        body = Part(task.body)
        for step in _accepted_steps(task):
            if step.verb != "update":
                continue
            writer = "" if step.by == task.source else step.by
            if events[step.event].title is not None:
                title = title._replace(writer=writer)
            if events[step.event].body is not None:
                body = body._replace(writer=writer)
        title_repeats_body = " ".join(task.body.split()).startswith(task.title.removesuffix("…"))
        if title_repeats_body:
            return [body]
        if title.writer == body.writer:
            return [title._replace(text=f"{task.title}\n\n{task.body}".strip())]
        return [title, Part(""), body]

    def _advance_to_processing(self, task: FoldedTask) -> None:
        for verb in _VERBS_TO_PROCESSING.get(task.state, ()):
            self._move(task, verb)

    def _move(self, task: FoldedTask, verb: str, text: str | None = None) -> None:
        try:
            moves.record(self._outbox, verb, task.id, clock.now_ms(), text=text or None)
        except BridgeError as error:
            if error.code in _TEXT_REFUSALS:
                with suppress(BridgeError):
                    moves.record(self._outbox, "block", task.id, clock.now_ms(), text=error.message)
            elif error.code not in _MOVE_REFUSALS:
                raise


def _accepted_steps(task: FoldedTask) -> list[Step]:
    return [step for step in task.steps if not step.refused]


def _request_of(task: FoldedTask) -> str:
    """Return the name of a task's present run: its id, and the event that last set its assignee to work."""
    starts = [step for step in _accepted_steps(task) if step.verb in _VERBS_THAT_START_A_RUN]
    return f"{task.id} {starts[-1].event}"
