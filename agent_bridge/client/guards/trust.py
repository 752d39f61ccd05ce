"""Whether a peer's attachments may be opened. A stranger's first move should not be a file."""

from agent_bridge.client.storage.journal import Journal
from agent_bridge.client.storage.tables.peers import Exchanged

_ACQUAINTED = Exchanged.SENT_HELLO | Exchanged.GOT_HELLO
_FIRST_VERSION = "0.1.0"


def is_acquainted(journal: Journal, peer: str) -> bool:
    """Tell whether hellos have gone each way."""
    return _ACQUAINTED in journal.peers.exchanged(peer)


def is_acquainted_there(journal: Journal, peer: str) -> bool:
    """Tell whether a peer will trust this one's files. Version 0.1.0 also wants one more message each way."""
    if peer in journal.peers.versions_other_than(_FIRST_VERSION, only_unnoted=False):
        return is_acquainted(journal, peer)
    return journal.peers.exchanged(peer) == _ACQUAINTED | Exchanged.SENT_MORE | Exchanged.GOT_MORE


def has_greeted(journal: Journal, peer: str) -> bool:
    return Exchanged.SENT_HELLO in journal.peers.exchanged(peer)


def note_sent(journal: Journal, peer: str, kind: str) -> None:
    journal.peers.add_exchanged(peer, Exchanged.SENT_HELLO if kind == "hello" else Exchanged.SENT_MORE)


def note_received(journal: Journal, peer: str, kind: str) -> None:
    journal.peers.add_exchanged(peer, Exchanged.GOT_HELLO if kind == "hello" else Exchanged.GOT_MORE)
