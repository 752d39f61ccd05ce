"""The findings on tasks that an agent has failed, and that are not being tried again."""

from collections.abc import Iterator

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.presentation import plain
from agent_bridge.protocol import names
from agent_bridge.tasks.lifecycle import OPEN, FoldedTask, TaskState
from agent_bridge.tasks.store import CoordinatorStore, Store, StoredFinding, TaskFilter

from . import retries, schedules
from .health_checks import Problem, listed
from .retries import Failure
from .rules import Condition


def problem(store: Store, task: FoldedTask, failure: Failure, why: str) -> Problem:
    """Return the problem for a failed task. `why` says why it is not tried again."""
    roster = store.peer_dir.roster()
    short = names.short(task.id)
    text = f"{short} failed at {plain.label(roster, failure.agent)} ({failure.error or 'blocked'}), and {why}."
    dependents = map(store.get, store.dependents(task.id))
    if waiting := [other for other in dependents if other and other.state in OPEN]:
        text += f" Waiting for it: {listed(waiting)}."
    text += f" See: agent-bridge task show {short}"
    if name := schedules.name_of(task, roster):
        return schedules.failed(name, text)
    return Problem(Condition.TASK_FAILED, task.id, text)


def without_coordinator(peer_dir: PeerDir, now: int) -> Iterator[StoredFinding]:
    """Yield an alert for each failed task on the board, for a peer whose coordinator is stopped or silent.

    The board decides which there are, since such a coordinator neither raises nor clears any. One that it had
    announced keeps its words, which say why it gave up, and by which a dismissed alert is known.
    """
    store = Store(peer_dir)
    announced = {finding.key: finding for finding in CoordinatorStore(peer_dir).findings()}
    for task in store.matching(TaskFilter([TaskState.BLOCKED])):
        failure = retries.failure_of(task, peer_dir.roster())
        if failure is None:
            continue
        found = problem(store, task, failure, "no coordinator is at work to try it again")
        earlier = announced.get(found.key)
        if earlier and earlier.since >= failure.at:
            yield earlier
        else:
            yield StoredFinding(found.key, found.condition.value, True, found.text, min(failure.at, now))
