"""The `kick` command."""

from typing import Annotated

from typer import Argument

from agent_bridge.cli.invocation import Invocation
from agent_bridge.presentation import plain
from agent_bridge.presentation.json_text import fields_of
from agent_bridge.protocol import names


def kick(call: Invocation, peer: Annotated[str, Argument(metavar="PEER", help="A role or a peer id.")]) -> None:
    """Remove a peer from the bridge (host only)."""
    call.refuse_in_sandbox()
    host = call.open_peer()
    kicked = host.kick(peer)
    line = f"Kicked {_title(kicked.role, kicked.peer_id or '')}. Unused codes are revoked."
    warnings = []
    # The roster does not say who brought a service in.
    if services := ", ".join(_title(member.role, member.id) for member in host.services_elsewhere()):
        warnings.append(f"These services run on other machines. Kick any that were its: {services}")
    call.output.show(fields_of(kicked) | {"warnings": warnings}, [line], warnings)


def _title(role: str, peer_id: str) -> str:
    return f"{plain.marked(role)} ({names.short(peer_id)})"
