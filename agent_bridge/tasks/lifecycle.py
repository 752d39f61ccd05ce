"""Folding a task's events into its state. It is pure, so every peer that holds the same events has the same task.

    initiated → in_transit → acknowledged → processing → complete → closed

Until it is complete, a task can also be `blocked`, which remembers the state to return to, or `cancelled`.
`MOVES` says who may do what, and from where. A sender checks it to refuse, and a receiver to ignore.
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from agent_bridge.presentation import plain, task_words
from agent_bridge.protocol import limits
from agent_bridge.protocol.roster import Member, Roster

from .events import PRIORITIES, Event, in_order

DEFAULT_BOARD = "main"
# The role that a coordinator joins with.
COORDINATOR = "coordinator"


class TaskState(StrEnum):
    """How far a task has got. The values are stored in journals and appear in JSON, so none may change."""

    INITIATED = "initiated"
    IN_TRANSIT = "in_transit"
    ACKNOWLEDGED = "acknowledged"
    PROCESSING = "processing"
    BLOCKED = "blocked"
    COMPLETE = "complete"
    CLOSED = "closed"
    CANCELLED = "cancelled"


# In these states the task is with its assignee, and its deadlines run.
HELD = (TaskState.IN_TRANSIT, TaskState.ACKNOWLEDGED, TaskState.PROCESSING)
OPEN = (TaskState.INITIATED, *HELD, TaskState.BLOCKED)
DONE = (TaskState.COMPLETE, TaskState.CLOSED)


class Party(StrEnum):
    """What a peer is to a task."""

    SOURCE = "source"
    ASSIGNEE = "assignee"
    COORDINATOR = "coordinator"
    ANYONE = "anyone"


class Move(NamedTuple):
    """Who may make a move, from which states, and the state that it leads to, if that is always the same."""

    by: tuple[Party, ...]
    allowed_from: tuple[TaskState, ...]
    to: TaskState | None = None


_COORDINATOR = (Party.COORDINATOR,)
_ASSIGNEE = (Party.ASSIGNEE,)
_SOURCE_OR_COORDINATOR = (Party.SOURCE, Party.COORDINATOR)
_INVOLVED = (Party.ASSIGNEE, Party.SOURCE, Party.COORDINATOR)

MOVES = {
    "route": Move(_COORDINATOR, (TaskState.INITIATED,), TaskState.IN_TRANSIT),
    "hold": Move(_COORDINATOR, (TaskState.INITIATED,)),
    "assign": Move(_SOURCE_OR_COORDINATOR, OPEN, TaskState.IN_TRANSIT),
    "breach": Move(_COORDINATOR, HELD),
    "hand_off": Move(_COORDINATOR, (*HELD, TaskState.BLOCKED), TaskState.IN_TRANSIT),
    "ack": Move(_ASSIGNEE, (TaskState.IN_TRANSIT,), TaskState.ACKNOWLEDGED),
    "start": Move(_ASSIGNEE, (TaskState.ACKNOWLEDGED,), TaskState.PROCESSING),
    "complete": Move(_ASSIGNEE, (TaskState.PROCESSING,), TaskState.COMPLETE),
    "close": Move(_SOURCE_OR_COORDINATOR, (TaskState.COMPLETE,), TaskState.CLOSED),
    "block": Move(_INVOLVED, (TaskState.INITIATED, *HELD), TaskState.BLOCKED),
    "unblock": Move(_INVOLVED, (TaskState.BLOCKED,)),
    "cancel": Move(_SOURCE_OR_COORDINATOR, OPEN, TaskState.CANCELLED),
    "update": Move(_SOURCE_OR_COORDINATOR, OPEN),
    "link": Move(_SOURCE_OR_COORDINATOR, OPEN),
    "unlink": Move(_SOURCE_OR_COORDINATOR, OPEN),
    "archive": Move(_SOURCE_OR_COORDINATOR, (*DONE, TaskState.CANCELLED)),
    "comment": Move((Party.ANYONE,), tuple(TaskState)),
}


class Step(NamedTuple):
    """One event in a task's history, with the task's state and assignee after it."""

    event: str
    verb: str
    by: str
    at: int
    state: TaskState
    assignee: str | None
    text: str
    refused: str | None = None
    """Why the event changed nothing."""
    thread: str | None = None
    files: str | None = None
    """The id of the message that has its files."""


class Link(NamedTuple):
    """Another task that has to be done first."""

    task: str
    linked_at: int


class MissedDeadline(NamedTuple):
    deadline: str
    alerted_at: int


class FoldedTask(NamedTuple):
    """What a task's events add up to. It is stored as JSON, so no field may be renamed. Times are in milliseconds."""

    id: str
    source: str
    created_at: int
    hops: int = 0
    """How many requests led to it."""
    title: str = ""
    body: str = ""
    priority: str = "medium"
    board: str = DEFAULT_BOARD
    due: int | None = None
    tags: tuple[str, ...] = ()
    after: tuple[Link, ...] = ()
    state: TaskState = TaskState.INITIATED
    since: int = 0
    """When it came into this state."""
    unblocks_to: TaskState | None = None
    assignees: tuple[str, ...] = ()
    """Everyone who has had it, the present one last."""
    clock_start: int = 0
    """What the deadlines count from: the assignment, or a later unblock or unlink."""
    breach: MissedDeadline | None = None
    """The deadline that this assignee has been alerted about."""
    note: str = ""
    """Why it is blocked, cancelled or not routed."""
    result: str = ""
    archived: bool = False
    steps: tuple[Step, ...] = ()

    @property
    def assignee(self) -> str | None:
        return self.assignees[-1] if self.assignees else None

    @property
    def thread(self) -> str | None:
        return self.steps[0].thread

    def overdue(self, now: int) -> str | None:
        """Return in words how an open task is late, if it is."""
        if self.state in OPEN and self.due and now > self.due:
            return task_words.PAST_DUE
        deadlines = list(task_words.MISSED)
        # A deadline that the coordinator says was missed stands until the assignee makes that move.
        if self.breach and self.state in HELD and self.breach.deadline in deadlines[HELD.index(self.state) :]:
            return task_words.MISSED[self.breach.deadline]
        return None

    def last_step(self, *verbs: str) -> Step | None:
        """Return the latest step with one of these verbs that was not refused."""
        return next((step for step in reversed(self.steps) if step.verb in verbs and not step.refused), None)


def joined_as_coordinator(member: Member) -> bool:
    """Return whether this peer joined as a coordinator. `appointment` says whether the host meant it to be one."""
    return member.service and member.observer and member.role == COORDINATOR


def fold(events: Iterable[Event], roster: Roster) -> FoldedTask | None:
    """Return the task that these events make, or None if its `create` is not among them."""
    ordered = in_order(events)
    create = next((event for event in ordered if event.verb == "create"), None)
    if create is None:
        return None
    task = _created(create, _time(create, roster))
    steps = [_step(task, create, task.created_at, refused=None)]
    retimed_by = None
    for event in ordered:
        if event is create:
            continue
        at = _time(event, roster)
        refused = refusal(task, event, roster) or _if_overtaken(event, steps, retimed_by)
        if not refused:
            changed = _applied(task, event, at)
            if (changed.due, changed.priority) != (task.due, task.priority):
                retimed_by = event.id
            task = changed
        steps.append(_step(task, event, at, refused))
    return task._replace(steps=tuple(steps))


def refusal(task: FoldedTask, event: Event, roster: Roster) -> str | None:
    """Return why an event cannot change a task, or None if it can."""
    move = MOVES.get(event.verb)
    if move is None:
        return "this version does not know that move"
    if not any(_is_by(party, task, event, roster) for party in move.by):
        if Party.ASSIGNEE in move.by and event.by in task.assignees and task.assignee:
            return f"it has been handed to {plain.marked(roster.members[task.assignee].role)}"
        return f"only its {' or '.join(move.by)} can do that"
    if task.state not in move.allowed_from:
        return f"it is {task.state}"
    if move.to is TaskState.IN_TRANSIT and event.to in (None, task.assignee):
        return "it needs another assignee"
    if event.verb in ("breach", "hand_off") and event.round != len(task.assignees):
        return "it has been reassigned since"
    return "that has been done" if _is_repeat(task, event) else None


def _if_overtaken(event: Event, steps: list[Step], retimed_by: str | None) -> str | None:
    """Refuse a breach whose author had not seen the last change of the due time or priority. It will judge anew."""
    if event.verb != "breach" or retimed_by is None:
        return None
    order = [step.event for step in steps]
    return "its deadlines have been changed since" if event.previous in order[: order.index(retimed_by)] else None


def _is_by(party: Party, task: FoldedTask, event: Event, roster: Roster) -> bool:
    match party:
        case Party.SOURCE:
            # The host inherits the task of a source that has gone, which could otherwise never be closed.
            left_at = roster.members[task.source].gone
            inherits = event.by == roster.host and left_at is not None and left_at < event.roster
            return event.by == task.source or inherits
        case Party.ASSIGNEE:
            return event.by == task.assignee
        case Party.COORDINATOR:
            return _is_by_coordinator(event, roster)
        case Party.ANYONE:
            return True


def _is_by_coordinator(event: Event, roster: Roster) -> bool:
    return joined_as_coordinator(roster.members[event.by]) and not event.self_appointed


def _is_repeat(task: FoldedTask, event: Event) -> bool:
    match event.verb:
        case "breach":
            return task.breach is not None
        case "hold":
            return event.text == task.note
        case "archive":
            return task.archived
    return False


def _created(event: Event, at: int) -> FoldedTask:
    task = FoldedTask(event.task, event.by, at, event.hops, since=at)
    task = _updated(task, event)
    task = _linked(task, event, at)
    if event.to:
        return _assigned(task, event.to, at)._replace(state=TaskState.IN_TRANSIT)
    return task


def _applied(task: FoldedTask, event: Event, at: int) -> FoldedTask:
    """Return a task after an event that `refusal` has let through."""
    new_state = task.unblocks_to if event.verb == "unblock" else MOVES[event.verb].to
    changed = _with_effects(task, event, at)
    if new_state is None or new_state is task.state:
        return changed
    return changed._replace(state=new_state, since=at)


def _with_effects(task: FoldedTask, event: Event, at: int) -> FoldedTask:
    """Return a task with all that an event changes, apart from its state."""
    match event.verb:
        case "update":
            updated = _updated(task, event)
            return updated._replace(breach=None) if _moves_missed_deadline(task, updated, at) else updated
        case "route" | "assign" | "hand_off" if event.to:
            return _assigned(task, event.to, at)
        case "link":
            return _linked(task, event, at)
        case "unlink":
            kept = tuple(link for link in task.after if link.task not in event.after)
            return task._replace(after=kept, clock_start=at, breach=None)
        case "breach":
            return task._replace(breach=MissedDeadline(event.text, at))
        case "block":
            return task._replace(unblocks_to=task.state, note=event.text)
        case "unblock":
            return task._replace(clock_start=at, breach=None, note="")
        case "hold" | "cancel":
            return task._replace(note=event.text)
        case "complete":
            return task._replace(result=event.text)
        case "archive":
            return task._replace(archived=True)
    return task


def _updated(task: FoldedTask, event: Event) -> FoldedTask:
    details = {name: getattr(event, name) for name in ("title", "body", "priority", "board", "tags", "due")}
    task = task._replace(**{name: value for name, value in details.items() if value is not None})
    return task._replace(due=task.due or None)


def _moves_missed_deadline(before: FoldedTask, after: FoldedTask, at: int) -> bool:
    """Tell whether an update gives more time for the deadline that was missed.

    Only the coordinator has the rules. If the task is late by them even so, it records a new breach.
    """
    if before.breach is None:
        return False
    # A due time stands in for the completion deadline alone, and only if it came after the assignee could begin.
    due = before.due if before.breach.deadline == "complete" else None
    if due is not None and before.clock_start < due <= before.breach.alerted_at:
        return after.due is None or after.due > max(due, at)
    return PRIORITIES.index(after.priority) > PRIORITIES.index(before.priority)


def _assigned(task: FoldedTask, assignee: str, at: int) -> FoldedTask:
    return task._replace(assignees=(*task.assignees, assignee), clock_start=at, breach=None, note="")


def _linked(task: FoldedTask, event: Event, at: int) -> FoldedTask:
    # A link that is made again keeps its first time.
    linked_at = dict.fromkeys(event.after, at) | dict(task.after)
    return task._replace(after=tuple(map(Link._make, linked_at.items())))


def _step(task: FoldedTask, event: Event, at: int, refused: str | None) -> Step:
    return Step(
        event.id, event.verb, event.by, at, task.state, task.assignee, event.text, refused, event.thread, event.files
    )


def _time(event: Event, roster: Roster) -> int:
    """Return when an event happened.

    A peer's clock may be wrong, so this is the relay's time, which its seq gives. A coordinator's events keep their
    own, since it judges deadlines by that clock.
    """
    if event.seq is None or _is_by_coordinator(event, roster):
        return event.at
    return min(event.seq // 1000, limits.LATEST_MS)
