"""What `host`, `code` and `connect` print."""

from agent_bridge.api.bridge import Bridge
from agent_bridge.protocol.address import parse_address
from agent_bridge.records import Invitation

from .output import command_line


def introduction(bridge: Bridge) -> str:
    return bridge.role + (" (inferred from the project)" if bridge.setup.role_inferred else "")


def invitation_lines(invitation: Invitation) -> list[str]:
    reach = ", this machine only" if invitation.local_only else ""
    lines = [f"Give the other side this line (one use, 15 min{reach}):", command_line(invitation.connect)]
    if others := [parse_address(address).argument for address in invitation.addresses[1:]]:
        lines.append(f"It works with these local addresses too: {' '.join(others)}")
    return lines
