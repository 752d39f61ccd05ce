"""Mail that events have overtaken: written before its sender had read my latest, or taken back."""

from collections.abc import Iterable, Sequence

from agent_bridge.client.journal import Journal
from agent_bridge.client.records import Message
from agent_bridge.client.schema import UNREAD
from agent_bridge.protocol import names
from agent_bridge.protocol.message import Content

# These say nothing that an answer could be out of date about.
_TIMELESS = ("ack", "hello")
_WHERE = "WHERE thread = ? AND peer = ?"


def seen(journal: Journal, thread: str | None, to: Sequence[str]) -> tuple[str, ...]:
    """The latest message in the thread that this peer has read from each addressee."""
    latest = (journal.db.value(f"SELECT last_read FROM participants {_WHERE}", thread or "", peer) for peer in to)
    return tuple(filter(None, latest))


def note_sent(journal: Journal, message_id: str, thread: str | None, kind: str, parent: str | None, peer: str) -> None:
    if kind not in _TIMELESS:
        journal.db.run(f"UPDATE participants SET last_sent = ? {_WHERE}", message_id, thread or "", peer)
        # What is waiting was written before this one, whatever it says. One that this answers is not out of date.
        journal.db.run(
            f"UPDATE messages SET crossed = 1 WHERE position IN (SELECT position FROM messages INDEXED BY"
            f" messages_unread WHERE {UNREAD} AND sender = ? AND thread IS ? AND id IS NOT ? AND type NOT IN (?, ?)"
            " AND NOT derived)",
            *(peer, thread, parent, *_TIMELESS),
        )


def note_received(journal: Journal, message_id: str, sender: str, content: Content) -> None:
    mine = journal.db.value(f"SELECT last_sent FROM participants {_WHERE}", content.thread or "", sender)
    if (
        mine
        and content.seen is not None
        and content.type not in _TIMELESS
        and mine not in (*content.seen, content.reply_to)
    ):
        journal.db.run("UPDATE messages SET crossed = 1 WHERE id = ?", message_id)


def note_read(journal: Journal, messages: Iterable[Message]) -> None:
    for message in messages:
        if message.type not in _TIMELESS and journal.db.value(
            "SELECT NOT derived FROM messages WHERE id = ?", message.id
        ):
            key = message.thread or "", message.sender.peer_id
            journal.db.run(f"UPDATE participants SET last_read = ? {_WHERE}", message.id, *key)


def unread_in(journal: Journal, thread: str | None, besides: str | None) -> int:
    sql = (
        f"SELECT count(*) FROM messages INDEXED BY messages_unread WHERE {UNREAD}"
        " AND wakes AND origin = 'peer' AND NOT derived AND thread IS ? AND id IS NOT ?"
    )
    return int(journal.db.value(sql, thread, besides))


def retract(journal: Journal, sender: str, message_id: str) -> None:
    """Only its sender can take a message back. An agent that has read it is told with its next batch."""
    sql = "UPDATE messages SET retracted = 1, wakes = 0 WHERE id = ? AND sender = ? AND NOT retracted AND NOT hidden"
    if journal.db.run(sql, message_id, sender) and journal.db.row(
        "SELECT 1 FROM messages WHERE id = ? AND direction = 'in' AND state = 'read'", message_id
    ):
        text = f"{journal.roster().members[sender].role} retracted {names.short(message_id)}."
        journal.add_notice(f"retracted {message_id}", "retracted", text, wakes=False, about=message_id)
