"""Testing the path with real, hidden messages."""

import time
from collections.abc import Sequence
from contextlib import suppress

from agent_bridge.client.guards.screening import program_message
from agent_bridge.client.sync.subscription import Demand
from agent_bridge.protocol.errors import BridgeError, TimedOut
from agent_bridge.protocol.message import Content
from agent_bridge.states import MessageState
from agent_bridge.system import clock

from .control import PING
from .drafts import Draft
from .mailbox import Mailbox

TIMEOUT_SECONDS = 10
_TICK_SECONDS = 0.02


def round_trip(mailbox: Mailbox) -> None:
    """Seal a message to this peer itself, and open what the relay streams back."""
    messages = mailbox.journal.messages
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with mailbox.subscribe(Demand.PROBE) as subscription:
        probe = Content("probe", "", clock.now_ms(), hidden=True)
        message_id = mailbox.deliver(program_message(probe, [mailbox.peer_dir.peer_id]))
        while messages.is_awaiting_return(message_id):
            if time.monotonic() > deadline or messages.state_of(message_id) is MessageState.FAILED:
                raise BridgeError(
                    "round_trip",
                    "The relay took a sealed message, and it did not come back whole.",
                    "A proxy may be changing replies. Try `agent-bridge host --lan`.",
                )
            subscription.changed.wait(_TICK_SECONDS)
            subscription.changed.clear()
    mailbox.engine.sync()


def ping(mailbox: Mailbox, peers: Sequence[str], timeout: float, *, caught_up: bool = False) -> set[str]:
    """Return the peers whose mailbox opens a sealed message and answers it. No agent is woken."""
    answered: set[str] = set()
    if not peers:
        return answered
    with mailbox.claim() as claim, suppress(TimedOut):
        mailbox.send(Draft(PING, to=peers, hidden=True, claim=claim.token, caught_up=caught_up))
        deadline = time.monotonic() + timeout
        while len(answered) < len(peers):
            answered.update(str(reply.sender.peer_id) for reply in claim.replies(deadline - time.monotonic()))
    return answered
