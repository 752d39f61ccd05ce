"""What a task's events add up to. It is pure, so every peer that holds the same events has the same task.

    initiated → in_transit → acknowledged → processing → complete → closed

Until it is complete, a task can also be `blocked`, which remembers the state to return to, or `cancelled`.
`MOVES` says who may do what, and from where. A sender checks it to refuse, and a receiver to ignore.
"""

from collections.abc import Iterable
from typing import NamedTuple

from agent_bridge.client import plain
from agent_bridge.protocol import limits
from agent_bridge.protocol.roster import Member, Roster

from .events import Event, in_order

DEFAULT_BOARD = "main"
HELD = ("in_transit", "acknowledged", "processing")
OPEN = ("initiated", *HELD, "blocked")
DONE = ("complete", "closed")
STATES = (*OPEN, *DONE, "cancelled")
SOURCE, ASSIGNEE, COORDINATOR, ANYONE = "source", "assignee", "coordinator", "anyone"


class Move(NamedTuple):
    by: tuple[str, ...]
    allowed_from: tuple[str, ...]
    to: str | None = None


MOVES = {
    "route": Move((COORDINATOR,), ("initiated",), "in_transit"),
    "hold": Move((COORDINATOR,), ("initiated",)),
    "assign": Move((SOURCE, COORDINATOR), OPEN, "in_transit"),
    "breach": Move((COORDINATOR,), HELD),
    "hand_off": Move((COORDINATOR,), (*HELD, "blocked"), "in_transit"),
    "ack": Move((ASSIGNEE,), ("in_transit",), "acknowledged"),
    "start": Move((ASSIGNEE,), ("acknowledged",), "processing"),
    "complete": Move((ASSIGNEE,), ("processing",), "complete"),
    "close": Move((SOURCE, COORDINATOR), ("complete",), "closed"),
    "block": Move((ASSIGNEE, SOURCE, COORDINATOR), ("initiated", *HELD), "blocked"),
    "unblock": Move((ASSIGNEE, SOURCE, COORDINATOR), ("blocked",)),
    "cancel": Move((SOURCE, COORDINATOR), OPEN, "cancelled"),
    "update": Move((SOURCE, COORDINATOR), OPEN),
    "link": Move((SOURCE, COORDINATOR), OPEN),
    "unlink": Move((SOURCE, COORDINATOR), OPEN),
    "archive": Move((SOURCE, COORDINATOR), (*DONE, "cancelled")),
    "comment": Move((ANYONE,), STATES),
}


class Step(NamedTuple):
    event: str
    verb: str
    by: str
    at: int
    state: str
    """After it."""
    assignee: str | None
    text: str
    refused: str | None = None
    """Why it changed nothing."""


class State(NamedTuple):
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
    after: tuple[tuple[str, int], ...] = ()
    """Each with the time at which it was linked."""
    state: str = "initiated"
    since: int = 0
    """When it came into this state."""
    unblocks_to: str | None = None
    assignees: tuple[str, ...] = ()
    """Everyone who has had it, the present one last."""
    clock_start: int = 0
    """What the deadlines count from: the assignment, or a later unblock or unlink."""
    breach: tuple[str, int] | None = None
    """The deadline that this assignee has been alerted about, and when."""
    note: str = ""
    """Why it is blocked, cancelled or not routed."""
    result: str = ""
    archived: bool = False
    steps: tuple[Step, ...] = ()

    @property
    def assignee(self) -> str | None:
        return self.assignees[-1] if self.assignees else None


def joined_as_coordinator(member: Member) -> bool:
    """Return whether this peer joined as a coordinator. `appointment` says whether the host meant it to be one."""
    return member.service and member.observer and member.role == COORDINATOR


def fold(events: Iterable[Event], roster: Roster) -> State | None:
    """None until its first event is among them."""
    ordered = in_order(events)
    first = next((event for event in ordered if event.verb == "create"), None)
    if first is None:
        return None
    task, steps = State(first.task, first.by, _time(first, roster), first.hops), []
    for event in (first, *(event for event in ordered if event is not first)):
        refused, at = None if event is first else refusal(task, event, roster), _time(event, roster)
        task = task if refused else _applied(task, event, at)
        steps.append(Step(event.id, event.verb, event.by, at, task.state, task.assignee, event.text, refused))
    return task._replace(steps=tuple(steps))


def refusal(task: State, event: Event, roster: Roster) -> str | None:
    move = MOVES.get(event.verb)
    if move is None:
        return "this version does not know that move"
    if not _parts(task, event, roster) & set(move.by):
        if ASSIGNEE in move.by and event.by in task.assignees and task.assignee:
            return f"it has been handed to {plain.marked(roster.members[task.assignee].role)}"
        return f"only its {' or '.join(move.by)} can do that"
    if task.state not in move.allowed_from:
        return f"it is {task.state}"
    if move.to == "in_transit" and (event.to is None or event.to == task.assignee):
        return "it needs another assignee"
    if event.verb in ("breach", "hand_off") and event.round != len(task.assignees):
        return "it has been reassigned since"
    repeats = {"breach": task.breach is not None, "hold": event.text == task.note, "archive": task.archived}
    return "that has been done" if repeats.get(event.verb) else None


def _parts(task: State, event: Event, roster: Roster) -> set[str]:
    source_left = roster.members[task.source].gone
    # Or a task whose source has gone could never be closed.
    inherits = event.by == roster.host and source_left is not None and source_left < event.roster
    holds = {
        ANYONE: True,
        SOURCE: event.by == task.source or inherits,
        ASSIGNEE: event.by == task.assignee,
        COORDINATOR: _is_by_coordinator(event, roster),
    }
    return {part for part, is_so in holds.items() if is_so}


def _is_by_coordinator(event: Event, roster: Roster) -> bool:
    return joined_as_coordinator(roster.members[event.by]) and not event.self_appointed


def _applied(task: State, event: Event, at: int) -> State:
    verb, state = event.verb, task.state
    if verb in ("create", "update"):
        given = {name: getattr(event, name) for name in ("title", "body", "priority", "board", "tags", "due")}
        task = task._replace(**{name: value for name, value in given.items() if value is not None})
        task = task._replace(due=task.due or None)
    if verb in ("create", "link"):
        task = task._replace(after=tuple((dict.fromkeys(event.after, at) | dict(task.after)).items()))
    state = ("in_transit" if event.to else state) if verb == "create" else MOVES[verb].to or state
    match verb:
        case "create" | "route" | "assign" | "hand_off" if event.to:
            task = task._replace(assignees=(*task.assignees, event.to), clock_start=at, breach=None, note="")
        case "unlink":
            kept = tuple(link for link in task.after if link[0] not in event.after)
            task = task._replace(after=kept, clock_start=at, breach=None)
        case "breach":
            task = task._replace(breach=(event.text, at))
        case "block":
            task = task._replace(unblocks_to=task.state, note=event.text)
        case "unblock":
            state, task = task.unblocks_to or state, task._replace(clock_start=at, breach=None, note="")
        case "hold" | "cancel":
            task = task._replace(note=event.text)
        case "complete":
            task = task._replace(result=event.text)
        case "archive":
            task = task._replace(archived=True)
    return task._replace(state=state, since=at if state != task.state or verb == "create" else task.since)


def _time(event: Event, roster: Roster) -> int:
    """A peer's clock may be wrong, and the relay's numbers are its time. A coordinator judges by its own."""
    if event.seq is None or _is_by_coordinator(event, roster):
        return event.at
    return min(event.seq // 1000, limits.LATEST_MS)
