"""Clearing up after an agent that stopped in the middle of a run."""

from agent_bridge.protocol.errors import BridgeError

from .runners import RUN_ID
from .store import Store


def interrupted(agent: str) -> BridgeError:
    return BridgeError("interrupted", f"{agent} stopped while it was working on this, and has not run it again.")


def recover(store: Store) -> int:
    """End the runs that a crash left behind, and return how many there were. The agent must not be at work."""
    abandoned = store.runs.running()
    if abandoned:
        from agent_bridge.system import processes  # psutil takes memory in each of a hundred idle agents.

        processes.kill_marked(RUN_ID, [run.id for run in abandoned])
        store.runs.interrupt_running(interrupted(store.agent))
    return len(abandoned)
