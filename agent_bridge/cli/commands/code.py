"""The `code` command."""

from typing import Annotated

from typer import Option

from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.pairing_text import invitation_lines
from agent_bridge.presentation.json_text import fields_of


def code(
    call: Invocation,
    role: Annotated[str | None, Option(help="The role that it admits, even one that a peer has.")] = None,
    observer: Annotated[bool, Option("--observer", help="The peer gets a copy of every message.")] = False,
) -> None:
    """Issue another single-use code (host only)."""
    call.refuse_in_sandbox()
    invitation = call.open_peer().invite(role, observer=observer)
    call.output.show(fields_of(invitation), invitation_lines(invitation), invitation.warnings)
