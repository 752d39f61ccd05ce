"""Verifying and decrypting the envelopes of one update. Nothing here touches the journal."""

from collections.abc import Sequence
from typing import NamedTuple

from agent_bridge.protocol import crypto, envelope, message
from agent_bridge.protocol.envelope import Header
from agent_bridge.protocol.errors import forged
from agent_bridge.protocol.keys import Identity
from agent_bridge.protocol.message import Content
from agent_bridge.protocol.roster import Roster
from agent_bridge.protocol.wire import Item

# With this many signatures to check, a faster library repays the time that it takes to load.
_WORTH_SODIUM = 200


class Unsealed(NamedTuple):
    header: Header
    content: Content


def unseal_all(items: Sequence[Item], roster: Roster, identity: Identity) -> list[Unsealed | Exception]:
    """Return what each envelope holds, or why it does not open."""
    verifier: crypto.Verifier = crypto.verify
    if len(items) >= _WORTH_SODIUM:
        from agent_bridge.protocol import sodium

        verifier = sodium.verify
    return [_unseal(item, roster, identity, verifier) for item in items]


def _unseal(item: Item, roster: Roster, identity: Identity, verifier: crypto.Verifier) -> Unsealed | Exception:
    sealed = item.envelope or b""
    try:
        header = envelope.verify(sealed, roster, verifier)
        if header.id != item.id:
            raise forged("an envelope under another's id")
        return Unsealed(header, message.decode(envelope.unseal(sealed, header, item.wrap, identity)))
    except Exception as fault:
        return fault
