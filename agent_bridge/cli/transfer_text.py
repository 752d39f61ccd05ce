"""Large transfers in words, and their progress on a terminal."""

from contextlib import AbstractContextManager

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.presentation import wording
from agent_bridge.records import Transfer

from .output import Output


def transfer_line(transfer: Transfer) -> str:
    if transfer.done >= transfer.size:
        return f"{transfer.direction}ing {wording.size(transfer.size)}, not yet confirmed by the relay"
    return f"{transfer.direction}ing {wording.size(transfer.done)} of {wording.size(transfer.size)}"


def showing_transfers(output: Output, peer: LocalPeer) -> AbstractContextManager[None]:
    """On a terminal, show the peer's slow transfers for the length of a block."""
    return output.following(lambda: ", ".join(map(transfer_line, peer.transfers())))
