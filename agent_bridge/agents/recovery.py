"""Clearing up after an agent that stopped in the middle of a run."""

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context

from .runners import RUN_ID
from .store import Store
from .workplace.worktrees import Worktree


def interrupted(agent: str) -> BridgeError:
    return BridgeError("interrupted", f"{agent} stopped while it was working on this, and has not run it again.")


def recover(store: Store, context: Context | None = None) -> int:
    """End the runs that a crash left behind, and return how many there were. The agent must not be at work.

    With a `context`, what they left in their worktrees is committed now. Otherwise the agent's next run does that.
    """
    abandoned = store.runs.running()
    if abandoned:
        from agent_bridge.system import processes  # psutil takes memory in each of a hundred idle agents.

        processes.kill_marked(RUN_ID, [run.id for run in abandoned])
        store.runs.interrupt_running(interrupted(store.agent))
    for run in abandoned:
        if not (run.worktree and context):
            continue
        if saved := Worktree(run.worktree, store.agent, context).clear_up(is_expired=False):
            store.runs.note_worktree(run.id, run.worktree, saved.branch)
            store.runs.add_to_detail(run.id, saved.summary)
    return len(abandoned)
