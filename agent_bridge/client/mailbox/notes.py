"""Notes from this peer's own user to its agent. They go into the journal, and never to the relay."""

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol import body, crypto, names
from agent_bridge.protocol.encoding import base32
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import Content
from agent_bridge.states import Direction, MessageState, Origin
from agent_bridge.system import clock


def write(peer_dir: PeerDir, text: str, thread: str | None, key: str) -> str:
    """Store a note, and return its id. The same words under the same `key` are one note, so it is safe to repeat."""
    if not text.strip():
        raise BridgeError("empty_note", "The note is empty.", "Write what your agent should know.")
    body.check(text)
    note_id = "msg_" + base32(crypto.digest("note", peer_dir.peer_id, key, text), 20)
    content = Content("user_note", text, clock.now_ms(), names.slug(thread, "thread") if thread else None)
    with peer_dir.journal.transaction():
        peer_dir.require_membership()
        peer_dir.journal.messages.add(
            note_id,
            content,
            origin=Origin.USER,
            direction=Direction.IN,
            sender=None,
            to=[peer_dir.peer_id],
            state=MessageState.DELIVERED,
            wakes=True,
        )
    return note_id
