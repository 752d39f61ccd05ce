"""The one path by which a message is queued."""

import os
from collections.abc import Sequence

from agent_bridge.client.guards import screening, stale, trust
from agent_bridge.client.guards.screening import Cleared, Outgoing
from agent_bridge.client.storage import attachments, large_files
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.tables.outbox import Stage
from agent_bridge.config import env
from agent_bridge.protocol import envelope
from agent_bridge.states import Direction, MessageState

from . import cycles, open_requests, repeats


class Outbox:
    """Screens, seals and saves this peer's messages, for the engine to send. Any thread may call it.

    A call inside a journal transaction is part of it, so a message can be queued together with its cause.
    """

    def __init__(self, peer_dir: PeerDir) -> None:
        self.peer_dir = peer_dir
        self._journal = peer_dir.journal

    def queue(self, outgoing: Outgoing) -> str:
        """Pass a message through the guards, save it, and return its id. Raises if they refuse it."""
        return self.add(screening.screen(self.peer_dir, outgoing).cleared())

    def add(self, cleared: Cleared, command_key: str | None = None) -> str:
        """Save a message that the guards have cleared, and return its id. One `command_key` saves only one."""
        peer_dir = self.peer_dir
        content, sealed_files = large_files.seal(cleared.content, cleared.large)
        key = os.urandom(envelope.KEY_BYTES)
        sealed = envelope.seal(peer_dir.bridge_id, peer_dir.peer_id, content.encode(), key)
        files = attachments.save(peer_dir.state_dir.path, sealed.id, content)
        with self._journal.transaction():
            if earlier := repeats.saved_by_command(self._journal, command_key):
                return earlier
            # A message must not turn up after its sender was killed, and so perhaps after that sender's next one.
            peer_dir.context.require_caller()
            peer_dir.require_membership()
            if command_key:
                repeats.remember_command(self._journal, command_key, sealed.id)
            self._journal.messages.add(
                sealed.id,
                content,
                direction=Direction.OUT,
                sender=peer_dir.peer_id,
                to=(),
                state=MessageState.LOCAL,
                wakes=not cleared.to or any(map(content.wakes, cleared.to)),
                files=files,
                claim=cleared.claim,
            )
            if sealed_files:
                large_files.keep_for_upload(peer_dir, sealed.id, sealed_files)
            self._journal.outbox.hold(sealed, cleared.approved_readers)
            if cleared.to:
                self._address(sealed.id, cleared.to)
            else:
                self.release_held()
        return sealed.id

    def release_held(self) -> None:
        """Address what was held for the first peer, if one has joined."""
        others = [member for member in self.peer_dir.roster().present if member.id != self.peer_dir.peer_id]
        first = next((member.id for member in others if not member.service), None)
        if first:
            for message_id in self._journal.outbox.ids(Stage.HELD):
                self._address(message_id, [first])

    def _address(self, message_id: str, to: Sequence[str]) -> None:
        journal = self._journal
        journal.outbox.address(message_id, to)
        message = journal.messages.get(message_id)
        if message is None or message.hidden:
            return
        cycles.before_send(journal)
        # A request whose replies a program awaits is no part of a conversation's back-and-forth.
        if message.wakes and not message.claim:
            journal.loops.mark_answered(message.thread or "")
        for peer in to:
            cycles.record(journal, message.thread, message.type, peer, sent=True)
            trust.note_sent(journal, peer, message.type)
            stale.note_sent(journal, message, peer)
            open_requests.record(self.peer_dir, message, peer, env.reply_ms(self.peer_dir.context))
            # The recipient does the same when this arrives, which spares a report of its own.
            journal.presence_reports.end_working(peer, Direction.OUT)
