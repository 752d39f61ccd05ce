"""The `inbox` command."""

from agent_bridge.cli.arguments import MaxBody
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.message_text import message_lines, renderer_for
from agent_bridge.cli.transfer_text import showing_transfers
from agent_bridge.presentation import plain


def inbox(call: Invocation, max_body: MaxBody = None) -> None:
    """Show unread mail, and leave it unread."""
    peer = call.open_peer()
    with showing_transfers(call.output, peer):
        messages = peer.inbox()
    warnings = peer.sync_warnings()
    lines = []
    # Rendering saves each body that it cuts, which JSON has no need of.
    if not call.output.is_json:
        renderer = renderer_for(peer, max_body)
        shown = plain.within(messages, renderer.cost, plain.BATCH_CHARACTERS)
        lines = message_lines(renderer, shown, more=len(messages) - len(shown)) or ["No unread mail."]
    call.output.show({"messages": messages, "warnings": warnings}, lines, warnings)
