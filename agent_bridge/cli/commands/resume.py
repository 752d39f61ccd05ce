"""The `resume` command."""

from agent_bridge.cli.arguments import Address, pasted_text
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.output import next_step
from agent_bridge.coding_agents import listening
from agent_bridge.presentation.json_text import fields_of


def resume(call: Invocation, address: Address) -> None:
    """Follow the relay to its new address."""
    call.refuse_in_sandbox(hiding=address)
    peer = call.open_peer()
    peer.resume(pasted_text(call.stdin, call.output, address))
    listening.adopt(peer)
    call.daemon.start(with_these_settings=True)
    peer.conversation.expect_mail()
    status = peer.status()
    lines = [f"Resumed at {status.address}. {status.unread} unread."]
    if not status.listening:
        lines.append(next_step(listening.next_step(peer)))
    call.output.show(fields_of(status), lines, status.warnings)
