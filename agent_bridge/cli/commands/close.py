"""The `close` command."""

from typing import Annotated

from typer import Option

from agent_bridge.cli.invocation import Invocation
from agent_bridge.presentation import plain
from agent_bridge.presentation.json_text import fields_of
from agent_bridge.states import Ending

_OUTCOMES = {
    Ending.CLOSED: "The bridge is closed.",
    Ending.LEFT: "Left the bridge.",
    Ending.KICKED: "Already kicked.",
}


def close(
    call: Invocation,
    force: Annotated[bool, Option("--force", help="Stop the relay now, or leave without reaching it.")] = False,
) -> None:
    """Leave the bridge, or on the host, end it."""
    call.refuse_in_sandbox()
    peer = call.open_peer()
    departure = peer.close(force=force)
    sentences = [_OUTCOMES[Ending(departure.ended)]]
    # Even `--force` leaves the relay running if a newer bridge in this folder needs it.
    stays_up = peer.runs_relay and peer.is_relay_running
    if waiting := ", ".join(plain.marked(other.role) for other in departure.waiting):
        sentences.append(f"Mail still to be fetched by: {waiting}.")
        if peer.runs_relay:
            sentences.append("The relay stays up until then, 15 min at most." if stays_up else "The relay is stopped.")
    elif stays_up and len(peer.roster().present) > 1:
        sentences.append("The relay stays up until the others have heard, 15 min at most.")
    call.output.show(fields_of(departure), [" ".join(sentences)], departure.warnings)
