"""The `discover` command."""

from agent_bridge.agents.records import Listing
from agent_bridge.api.hub import DISCOVER_TIMEOUT
from agent_bridge.cli.answer_text import hub_with_spinner
from agent_bridge.cli.hub_arguments import Seconds
from agent_bridge.cli.invocation import Invocation
from agent_bridge.presentation import plain, presence_text, wording
from agent_bridge.states import Activity


def discover(call: Invocation, timeout: Seconds = DISCOVER_TIMEOUT) -> None:
    """List the peers that can be asked, whether each is idle, busy or offline, and its presence."""
    with hub_with_spinner(call, "Looking") as hub:
        listings = hub.discover(timeout)
    lines = [_line(listing) for listing in listings]
    call.output.show({"peers": listings}, lines or ["No other peers."])


def _line(listing: Listing) -> str:
    # In any other presence, the three words of `state` would say more than is known.
    is_at_hand = listing.presence in (Activity.LISTENING, Activity.WORKING)
    state = f"{listing.state} ({listing.presence})" if is_at_hand else presence_text.of_record(listing)
    line = f"{plain.marked(listing.role)} {state}"
    return f"{line} {wording.quote(listing.description)}" if listing.description else line
