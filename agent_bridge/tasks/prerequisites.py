"""Finding out that a task cannot start, because one that it comes after is cancelled or has failed for good."""

from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError

from .coordinator import pending_retry, retries
from .lifecycle import FoldedTask, TaskState
from .store import Store


class Prerequisites:
    """Watches the tasks that one task waits for, directly or through others. Only one thread may call it."""

    def __init__(self, store: Store, task_id: str) -> None:
        self._store = store
        self._task_id = task_id
        self._read_at_change: int | None = None
        self._halted: list[tuple[str, FoldedTask]] = []

    def dead_end(self) -> BridgeError | None:
        """Return the error that names a prerequisite which will not be completed unless someone steps in."""
        # A long chain is walked only when the board has changed. A coordinator can give up without changing it.
        change = self._store.last_change()
        if change != self._read_at_change:
            self._halted = self._find_halted()
            self._read_at_change = change
        for dependent, other in self._halted:
            if other.state is TaskState.CANCELLED or pending_retry.has_failed_for_good(self._store.peer_dir, other):
                return self._error(dependent, other)
        return None

    def _find_halted(self) -> list[tuple[str, FoldedTask]]:
        """Return each blocked or cancelled prerequisite, with the id of the task that is linked to it."""
        halted = []
        reached = {self._task_id}
        unvisited = [self._store.get(self._task_id)]
        while unvisited:
            task = unvisited.pop()
            if task is None:
                continue
            for other_id in self._store.waiting_for(task):
                if other_id in reached:
                    continue
                reached.add(other_id)
                other = self._store.get(other_id)
                unvisited.append(other)
                if other and other.state in (TaskState.BLOCKED, TaskState.CANCELLED):
                    halted.append((task.id, other))
        return halted

    def _error(self, dependent: str, other: FoldedTask) -> BridgeError:
        peer_dir = self._store.peer_dir
        short = names.short(other.id)
        unlink = peer_dir.command(f"task link {names.short(dependent)} --after {short} --remove")
        if failure := retries.failure_of(other, peer_dir.roster()):
            state = f"has failed ({failure.error or 'blocked'}) and is not being retried"
            fix = f"Unblock or assign {short}, or go on without it: {unlink}"
        else:
            state = "is cancelled"
            fix = f"Cancel {names.short(self._task_id)} too, or go on without the other: {unlink}"
        return BridgeError("task_stranded", f"{names.short(self._task_id)} waits for {short}, which {state}.", fix)
