"""The `adopt` command."""

from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.output import next_step
from agent_bridge.presentation import wording


def adopt(call: Invocation) -> None:
    """Use this state folder although it is a copy, or seems to have come with the project."""
    adoption = call.project.adopt()
    warnings = [
        f"{copy} is no longer used. Mail that it received after the copy was made stays there."
        for copy in adoption.taken_over
    ]
    lines = [f"{wording.escape(call.context.shown(adoption.path))} is now the state folder in use."]
    if adoption.peers:
        hosts_here = any(peer.is_host for peer in adoption.peers)
        lines.append(next_step(f"agent-bridge {'host' if hosts_here else 'status'}"))
    fields = {"path": adoption.path, "taken_over": adoption.taken_over, "warnings": warnings}
    call.output.show(fields, lines, warnings)
