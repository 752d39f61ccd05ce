"""Crossing between blocking code and an event loop, in both directions, with cancellation."""

import _thread
import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent import futures
from typing import Any, TypeVar

from agent_bridge.protocol.errors import BridgeError

from . import cancellation

T = TypeVar("T")

# A cancelled call gets this long to take its request back. After that, it goes on doing so unawaited.
_WIND_DOWN_SECONDS = 15
_CHECK_SECONDS = 0.1


async def in_thread(
    function: Callable[[], T], undo: Callable[[T], object] | None = None, wake: Callable[[], None] | None = None
) -> T:
    """Await a blocking function. Cancelling this ends the function's waits, and returns once it has wound down.

    `undo` is given a result that came too late for the caller to have it. `wake` is for a function that sleeps
    between its checks, and must not block.
    """
    loop = asyncio.get_running_loop()
    cancelled = threading.Event()

    def check() -> None:
        if cancelled.is_set() or loop.is_closed():
            raise BridgeError("cancelled", "The call was cancelled.")

    def call() -> T:
        with cancellation.checked_by(check):
            return function()

    def wind_down() -> None:
        if outcome.exception() is None and undo:
            undo(outcome.result())

    outcome = _start(call)
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        cancelled.set()
        if wake:
            wake()
        await asyncio.wait([asyncio.wrap_future(_start(wind_down))], timeout=_WIND_DOWN_SECONDS)
        raise


def on_loop(loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, T]) -> T:
    """Block until another thread's loop has run a coroutine. It is cancelled if this thread's call is."""
    outcome = asyncio.run_coroutine_threadsafe(coroutine, loop)
    try:
        while not outcome.done():
            cancellation.check()
            futures.wait([outcome], _CHECK_SECONDS)
        return outcome.result()
    finally:
        outcome.cancel()


def _start(function: Callable[[], T]) -> futures.Future[T]:
    """Call a function in a new thread. In a pool, calls that wait for hours would hold up all the others."""
    outcome = futures.Future[T]()
    # A running future cannot be cancelled, so the thread can always set its result.
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    # `Thread.start` waits until the thread runs, which for hundreds of calls at once holds the loop up for a second.
    _thread.start_new_thread(contextvars.copy_context().run, (run,))
    return outcome
