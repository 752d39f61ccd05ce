"""The public records of tasks and of health. Their states are plain strings, as they were released."""

from dataclasses import dataclass
from datetime import datetime

from agent_bridge.protocol.roster import Roster
from agent_bridge.records import AgentCondition, Attachment
from agent_bridge.system import clock

from . import task_files
from .lifecycle import FoldedTask, Step
from .store import Store


@dataclass(frozen=True, kw_only=True)
class TaskEvent:
    """One move in a task's history."""

    event: str
    """The verb, such as `create`, `route`, `ack` or `comment`."""
    by: str
    role: str
    at: datetime
    state: str
    """The task's state after the move."""
    assignee: str | None
    text: str
    refused: str | None
    """Why the move changed nothing."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """A task as this peer sees it. Its `source` is the peer that created it."""

    id: str
    title: str
    body: str
    state: str
    priority: str
    board: str
    tags: tuple[str, ...]
    source: str
    source_role: str
    assignee: str | None
    assignee_role: str | None
    after: tuple[str, ...]
    waiting_for: tuple[str, ...]
    """Those in `after` that are not complete."""
    due: datetime | None
    note: str
    """Why it is blocked, cancelled or not routed."""
    result: str
    archived: bool
    created_at: datetime
    updated_at: datetime
    history: tuple[TaskEvent, ...]
    ignored: tuple[TaskEvent, ...]
    """Moves that came too late or from the wrong peer. A late result can still be read here."""
    thread: str | None = None
    files: tuple[Attachment, ...] = ()
    """Empty for a peer that they were not sent to, such as one that joined later."""
    files_message: str | None = None
    """The id of the message that has them, for `Bridge.fetch`."""
    result_files: tuple[Attachment, ...] = ()
    """They go to the task's source."""
    result_files_message: str | None = None
    overdue: str | None = None
    """How it is late, in words: past its due time, or past a deadline of the coordinator's."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Something that a health check has found to be wrong."""

    key: str
    condition: str
    alert: bool
    """The rules say that this condition is to wake someone."""
    text: str
    since: datetime
    dismissed: bool = False
    """This peer's user has seen the alert in the dashboard. It still stands."""


@dataclass(frozen=True, kw_only=True)
class PeerHealth:
    """How one peer did in a health check."""

    peer_id: str
    role: str
    state: str
    """`ok`, `idle`, `held_up`, `not_listening`, `stale`, `cut_off` or `cannot_receive`."""
    open_tasks: int
    presence: str = "unknown"
    """As in `Peer`, like the next three."""
    presence_reason: str | None = None
    paused_until: datetime | None = None
    agent: AgentCondition | None = None


@dataclass(frozen=True, kw_only=True)
class Health:
    """The result of a health check. It is `ok` if no finding is an alert."""

    ok: bool
    checked_at: datetime
    coordinator: str | None
    """As in `Status`."""
    findings: tuple[Finding, ...]
    peers: tuple[PeerHealth, ...]


def to_task(store: Store, roster: Roster, task: FoldedTask) -> Task:
    """Return the public record of a task."""
    completion = task.last_step("complete")
    history = tuple(_to_event(roster, step) for step in task.steps if not step.refused)
    return Task(
        id=task.id,
        title=task.title,
        body=task.body,
        state=task.state.value,
        priority=task.priority,
        board=task.board,
        tags=task.tags,
        source=task.source,
        source_role=roster.members[task.source].role,
        assignee=task.assignee,
        assignee_role=task.assignee and roster.members[task.assignee].role,
        after=tuple(link.task for link in task.after),
        waiting_for=tuple(store.waiting_for(task)),
        due=None if task.due is None else clock.to_datetime(task.due),
        note=task.note,
        result=task.result,
        archived=task.archived,
        created_at=history[0].at,
        updated_at=history[-1].at,
        history=history,
        ignored=tuple(_to_event(roster, step) for step in task.steps if step.refused),
        overdue=task.overdue(clock.now_ms()),
        thread=task.thread,
        files=task_files.of_step(store.peer_dir, task.steps[0]),
        files_message=task.steps[0].files,
        result_files=task_files.of_step(store.peer_dir, completion),
        result_files_message=completion.files if completion else None,
    )


def _to_event(roster: Roster, step: Step) -> TaskEvent:
    return TaskEvent(
        event=step.verb,
        by=step.by,
        role=roster.members[step.by].role,
        at=clock.to_datetime(step.at),
        state=step.state.value,
        assignee=step.assignee,
        text=step.text,
        refused=step.refused,
    )
