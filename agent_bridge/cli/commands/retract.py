"""The `retract` command."""

from typing import Annotated

from typer import Argument

from agent_bridge.cli.invocation import Invocation
from agent_bridge.protocol import names


def retract(
    call: Invocation, message: Annotated[str, Argument(metavar="MSG", help="The id of a message of yours.")]
) -> None:
    """Keep a sent message from waking anyone who has not read it."""
    peer = call.open_peer()
    read_by = peer.retract(message)
    message_id = peer.message(message).id
    warnings = [f"Already read by {', '.join(read_by)}. If it matters, send a correction."] if read_by else []
    fields = {"id": message_id, "read_by": read_by, "warnings": warnings}
    call.output.show(fields, [f"retracted {names.short(message_id)}"], warnings)
