"""Finding out which address a bare name stands for."""

from contextlib import closing

from agent_bridge.client.sync.transport import SYNC_SECONDS, Connector
from agent_bridge.protocol.address import Address, candidate_addresses
from agent_bridge.protocol.errors import Unreachable

_FIX = "Check the name, and that the relay is running. If it has another port, give the whole URL."


def resolve(connect: Connector, typed: str) -> Address:
    """Return the address that a user typed. If that could be two, it is the first at which a relay answers."""
    candidates = candidate_addresses(typed)
    if len(candidates) == 1:
        return candidates[0]
    failures = []
    for address in candidates:
        try:
            with closing(connect(address, lambda: _FIX)) as transport:
                transport.check_health(SYNC_SECONDS)
        except Unreachable as failure:
            failures.append(failure)
        else:
            return address
    raise Unreachable(failures[0].code, " ".join(failure.message for failure in failures), _FIX)
