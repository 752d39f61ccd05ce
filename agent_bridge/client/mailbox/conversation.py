"""The handler that keeps up what this peer knows of its conversations."""

from agent_bridge.client.guards import stale, trust
from agent_bridge.client.sync.handlers import Arrival, Handler
from agent_bridge.protocol.roster import Member

from . import cycles
from .outbox import Outbox


class ConversationHandler(Handler):
    """Records who is in each thread, marks crossed mail, and releases what was held for the first peer."""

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

    def on_join(self, member: Member) -> None:
        self._outbox.release_held()
