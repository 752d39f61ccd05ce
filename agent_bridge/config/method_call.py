"""What a Python agent's method passes on in the requests that it makes, as a runner's environment does."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class MethodCall(NamedTuple):
    """The call of one of its methods that an agent is answering."""

    agent: str
    """The agent's peer id."""
    hops: int
    """How many requests lead to one that the method makes."""
    on_behalf: str
    """A token for the method's caller."""
    read_only: bool
    callers: Sequence[str] = ()
    """The ids of the peers that are waiting for the method."""
    deadline: int | None = None
    """When its run is ended, in milliseconds."""


_current = ContextVar[MethodCall | None]("method call", default=None)


@contextmanager
def answering(call: MethodCall) -> Iterator[None]:
    """Mark the block, and the asyncio tasks that it starts, as the work of one call."""
    token = _current.set(call)
    try:
        yield
    finally:
        _current.reset(token)


def of(peer_id: str) -> MethodCall | None:
    """Return the call that the running code is answering as this peer, if there is one."""
    call = _current.get()
    return call if call and call.agent == peer_id else None


def hops(peer_id: str) -> int:
    """Return the hop count of what this peer sends from inside a method, or 0 outside one."""
    call = of(peer_id)
    return call.hops if call else 0
