"""The `unpause` command."""

from agent_bridge.cli.invocation import Invocation


def unpause(call: Invocation) -> None:
    """Let peers' mail wake your agent again."""
    peer = call.open_peer()
    unread = len(peer.inbox())
    was_paused = peer.waking.unpause()
    warnings = peer.waking.report_presence()
    line = f"{'Unpaused' if was_paused else 'It was not paused'}. {unread} unread."
    call.output.show({"paused": False, "unread": unread, "warnings": warnings}, [line], warnings)
