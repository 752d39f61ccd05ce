"""Giving up a blocking call from another thread, without every function on the way taking an argument for it.

The thread that makes the call enters `checked_by`. Every loop that waits for a peer calls `check`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_check = ContextVar[Callable[[], None] | None]("cancellation check", default=None)


@contextmanager
def checked_by(function: Callable[[], None]) -> Iterator[None]:
    """Have the waits in this block call a function often, which raises to end them. It replaces any outer one."""
    token = _check.set(function)
    try:
        yield
    finally:
        _check.reset(token)


def check() -> None:
    """Raise if the call that this thread is making is no longer wanted."""
    if function := _check.get():
        function()
