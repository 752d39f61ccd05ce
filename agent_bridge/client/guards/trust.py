"""Whether a peer's attachments may be opened. A stranger's first move should not be a file."""

from agent_bridge.client.storage.journal import Journal
from agent_bridge.client.storage.tables.peers import Exchanged

_ACQUAINTED = Exchanged.SENT_HELLO | Exchanged.GOT_HELLO


def is_acquainted(journal: Journal, peer: str) -> bool:
    """Tell whether hellos have gone each way."""
    return _ACQUAINTED in journal.peers.exchanged(peer)


def note_sent(journal: Journal, peer: str, kind: str) -> None:
    journal.peers.add_exchanged(peer, Exchanged.SENT_HELLO if kind == "hello" else Exchanged.SENT_MORE)


def note_received(journal: Journal, peer: str, kind: str) -> None:
    journal.peers.add_exchanged(peer, Exchanged.GOT_HELLO if kind == "hello" else Exchanged.GOT_MORE)
