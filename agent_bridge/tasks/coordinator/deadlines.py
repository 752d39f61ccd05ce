"""When an assignee is late. Pure.

A deadline that is missed is the first breach. The second is a later deadline missed as well, or, after the last
one, as much time again. It never comes sooner after the alert than the time allowed to acknowledge, so an assignee
can react even if the coordinator was away for both.
"""

from typing import NamedTuple

from agent_bridge.tasks.lifecycle import HELD, State

from .rules import Deadlines


class Breach(NamedTuple):
    deadline: str
    """`ack`, `start` or `complete`."""
    at: int
    """The last moment that is still in time."""
    is_second: bool


def next_breach(task: State, allowed: Deadlines, released_at: int = 0) -> Breach | None:
    """`released_at` is when the tasks that it waited for were done."""
    if task.state not in HELD:
        return None
    start = max(task.clock_start, released_at)
    times = {name: start + span for name, span in allowed._asdict().items()}
    # A due time that had passed before the assignee could begin is no fault of the assignee's.
    if task.due and task.due > start:
        times["complete"] = min(times["complete"], task.due)
    unmet = {name: times[name] for name in Deadlines._fields[HELD.index(task.state) :]}
    if task.breach:
        missed, alerted_at = task.breach
        unmet = {name: at for name, at in unmet.items() if name != missed} or {missed: 2 * times["complete"] - start}
        unmet = {name: max(at, alerted_at + allowed.ack) for name, at in unmet.items()}
    deadline = min(unmet, key=unmet.__getitem__)
    return Breach(deadline, unmet[deadline], task.breach is not None)
