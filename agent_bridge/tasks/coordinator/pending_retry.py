"""Whether, as far as any peer can tell, the coordinator is yet to try a failed task again."""

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.tasks import appointment
from agent_bridge.tasks.lifecycle import FoldedTask
from agent_bridge.tasks.settings import TaskSettings
from agent_bridge.tasks.store import CoordinatorStore

from . import retries
from .rules import Condition, FailureKind


def is_pending(peer_dir: PeerDir, task: FoldedTask) -> bool:
    """Go by what the coordinator has announced: the kinds of failure that it retries, and the tasks it has given up."""
    failure = retries.failure_of(task, peer_dir.roster())
    if failure is None or not is_retried(peer_dir, failure.kind):
        return False
    given_up = (f"{Condition.TASK_FAILED} {task.id}", *(f"{Condition.SCHEDULE_FAILED} {tag}" for tag in task.tags))
    return not any(finding.key in given_up for finding in CoordinatorStore(peer_dir).findings())


def has_failed_for_good(peer_dir: PeerDir, task: FoldedTask) -> bool:
    """Tell whether a task's agent has failed it, and no retry is to come."""
    return retries.failure_of(task, peer_dir.roster()) is not None and not is_pending(peer_dir, task)


def is_retried(peer_dir: PeerDir, kind: FailureKind | None) -> bool:
    """Tell whether a coordinator that has not been stopped has said that it retries this kind of failure."""
    settings = TaskSettings(peer_dir)
    if kind not in settings.retried_kinds.split():
        return False
    return not all(settings.has_said_offline(member.id) for member in appointment.coordinators(peer_dir))
