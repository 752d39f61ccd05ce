"""What the front ends need of the task board beyond `Bridge.tasks`."""

from typing import NamedTuple

from agent_bridge.client.guards import consent
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.system import clock
from agent_bridge.tasks import appointment, arguments
from agent_bridge.tasks.coordinator import pending_retry, retries
from agent_bridge.tasks.events import Event
from agent_bridge.tasks.lifecycle import HELD, OPEN, TaskState, refusal
from agent_bridge.tasks.records import Task, to_task
from agent_bridge.tasks.store import Store, TaskFilter


class Column(NamedTuple):
    state: TaskState
    total: int
    tasks: list[Task]
    """The most urgent of them."""


class Board:
    """Reads the board as the journal holds it, without asking the relay. Any thread may call it."""

    def __init__(self, peer_dir: PeerDir) -> None:
        self._peer_dir = peer_dir
        self._store = Store(peer_dir)

    def names(self) -> list[str]:
        """Return the boards that have tasks on them."""
        return sorted(self._store.count_by_board(TaskFilter(archived=False)))

    def columns(self, board: str | None, most: int) -> list[Column]:
        """Return the tasks of one board, or of all, by state. Each column holds at most `most`."""
        shown = TaskFilter(board=board, archived=False)
        totals = self._store.count_by_state(shown)
        columns = []
        for state in TaskState:
            found = self._store.matching(shown._replace(states=[state]), most)
            roster = self._peer_dir.roster()
            columns.append(Column(state, totals[state], [to_task(self._store, roster, task) for task in found]))
        return columns

    def get(self, prefix: str) -> Task:
        return to_task(self._store, self._peer_dir.roster(), arguments.task(self._peer_dir, self._store, prefix))

    def overdue(self) -> list[Task]:
        return [to_task(self._store, self._peer_dir.roster(), task) for task in self._store.overdue(clock.now_ms())]

    def allowed_moves(self, task_id: str) -> list[str]:
        """Return which of assign, unblock and cancel the board would take from this peer now."""
        task = arguments.task(self._peer_dir, self._store, task_id)
        roster = self._peer_dir.roster()
        me = self._peer_dir.peer_id
        # Anybody but the present assignee stands for whomever the person will choose.
        to = next((member.id for member in roster.present if member.id != task.assignee), None)
        trials = [Event("", task.id, verb, me, 0, len(roster), to=to) for verb in ("assign", "unblock", "cancel")]
        return [trial.verb for trial in trials if not self._peer_dir.ended and not refusal(task, trial, roster)]

    def has_try_to_come(self, task_id: str, error: str | None = None) -> bool:
        """Tell whether a task whose last known run has failed, with this error, is to be run again or is being."""
        task = arguments.task(self._peer_dir, self._store, task_id)
        if task.state not in HELD:
            return pending_retry.is_pending(self._peer_dir, task)
        if task.last_step("unblock", "hand_off") or len(task.assignees) > 1:
            return True
        # The agent has not yet blocked the task for that failure, and a dead one cannot.
        return pending_retry.is_retried(self._peer_dir, retries.kind_of(error))

    def count_open(self) -> int | None:
        """Return how many tasks are open, or None if this peer has never held one."""
        return self._store.count(TaskFilter(OPEN)) if self._store.last_change() else None

    def has_coordinator(self) -> bool:
        """Tell whether the bridge has a coordinator, which routes the tasks that have no assignee."""
        return bool(appointment.coordinators(self._peer_dir))

    def text_for_everyone(self, given: object) -> str:
        """Read a task's text from a file or from redirected input. Raises unless the guards let every peer have it."""
        return consent.text_for_everyone(self._peer_dir, given)
