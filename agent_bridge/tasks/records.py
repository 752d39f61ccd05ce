"""What the API returns of tasks and health."""

from datetime import datetime

from agent_bridge.client.records import Record
from agent_bridge.protocol.roster import Roster
from agent_bridge.system import clock

from .lifecycle import State, Step
from .store import Store


class TaskEvent(Record):
    event: str
    """The verb, such as `create`, `route`, `ack` or `comment`."""
    by: str
    role: str
    at: datetime
    state: str
    """The task's, after it."""
    assignee: str | None
    text: str
    refused: str | None
    """Why it changed nothing."""


class Task(Record):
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


class Finding(Record):
    key: str
    condition: str
    alert: bool
    """It is one of the hard conditions, and has woken someone."""
    text: str
    since: datetime


class PeerHealth(Record):
    peer_id: str
    role: str
    state: str
    """`ok`, `idle`, `not_listening`, `stale`, `cut_off` or `cannot_receive`."""
    open_tasks: int


class Health(Record):
    ok: bool
    checked_at: datetime
    coordinator: str | None
    """As in `Status`."""
    findings: tuple[Finding, ...]
    peers: tuple[PeerHealth, ...]


def to_task(store: Store, roster: Roster, task: State) -> Task:
    def event(step: Step) -> TaskEvent:
        return TaskEvent(
            event=step.verb,
            by=step.by,
            role=roster.members[step.by].role,
            at=clock.to_datetime(step.at),
            state=step.state,
            assignee=step.assignee,
            text=step.text,
            refused=step.refused,
        )

    history = tuple(event(step) for step in task.steps if not step.refused)
    copied = "id title body state priority board tags source assignee note result archived"
    return Task(
        **{name: getattr(task, name) for name in copied.split()},
        source_role=roster.members[task.source].role,
        assignee_role=task.assignee and roster.members[task.assignee].role,
        after=tuple(dict(task.after)),
        waiting_for=tuple(store.waiting_for(task)),
        due=None if task.due is None else clock.to_datetime(task.due),
        created_at=history[0].at,
        updated_at=history[-1].at,
        history=history,
        ignored=tuple(event(step) for step in task.steps if step.refused),
    )
