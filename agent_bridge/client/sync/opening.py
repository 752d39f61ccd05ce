"""Verifying and decrypting the envelopes of one update. Nothing here touches the journal."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from agent_bridge.protocol import envelope, message
from agent_bridge.protocol.envelope import Header
from agent_bridge.protocol.errors import forged
from agent_bridge.protocol.keys import Identity
from agent_bridge.protocol.message import Content
from agent_bridge.protocol.roster import Roster
from agent_bridge.protocol.wire import Item

# Other threads can run while a signature is checked. That is under half of the work, so one helper suffices.
_WORTH_A_HELPER = 32


class Unsealed(NamedTuple):
    header: Header
    content: Content


def unseal_all(items: Sequence[Item], roster: Roster, identity: Identity) -> list[Unsealed | Exception]:
    """Return what each envelope holds, or why it does not open."""
    unseal = partial(_unseal_each, roster=roster, identity=identity)
    if len(items) < _WORTH_A_HELPER:
        return unseal(items)
    from concurrent.futures import ThreadPoolExecutor  # Most commands never meet a backlog.

    middle = len(items) // 2
    with ThreadPoolExecutor(1) as helper:
        second_half = helper.submit(unseal, items[middle:])
        return unseal(items[:middle]) + second_half.result()


def _unseal_each(items: Sequence[Item], roster: Roster, identity: Identity) -> list[Unsealed | Exception]:
    return [_unseal(item, roster, identity) for item in items]


def _unseal(item: Item, roster: Roster, identity: Identity) -> Unsealed | Exception:
    sealed = item.envelope or b""
    try:
        header = envelope.verify(sealed, roster)
        if header.id != item.id:
            raise forged("an envelope under another's id")
        return Unsealed(header, message.decode(envelope.unseal(sealed, header, item.wrap, identity)))
    except Exception as fault:
        return fault
