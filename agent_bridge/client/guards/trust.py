"""Whether a peer's attachments may be opened. A stranger's first move should not be a file."""

from agent_bridge.client.storage.journal import Journal
from agent_bridge.client.storage.tables.peers import Exchanged

_ACQUAINTED = Exchanged.SENT_HELLO | Exchanged.GOT_HELLO | Exchanged.SENT_MORE | Exchanged.GOT_MORE


def is_acquainted(journal: Journal, peer: str) -> bool:
    """Tell whether hellos and one more message have gone each way."""
    return journal.peers.exchanged(peer) == _ACQUAINTED


def note_sent(journal: Journal, peer: str, kind: str) -> None:
    journal.peers.add_exchanged(peer, Exchanged.SENT_HELLO if kind == "hello" else Exchanged.SENT_MORE)


def note_received(journal: Journal, peer: str, kind: str) -> None:
    journal.peers.add_exchanged(peer, Exchanged.GOT_HELLO if kind == "hello" else Exchanged.GOT_MORE)
