"""The coarser statuses that Overmind's users give a task, as filters and as moves."""

from typing import Any

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.tasks.records import Task

from .call import Call

# The states that each status stands for. `blocked` is a state of ours too.
_STATES = {
    "pending": ("initiated", "in_transit", "acknowledged"),
    "running": ("processing",),
    "done": ("complete", "closed"),
}
_ARCHIVED = "archived"
_STATUSES = (*_STATES, "blocked", _ARCHIVED)


def listed(call: Call, most: int, **filters: Any) -> list[Task]:
    """Return the tasks in the call's `state`, which may be a status."""
    tasks = call.peer.tasks
    wanted = call.get("state")
    if wanted == _ARCHIVED:
        return [task for task in tasks.list(**filters, archived=True, n=None) if task.archived][:most]
    found = [task for state in _STATES.get(wanted, (wanted,)) for task in tasks.list(**filters, state=state, n=most)]
    return found[:most]


def check(status: str) -> None:
    if status not in _STATUSES:
        raise BridgeError("usage", "A task cannot be put in that state.", f"Use one of: {', '.join(_STATUSES)}.")


def move_to(call: Call, task: Task, status: str, text: str) -> Task:
    """Make the moves that give a task a status. The board refuses any that is not this peer's to make."""
    tasks = call.peer.tasks
    if status == _ARCHIVED:
        return task if task.archived else tasks.archive(task.id)
    if status == "blocked":
        return task if task.state == "blocked" else tasks.block(task.id, text)
    if task.state == "blocked":
        task = tasks.unblock(task.id, text)
    if task.state in _STATES[status]:
        return task
    if status == "pending":
        raise BridgeError("task_refused", f"It is {task.state}, and cannot go back.", "Assign it again, or create one.")
    task = started(call, task)
    if status == "done":
        return tasks.complete(task.id, text)
    # If it could not be started, this has the board say why.
    return task if task.state == "processing" else tasks.start(task.id)


def started(call: Call, task: Task) -> Task:
    """Acknowledge and start a task that is this peer's, or that it created and nobody has. Any other stays as it is."""
    tasks = call.peer.tasks
    own_id = call.peer.peer_id
    if task.state == "initiated" and task.assignee is None and task.source == own_id and not task.waiting_for:
        task = tasks.assign(task.id, own_id)
    if task.assignee == own_id and task.state == "in_transit":
        task = tasks.ack(task.id)
    if task.assignee == own_id and task.state == "acknowledged":
        task = tasks.start(task.id)
    return task
