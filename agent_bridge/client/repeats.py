"""Recognising the repeat of a send that was saved for later.

An agent that is told that its send failed tends to try again, whatever else the error says.
"""

from collections.abc import Sequence
from contextlib import suppress

from agent_bridge.protocol import crypto
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock

from .journal import Journal

_REPEAT_MS = 10 * 60_000


def key_of(content: Content, to: Sequence[str], claim: str | None) -> str:
    """Return what two sends share if they say the same thing, in the same place, to the same peers."""
    lifetime = content.expires_at and content.expires_at - content.sent_at
    place = repr((sorted(to), content.thread, content.reply_to, claim, lifetime))
    attached = (piece for file in content.files for piece in file)
    return crypto.digest("send", content.type, content.body, place, *attached).hex()


def remember(journal: Journal, key: str, message_id: str) -> None:
    now = clock.now_ms()
    # The message is saved, and a full disk must not keep the caller from hearing so.
    with suppress(BridgeError), journal.db.transaction():
        journal.db.run("DELETE FROM stalled WHERE until <= ? OR (request = ? AND id != ?)", now, key, message_id)
        journal.db.insert("stalled", request=key, id=message_id, until=now + _REPEAT_MS)


def earlier_message(journal: Journal, key: str) -> str | None:
    """Return the id of the saved message that this send repeats, if it does."""
    earlier = journal.db.row(
        "SELECT id, position, thread, reply_to, stored_at FROM stalled JOIN messages USING (id)"
        " WHERE request = ? AND until > ? AND NOT retracted AND state != 'failed'",
        key,
        clock.now_ms(),
    )
    if earlier is None:
        return None
    in_thread = "SELECT 1 FROM messages WHERE thread IS ? AND origin = 'peer' AND NOT hidden"
    # In "yes", "no", "yes", the last word has to be the last that the peer reads.
    if journal.db.row(f"{in_thread} AND direction = 'out' AND position > ?", earlier["thread"], earlier["position"]):
        return None
    # After new mail in the thread, the same "yes" may well answer another question. A reply says which it answers.
    read_since = f"{in_thread} AND direction = 'in' AND read_at > ? LIMIT 1"
    if not earlier["reply_to"] and journal.db.row(read_since, earlier["thread"], earlier["stored_at"]):
        return None
    return str(earlier["id"])
