"""Handing a text from outside the bridge, such as an SMS, to a persistent agent exactly once."""

from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

from agent_bridge.agents import authorship
from agent_bridge.agents.hub.requests import KEY_CHARACTERS, QUESTION, Options
from agent_bridge.agents.hub.store import WebhookStore
from agent_bridge.agents.urls import is_http_url
from agent_bridge.client.guards import secrets
from agent_bridge.client.guards.screening import Outgoing, program_message
from agent_bridge.client.mailbox import addressing
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.storage.tables.messages import SETTLED
from agent_bridge.client.sync.subscription import Demand
from agent_bridge.protocol import body, crypto
from agent_bridge.protocol.errors import Unreachable
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock

__all__ = ["SENDER_CHARACTERS", "Incoming", "Webhooks", "is_http_url"]

# A text's sender becomes the key of its conversation.
SENDER_CHARACTERS = KEY_CHARACTERS
_REMEMBERED_MS = 30 * 86_400_000


class Incoming(NamedTuple):
    """A text from outside."""

    text: str
    sender: str
    id: str | None
    """A later text from the same sender with the same id is a repeat. A text with no id never is."""
    remembered_ms: int = _REMEMBERED_MS
    """For how long a repeat is recognised."""
    topic: str = ""
    """The key of its conversation, if that is not its sender."""


class Webhooks:
    """Turns texts from outside into one peer's requests. All its state is in the journal, so any thread may call it."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._peer_dir = mailbox.peer_dir

    def recipient(self, agent: str) -> str:
        """Return the id of the peer that takes the texts for a role. Raises if the roster has none."""
        return addressing.find(self._peer_dir, self._peer_dir.roster(), agent)[0].id

    def hand_over(self, hook: str, agent: str, incoming: Incoming) -> bool:
        """Send a text to an agent as a read-only request. Returns False, and sends nothing, for a repeat.

        The request is saved in one transaction with the record of its id, so it survives an outage and goes once.
        """
        seen = WebhookStore(self._mailbox.journal)
        with suppress(Unreachable):
            self._mailbox.engine.catch_up([agent])
        request = self._request(hook, self.recipient(agent), incoming)
        digest = crypto.digest("webhook", hook, incoming.sender, incoming.id or "").hex()
        with self._mailbox.journal.transaction():
            now = clock.now_ms()
            seen.forget_expired(now)
            if incoming.id and not seen.add(digest, now + incoming.remembered_ms):
                return False
            message_id = self._mailbox.queue(request)
        with suppress(Unreachable):
            self._mailbox.engine.flush(until=message_id)
        return True

    def keep_sending(self) -> AbstractContextManager[object]:
        """For the length of a block, see that what was saved during an outage goes when the relay is back."""
        return self._mailbox.subscribe(Demand.FALLBACK)

    def _request(self, hook: str, recipient: str, incoming: Incoming) -> Outgoing:
        # Nobody is there to approve a secret, and a refusal would lose the text, so secrets are masked.
        masked = secrets.masked(self._peer_dir, incoming.text)
        # The text goes in this peer's name but is a stranger's, so it is quoted, and may change nothing.
        part = authorship.Part(masked, authorship.outsider(incoming.sender))
        text, quoted = authorship.compose(self._peer_dir.roster(), [part])
        body.check(text)
        key = incoming.topic or incoming.sender
        options = Options(key=key, read_only=True, metadata={"webhook": hook}, quoted=quoted)
        content = Content(QUESTION, text, clock.now_ms(), options=options.on_the_wire())
        # The claim keeps the answer, which nobody awaits, from waking the listener.
        return program_message(content, [recipient], SETTLED)
