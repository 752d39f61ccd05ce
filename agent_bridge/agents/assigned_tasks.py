"""The tasks that are assigned to an agent. Each assignment, and each unblocking, is one run."""

from collections.abc import Callable, Collection
from contextlib import suppress

from agent_bridge.client.guards.screening import Cleared
from agent_bridge.client.mailbox.outbox import Outbox
from agent_bridge.protocol import names
from agent_bridge.protocol.encoding import dump
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock
from agent_bridge.tasks import moves, result_readers, task_files
from agent_bridge.tasks.events import EVENT_BYTES, gives_work
from agent_bridge.tasks.lifecycle import FoldedTask, Step, TaskState
from agent_bridge.tasks.store import Store

from . import authorship, task_inputs
from .authorship import Part
from .job import Job
from .job_queue import JobQueue
from .records import Run, RunStatus
from .workplace import returned_files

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
        begun = {request for request, job in self._queue.jobs().items() if job.has_begun}
        for task in self._store.held_by(self._peer_dir.peer_id):
            request = _request_of(task)
            wanted.add(request)
            if request in begun:
                self._advance_to_processing(task)
            if request in queued:
                continue
            if run := self._queue.outcome(request):
                self._report(task, run)
            elif may_start and not self._store.waiting_for(task):
                self._start(task, request)
        return wanted

    def _report(self, task: FoldedTask, run: Run) -> None:
        # A run that was refused has no conversation. Any other may have ended before a review saw it begin.
        if run.session:
            self._advance_to_processing(task)
        if run.status == RunStatus.DONE:
            self._complete(task, run)
        else:
            self._move(task, "block", f"{run.error}: {run.detail}")

    def _complete(self, task: FoldedTask, run: Run) -> None:
        result = run.answer or ""
        files = None
        if run.files:
            try:
                files = self._files_message(task, run)
            except BridgeError as error:
                result = authorship.with_note(result, returned_files.not_sent(run.files, error))
        self._move(task, "complete", result, files)

    def _files_message(self, task: FoldedTask, run: Run) -> Cleared:
        roster = self._peer_dir.roster()
        readers = result_readers.of(self._store, roster, task, self._peer_dir.peer_id) or [roster.host]
        about = dump({"task": names.short(task.id)}).decode()
        content = Content(task_files.TYPE, about, clock.now_ms(), task.thread, wake=())
        return returned_files.cleared_with(self._peer_dir, content, readers, run.files)

    def _start(self, task: FoldedTask, request: str) -> None:
        refusal = self._refusal_of_writers(task) or self._lack_of_consent(task)
        if not refusal and task.state is TaskState.IN_TRANSIT:
            self._move(task, "ack")
        roster = self._peer_dir.roster()
        parts = self._parts(task)
        results = task_inputs.earlier_results(self._store, task)
        all_parts = [*parts, *task_inputs.as_parts(results)]
        is_owner = task.source == self._peer_dir.state.owner
        # An agent that delegates may be working for any of its callers.
        on_behalf = task.id if task.hops else ""
        job = Job(
            request=request,
            caller=task.source,
            caller_role=roster.members[task.source].role,
            prompt=authorship.as_written(roster, all_parts).strip(),
            passages=[
                *task_inputs.as_passages(roster, results),
                *authorship.passages(roster, task.source, parts, is_owner=is_owner),
            ],
            writer=authorship.writer_for(roster, task.source, all_parts, on_behalf, is_owner=is_owner),
            files=task_inputs.file_sources(roster, task, results),
            task=task.id,
            earlier_branches=task_inputs.earlier_branches(roster, results),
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

    def _move(self, task: FoldedTask, verb: str, text: str | None = None, files: Cleared | None = None) -> None:
        try:
            # If the move is refused, its files do not go either.
            with self._peer_dir.journal.transaction():
                message_id = self._outbox.add(files) if files else None
                moves.record(self._outbox, verb, task.id, clock.now_ms(), text=text or None, files=message_id)
        except BridgeError as error:
            if error.code in _TEXT_REFUSALS:
                with suppress(BridgeError):
                    moves.record(self._outbox, "block", task.id, clock.now_ms(), text=f"{error.code}: {error.message}")
            elif error.code not in _MOVE_REFUSALS:
                raise


def _accepted_steps(task: FoldedTask) -> list[Step]:
    return [step for step in task.steps if not step.refused]


def _request_of(task: FoldedTask) -> str:
    """Return the name of a task's present run: its id, and the event that last set its assignee to work."""
    starts = [step for step in _accepted_steps(task) if step.verb in _VERBS_THAT_START_A_RUN]
    return f"{task.id} {starts[-1].event}"
