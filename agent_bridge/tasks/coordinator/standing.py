"""Whether the coordinator itself is at work. Nobody else watches the watcher, so `status` does."""

from agent_bridge.client.courier import Courier
from agent_bridge.system import clock
from agent_bridge.tasks.appointment import is_appointed

from . import bulletins

SILENT = "The coordinator is silent, so nobody watches the tasks. Where it lives, run: agent-bridge coordinator start"
# For a report that is a little late, or a clock that is a little off.
_SLACK_MS = 10 * 60_000


def of(courier: Courier, *, reachable: bool) -> str | None:
    """From presence that is fresh if the relay is `reachable`."""
    home, presence = courier.home, courier.presence
    coordinators = [member.id for member in home.roster().present if is_appointed(home, member)]
    if not coordinators or home.ended:
        return None
    if any(peer in presence and presence[peer].listening for peer in coordinators) and reachable:
        last = bulletins.last_health(home)
        return "silent" if last and clock.now_ms() - last["at"] > last["every"] + _SLACK_MS else "online"
    if all(bulletins.said_offline(home, peer) for peer in coordinators):
        return "offline"
    return "silent" if reachable else "unknown"
