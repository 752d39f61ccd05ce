"""Background processes that an upgrade has left running on the version before, without this one's guards."""

from collections.abc import Iterator
from contextlib import suppress

from agent_bridge.agents import profile as profiles
from agent_bridge.client.folder import Folder
from agent_bridge.hosting.control import Control
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.tasks.coordinator import control as coordinator
from agent_bridge.tasks.lifecycle import COORDINATOR


def warning(folder: Folder) -> BridgeError | None:
    """Return a warning that names each such process and the command that replaces it."""
    found = dict(_processes(folder))
    if not found:
        return None
    cause = f"Still running another version, which lacks this one's guards: {', '.join(found)}."
    return BridgeError("outdated_process", cause, f"Run: {'; '.join(found.values())}")


def _processes(folder: Folder) -> Iterator[tuple[str, str]]:
    if Control(folder.path).is_outdated():
        yield "the relay", "agent-bridge host"
    for home in folder.peers():
        if home.dashboard.is_outdated():
            yield f"the dashboard of {home.role}", home.command("dashboard")
    for home in folder.services(COORDINATOR):
        if coordinator.process_of(home).is_outdated():
            yield "the coordinator", "agent-bridge coordinator start"
    for role in folder.service_roles():
        with suppress(BridgeError):
            if profiles.find(role).process.is_outdated():
                yield f"the agent {role}", f"agent-bridge agent start {role} --restart"
