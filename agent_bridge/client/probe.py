"""Testing the path with real, hidden messages."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from agent_bridge.protocol.errors import BridgeError, TimedOut
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock, sandbox

from . import sending
from .claims import Claim
from .courier import Courier
from .rounds import Rounds

PATIENCE_SECONDS = 10


def round_trip(courier: Courier) -> None:
    """Seal a message to this peer itself, and open what the relay streams back."""
    home, bell, deadline = courier.home, threading.Event(), time.monotonic() + PATIENCE_SECONDS
    # In a sandbox the ring does the fetching.
    rounds = None if sandbox.blocks_network() else Rounds(courier, bell, listening=False)
    try:
        message_id = courier.outbox.add(Content("probe", "", clock.now_ms(), hidden=True), [home.peer_id])
        courier.flush(until=message_id)
        while not home.journal.db.value("SELECT read_at FROM messages WHERE id = ?", message_id):
            if time.monotonic() > deadline or home.journal.state_of(message_id) == "failed":
                raise BridgeError(
                    "round_trip",
                    "The relay took a sealed message, and it did not come back whole.",
                    "A proxy may be holding back or changing streamed replies. Try `agent-bridge host --lan`.",
                )
            bell.wait(0.02)
            bell.clear()
    finally:
        if rounds:
            rounds.stop()
    courier.sync()


def ping(courier: Courier, peers: Sequence[str]) -> set[str]:
    """Those whose courier opens a sealed message and answers it. No agent is woken."""
    answered: set[str] = set()
    if peers:
        deadline = time.monotonic() + PATIENCE_SECONDS
        with Claim(courier) as claim, suppress(TimedOut):
            sending.send(courier, sending.Draft("ping", to=peers, hidden=True, claim=claim.token))
            while len(answered) < len(peers):
                answered.update(str(reply.sender.peer_id) for reply in claim.replies(deadline - time.monotonic()))
    return answered
