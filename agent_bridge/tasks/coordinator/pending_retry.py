"""Whether, as far as any peer can tell, the coordinator is yet to try a failed task again."""

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.tasks import appointment
from agent_bridge.tasks.lifecycle import FoldedTask
from agent_bridge.tasks.settings import TaskSettings
from agent_bridge.tasks.store import CoordinatorStore

from . import retries
from .rules import Condition


def is_pending(peer_dir: PeerDir, task: FoldedTask) -> bool:
    """Go by what the coordinator has announced: the kinds of failure that it retries, and the tasks it has given up."""
    settings = TaskSettings(peer_dir)
    failure = retries.failure_of(task, peer_dir.roster())
    if failure is None or failure.kind not in settings.retried_kinds.split():
        return False
    if all(settings.has_said_offline(member.id) for member in appointment.coordinators(peer_dir)):
        return False
    given_up = (f"{Condition.TASK_FAILED} {task.id}", *(f"{Condition.SCHEDULE_FAILED} {tag}" for tag in task.tags))
    return not any(finding.key in given_up for finding in CoordinatorStore(peer_dir).findings())
