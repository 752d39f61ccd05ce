"""Background processes that an upgrade has left running on the version before, without this one's guards."""

from collections.abc import Iterator
from contextlib import suppress

from agent_bridge.agents import profile as profiles
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.hosting.control import Control
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.tasks.coordinator import control as coordinator
from agent_bridge.tasks.lifecycle import COORDINATOR


def warning(folder: StateDir) -> BridgeError | None:
    """Return a warning that names each such process and the command that replaces it."""
    found = dict(_processes(folder))
    if not found:
        return None
    cause = f"Still running another version, which lacks this one's guards: {', '.join(found)}."
    return BridgeError("outdated_process", cause, f"Run: {'; '.join(found.values())}")


def _processes(folder: StateDir) -> Iterator[tuple[str, str]]:
    """Yield the name of each outdated process, with the command that replaces it."""
    if Control(folder.path).is_outdated():
        yield "the relay", "agent-bridge host"
    for peer_dir in folder.peers():
        if peer_dir.dashboard.is_outdated():
            yield f"the dashboard of {peer_dir.role}", peer_dir.command("dashboard")
    for peer_dir in folder.services(COORDINATOR):
        if coordinator.process_of(peer_dir).is_outdated():
            yield "the coordinator", "agent-bridge coordinator start"
    for role in folder.service_roles():
        with suppress(BridgeError):
            if profiles.find(folder.context, role).process.is_outdated():
                yield f"the agent {role}", f"agent-bridge agent start {role} --restart"
