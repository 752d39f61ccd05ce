"""The handler that keeps up what this peer knows of its conversations."""

from agent_bridge.client.guards import stale, trust
from agent_bridge.client.sync.handlers import Arrival, Handler
from agent_bridge.config import env
from agent_bridge.protocol.roster import Member

from . import cycles, open_requests
from .outbox import Outbox


class ConversationHandler(Handler):
    """Records who is in each thread, what is crossed and what awaits a reply, and releases held mail."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._journal = outbox.peer_dir.journal

    def on_message(self, arrival: Arrival) -> None:
        journal = self._journal
        content = arrival.content
        if content.reply_to and journal.messages.is_settled(content.reply_to):
            journal.inbox.mark_read([arrival.id])
        if content.hidden or not arrival.is_addressed:
            return
        for peer in arrival.to:
            if peer != self._outbox.peer_dir.peer_id:
                journal.threads.add(content.thread, peer, is_direct=False)
        cycles.record(journal, content.thread, content.type, arrival.sender, sent=False)
        trust.note_received(journal, arrival.sender, content.type)
        stale.note_received(journal, arrival.id, arrival.sender, content)
        if message := journal.messages.get(arrival.id):
            open_requests.record(self._outbox.peer_dir, message, arrival.sender, env.DEFAULT_REPLY_MS)

    def on_join(self, member: Member) -> None:
        self._outbox.release_held()
