"""Notes from this peer's own user to its agent. They go into the journal, and never to the relay."""

from agent_bridge.protocol import body, crypto, names
from agent_bridge.protocol.encoding import base32
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock

from .folder import Home


def write(home: Home, text: str, thread: str | None, key: str) -> str:
    """Returns its id. The same words under the same `key` are one note, so a writer may safely try again."""
    if not text.strip():
        raise BridgeError("empty_note", "The note is empty.", "Write what your agent should know.")
    body.check(text)
    note_id = "msg_" + base32(crypto.digest("note", home.peer_id, key, text), 20)
    content = Content("user_note", text, clock.now_ms(), names.slug(thread, "thread") if thread else None)
    with home.journal.db.transaction():
        home.require_membership()
        home.journal.add_message(
            note_id,
            content,
            origin="user",
            direction="in",
            sender=None,
            to=[home.peer_id],
            state="delivered",
            wakes=True,
        )
    return note_id
