"""Working out when an assignee is late. It is pure.

The first deadline that an assignee misses gets it an alert. The task is handed on when it misses a second one. If the
first was the completion deadline, the second is when that much time has passed twice.

The second never comes sooner after the alert than the time allowed to acknowledge, so that the assignee can react even
if the coordinator was away for both.
"""

from typing import NamedTuple

from agent_bridge.tasks.lifecycle import HELD, FoldedTask

from .rules import Deadlines


class Breach(NamedTuple):
    deadline: str
    """`ack`, `start` or `complete`."""
    at: int
    """The last moment that is still in time."""
    is_second: bool


def next_breach(task: FoldedTask, allowed: Deadlines, released_at: int = 0) -> Breach | None:
    """Return the next deadline that a task would miss. `released_at` is when those that it waited for were done."""
    if task.state not in HELD:
        return None
    start = max(task.clock_start, released_at)
    unmet = _unmet(task, allowed, start)
    if task.breach:
        later = {name: at for name, at in unmet.items() if name != task.breach.deadline}
        if not later:
            later = {"complete": start + 2 * (unmet["complete"] - start)}
        earliest = task.breach.alerted_at + allowed.ack
        unmet = {name: max(at, earliest) for name, at in later.items()}
    deadline = min(unmet, key=lambda name: unmet[name])
    return Breach(deadline, unmet[deadline], is_second=task.breach is not None)


def _unmet(task: FoldedTask, allowed: Deadlines, start: int) -> dict[str, int]:
    """Return the time of each deadline for a move that the assignee has yet to make."""
    times = {name: start + span for name, span in allowed._asdict().items()}
    # A due time that had passed before the assignee could begin is no fault of the assignee's.
    if task.due and task.due > start:
        times["complete"] = min(times["complete"], task.due)
    moves_made = HELD.index(task.state)
    return {name: times[name] for name in Deadlines._fields[moves_made:]}
