"""Mail that events have overtaken: written before its sender had read this peer's latest, or taken back."""

from collections.abc import Iterable, Sequence

from agent_bridge.client import message_types
from agent_bridge.client.storage.journal import Journal
from agent_bridge.client.storage.rows import StoredMessage
from agent_bridge.protocol import names
from agent_bridge.protocol.encoding import Fields
from agent_bridge.protocol.message import Content
from agent_bridge.states import Direction, MessageState


def seen(journal: Journal, thread: str | None, to: Sequence[str]) -> tuple[str, ...]:
    """Return the latest message in a thread that this peer has read from each addressee."""
    latest = (journal.threads.last_read(thread, peer) for peer in to)
    return tuple(filter(None, latest))


def note_sent(journal: Journal, message: StoredMessage, peer: str) -> None:
    """Record this peer's latest message to another, and mark the mail from that peer which it crosses."""
    if not message_types.named(message.type).can_be_crossed:
        return
    journal.threads.set_last_sent(message.thread, peer, message.id)
    # What is waiting was written before this message, whatever it says. The one that this answers is not out of date.
    timeless = [row.name for row in message_types.TYPES if not row.can_be_crossed]
    journal.inbox.mark_crossed(peer, message.thread, besides=message.reply_to, exempt=timeless)


def note_received(journal: Journal, message_id: str, sender: str, content: Content) -> None:
    """Mark a message as crossed, if its sender had not read this peer's latest."""
    if content.seen is None or not message_types.named(content.type).can_be_crossed:
        return
    own_latest = journal.threads.last_sent(content.thread, sender)
    if own_latest and own_latest not in (*content.seen, content.reply_to):
        journal.messages.mark_crossed(message_id)


def note_read(journal: Journal, messages: Iterable[StoredMessage]) -> None:
    """Record the latest message that has been read from each sender, for `seen`."""
    latest = {
        (message.thread, message.sender): message.id
        for message in messages
        if message.sender and not message.derived and message_types.named(message.type).can_be_crossed
    }
    for (thread, sender), message_id in latest.items():
        journal.threads.set_last_read(thread, sender, message_id)


def had_been_read(journal: Journal, earlier_id: str, reply: StoredMessage) -> bool:
    """Tell whether the writer of a reply had read an earlier message in its thread. Both peers get the same answer."""
    fields = Fields.parse(reply.fields)
    earlier = journal.messages.get(earlier_id)
    if "seen" not in fields or earlier is None:
        return True
    known = filter(None, map(journal.messages.get, filter(None, (*fields.texts("seen"), reply.reply_to))))
    return any(one.sender == earlier.sender and one.position >= earlier.position for one in known)


def retract(journal: Journal, sender: str, message_id: str) -> None:
    """Take a message back, if `sender` wrote it. An agent that has read it is told with its next batch."""
    if not journal.messages.mark_retracted(message_id, sender):
        return
    journal.transfers.stop(message_id)
    message = journal.messages.get(message_id)
    if message and message.direction is Direction.IN and message.state is MessageState.READ:
        text = f"{journal.entries.roster().members[sender].role} retracted {names.short(message_id)}."
        journal.messages.add_notice(f"retracted {message_id}", "retracted", text, wakes=False, about=message_id)
