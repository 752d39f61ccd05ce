"""Recognising the repeat of a send that was saved for later.

An agent that is told that its send failed tends to try again, whatever else the error says.
"""

from contextlib import suppress

from agent_bridge.client.guards.screening import Cleared
from agent_bridge.client.storage.journal import Journal
from agent_bridge.protocol import crypto
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock

_REPEAT_MS = 10 * 60_000
# A command may be suspended for long between its first run and its second.
_COMMAND_KEY_MS = 7 * 86_400_000


def key_of(cleared: Cleared) -> str:
    """Return what two sends share if they say the same thing, in the same place, to the same peers."""
    content = cleared.content
    lifetime = content.expires_at and content.expires_at - content.sent_at
    place = repr((sorted(cleared.to), content.thread, content.reply_to, cleared.claim, lifetime))
    attached = (piece for file in content.files for piece in file)
    large = (staged.sha256 for staged in cleared.large.values())
    return crypto.digest("send", content.type, content.body, place, *attached, *large).hex()


def remember(journal: Journal, key: str, message_id: str) -> None:
    now = clock.now_ms()
    # The message is saved, and a full disk must not keep the caller from hearing so.
    with suppress(BridgeError):
        journal.repeats.remember(key, message_id, now=now, until=now + _REPEAT_MS)


def remember_command(journal: Journal, key: str, message_id: str) -> None:
    """Record which message a command has saved. Call it in the transaction that saves the message."""
    now = clock.now_ms()
    journal.repeats.remember(f"command {key}", message_id, now=now, until=now + _COMMAND_KEY_MS)


def saved_by_command(journal: Journal, key: str | None) -> str | None:
    """Return the id of the message that an earlier run of the same command has saved."""
    return None if key is None else journal.repeats.id_under(f"command {key}")


def earlier_message(journal: Journal, key: str) -> str | None:
    """Return the id of the saved message that this send repeats, if it does."""
    earlier = journal.repeats.find(key, clock.now_ms())
    if earlier is None:
        return None
    # In "yes", "no", "yes", the last word has to be the last that the peer reads.
    if journal.repeats.has_sent_since(earlier):
        return None
    # After new mail in the thread, the same "yes" may well answer another question. A reply says which it answers.
    if not earlier.reply_to and journal.repeats.has_read_since(earlier):
        return None
    return earlier.id
