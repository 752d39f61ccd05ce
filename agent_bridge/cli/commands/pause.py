"""The `pause` command."""

from typing import Annotated

from typer import Argument

from agent_bridge.cli import arguments
from agent_bridge.cli.invocation import Invocation
from agent_bridge.presentation import presence_text
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock


def pause(
    call: Invocation,
    duration: Annotated[
        str | None, Argument(metavar="[DURATION]", help="Such as 30m or 2h. By default, until `unpause`.")
    ] = None,
) -> None:
    """Keep peers' mail from waking your agent. It is kept, and they see that you have paused."""
    length = None if duration is None else arguments.duration("DURATION", duration)
    if length is not None and not length:
        raise BridgeError("usage", "A pause has to last some time.", "To end one, run: agent-bridge unpause")
    peer = call.open_peer()
    state = peer.waking.pause(length)
    warnings = peer.waking.report_presence()
    line = f"{presence_text.of_state(state).capitalize()}. Mail is kept. To end it: {peer.command('unpause')}"
    until = clock.to_datetime(state.until) if state.until else None
    call.output.show({"paused": True, "paused_until": until, "warnings": warnings}, [line], warnings)
