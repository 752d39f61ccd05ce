"""Who gets the files of a task's result."""

from agent_bridge.protocol.roster import Roster

from .lifecycle import OPEN, FoldedTask
from .store import Store


def is_shared_with(later: FoldedTask, earlier: FoldedTask, completer: str) -> bool:
    """Return whether a task is given the result's files of one that it comes after. Its source must have them too."""
    return later.source in (earlier.source, completer)


def of(store: Store, roster: Roster, task: FoldedTask, completer: str) -> list[str]:
    """Return the task's source, and whoever has or may come to have a task that waits for these files."""
    readers = [task.source if roster.is_present(task.source) else roster.host]
    people = [member.id for member in roster.present if not member.service]
    for later in filter(None, map(store.get, store.dependents(task.id))):
        if later.state in OPEN and is_shared_with(later, task, completer):
            readers += [later.assignee] if later.assignee else people
    return [peer for peer in dict.fromkeys(readers) if peer != completer and roster.is_present(peer)]
