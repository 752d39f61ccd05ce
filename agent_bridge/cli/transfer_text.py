"""Large transfers in words, and their progress on a terminal."""

import dataclasses
from contextlib import AbstractContextManager

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.presentation import wording
from agent_bridge.protocol import names
from agent_bridge.records import Transfer

from .output import Output


def transfer_line(transfer: Transfer) -> str:
    size = wording.size(transfer.size)
    if transfer.message_id is None and transfer.done >= transfer.size:
        return f"{transfer.direction}ing {size}, not yet confirmed by the relay"
    progress = f"{transfer.direction}ing {wording.size(transfer.done)} of {size}"
    if transfer.message_id is None:
        return progress
    words = {"on_request": f"{size}, not downloaded", "relayed": f"{size} on the relay, not known to be fetched"}
    problem = f". Held up: {wording.escape(transfer.problem)}" if transfer.problem else ""
    name = wording.quote(wording.cut(transfer.name or "", 40))
    return f"file {name} of {names.short(transfer.message_id)}: {words.get(transfer.phase, progress)}{problem}"


def showing_transfers(output: Output, peer: LocalPeer, meanwhile: str = "") -> AbstractContextManager[None]:
    """On a terminal, show the peer's slow transfers for the length of a block, or while there is none, `meanwhile`."""

    def progress() -> str:
        moving = [
            transfer_line(dataclasses.replace(one, message_id=None))
            for one in peer.transfers()
            if one.phase == "moving"
        ]
        return ", ".join(moving[:2]) or meanwhile

    return output.following(progress)
