"""Probes, which show that a peer can receive. Its engine answers one only after storing it, and wakes no model."""

from collections.abc import Iterable, Mapping

from agent_bridge.client.guards.screening import program_message
from agent_bridge.client.mailbox import agent_reports
from agent_bridge.client.mailbox.control import PING, PONG
from agent_bridge.client.mailbox.outbox import Outbox
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol import limits
from agent_bridge.protocol.encoding import Fields
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.message import Content
from agent_bridge.states import MessageState
from agent_bridge.tasks.store import CoordinatorStore, Probe

_AWAY_AFTER_MS = 30 * limits.MINUTE_MS


def send(outbox: Outbox, peers: Iterable[str], now: int) -> None:
    """Queue a probe for these peers.

    One that is yet to fetch its last probe is left out, so that they do not pile up for a laptop that is closed.
    """
    peer_dir = outbox.peer_dir
    store = CoordinatorStore(peer_dir)
    with peer_dir.journal.transaction():
        unfetched = {probe.peer for probe in store.probes().values() if _is_unfetched(peer_dir, probe)}
        to = [peer for peer in peers if peer not in unfetched]
        if not to:
            return
        message_id = outbox.queue(program_message(Content(PING, "", now, hidden=True), to))
        for peer in to:
            store.note_probe_sent(peer, message_id, now)


def collect(peer_dir: PeerDir, silent_for: Mapping[str, int | None], now: int) -> None:
    """Take in the answers, and note who has been at the relay without giving one."""
    store = CoordinatorStore(peer_dir)
    pending = [probe for probe in store.probes().values() if probe.pending]
    for probe in pending:
        answer = peer_dir.journal.messages.reply_body(probe.message, probe.peer, PONG)
        silence = silent_for.get(probe.peer)
        if answer is not None:
            unread, unread_age = _backlog(answer)
            store.note_probe_answered(probe.peer, now, unread=unread, unread_age=unread_age)
        elif silence is None:
            continue
        elif silence and agent_reports.heard_from(peer_dir, probe.peer):
            # A persistent agent that is not connected has a finding of its own, and time to answer once it is back.
            store.set_probe_contact(probe.peer, None)
        elif silence > _AWAY_AFTER_MS:
            # A laptop looks connected for a minute after it is closed. If it then stays away, that was no contact.
            store.set_probe_contact(probe.peer, None)
        elif probe.contact_at is None and now - silence >= probe.sent_at:
            store.set_probe_contact(probe.peer, now)


def _is_unfetched(peer_dir: PeerDir, probe: Probe) -> bool:
    state = peer_dir.journal.outbox.delivery_state(probe.message, probe.peer)
    return probe.pending and state in (MessageState.LOCAL, MessageState.RELAYED)


def _backlog(answer: str) -> tuple[int, int]:
    """Return how much unread mail an answer reports, and the age of the oldest."""
    try:
        fields = Fields.parse(answer.encode())
        return fields.optional_integer("unread") or 0, fields.optional_integer("age") or 0
    except Invalid:
        return 0, 0
