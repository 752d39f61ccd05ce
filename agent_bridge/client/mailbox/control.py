"""The handler for the hidden messages that the mailbox itself uses: `retract`, and `ping` with its `pong`."""

from agent_bridge.client.guards import stale
from agent_bridge.client.guards.screening import program_message
from agent_bridge.client.sync.handlers import Arrival, Handler
from agent_bridge.protocol.encoding import dump
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock, locks

from .outbox import Outbox

RETRACT = "retract"
PING = "ping"
PONG = "pong"
WAKE_CHECK = "wake_check"


class ControlHandler(Handler):
    """Takes back retracted mail, and answers pings without waking the agent."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._peer_dir = outbox.peer_dir

    def on_message(self, arrival: Arrival) -> None:
        content = arrival.content
        if not content.hidden:
            return
        if content.type == RETRACT and content.reply_to:
            stale.retract(self._peer_dir.journal, arrival.sender, content.reply_to)
        elif content.type == PING and arrival.is_addressed and not self._peer_dir.ended:
            pong = Content(
                PONG, self._describe(), clock.now_ms(), reply_to=arrival.id, hidden=True, hops=content.hops + 1
            )
            self._outbox.queue(program_message(pong, [arrival.sender]))

    def _describe(self) -> str:
        """Return a pong's body: the unread mail that should have woken the agent, and what a service is doing."""
        backlog = self._peer_dir.journal.inbox.backlog()
        fields = {
            "unread": backlog.messages,
            "age": backlog.oldest_stored_at and max(0, clock.now_ms() - backlog.oldest_stored_at),
            "description": self._peer_dir.state.description,
            "busy": locks.is_held(self._peer_dir.busy_lock) or None,
        }
        return dump(fields).decode()
