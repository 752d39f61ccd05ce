"""What `host`, `code` and `connect` print."""

from agent_bridge.api.bridge import Bridge
from agent_bridge.presentation import invitation_text, wording
from agent_bridge.protocol.address import parse_address
from agent_bridge.records import Invitation, OpenCode
from agent_bridge.system import clock

from .output import command_line

_UNKNOWN_SOURCE = " (where to install from is not known: set AGENT_BRIDGE_INSTALL_SOURCE to a git URL for the next)"


def introduction(bridge: Bridge) -> str:
    return bridge.role + (" (inferred from the project)" if bridge.setup.role_inferred else "")


def invitation_lines(invitation: Invitation) -> list[str]:
    reach = ", this machine only" if invitation.local_only else ""
    life = wording.span(clock.to_ms(invitation.expires_at) - clock.now_ms())
    # Scripts take the first connect line that they find, so this one comes before the link's.
    lines = [f"Give the other side this line (one use, {life}{reach}):", command_line(invitation.connect)]
    if others := [parse_address(address).argument for address in invitation.addresses[1:]]:
        lines.append(f"It works with these local addresses too: {' '.join(others)}")
    unknown = "" if invitation.install else _UNKNOWN_SOURCE
    lines.append(f"Or, for someone new to agent-bridge, this text{unknown}:")
    return lines + [f"  {line}" for line in invitation.text.splitlines()]


def open_code_line(code: OpenCode) -> str:
    admits = (code.for_role or "any role") + (", as an observer" if code.observer else "")
    left = wording.span(clock.to_ms(code.expires_at) - clock.now_ms())
    return f"{code.code_id}  for {admits}  until {invitation_text.moment(code.expires_at)} ({left} left)"
