"""Calling the user's functions as an `Agent`'s methods."""

import asyncio
import inspect
import json
import logging
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import threaded

log = logging.getLogger("agent_bridge.agent")

_CLOSE_SECONDS = 3


@contextmanager
def loop_in_thread() -> Iterator[asyncio.AbstractEventLoop]:
    """Run an event loop in another thread for the length of the block. Its tasks are then cancelled."""
    loop = asyncio.new_event_loop()
    ended = asyncio.Event()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(ended.wait())

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(ended.set)
        thread.join(_CLOSE_SECONDS)


def call(function: Callable[..., Any], loop: asyncio.AbstractEventLoop, params: Any) -> Any:
    """Call a function with a request's params, and return a result that can be sent as JSON.

    All `async` ones run on the one loop, so that they can share a client or a lock.
    """
    arguments = _bind(function, params)
    with _failures_reported():
        result = function(*arguments.args, **arguments.kwargs)
        if inspect.isawaitable(result):
            result = threaded.on_loop(loop, _awaited(result))
        _require_json(result)
    return result


def _require_json(result: object) -> None:
    try:
        json.dumps(result, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        log.error("a method's result is not JSON: %s", error)
        fix = "It has to return dicts, lists, text, finite numbers, booleans or None."
        raise BridgeError("method_failed", "The method ran, but its result is not JSON.", fix) from error


async def _awaited(pending: Awaitable[Any]) -> Any:
    try:
        return await pending
    except SystemExit as error:
        # Out of a task, this would end the loop, and with it every later call.
        raise _failure(error) from error


@contextmanager
def _failures_reported() -> Iterator[None]:
    try:
        yield
    except BridgeError:
        raise
    except BaseException as error:
        raise _failure(error) from error


def _failure(error: BaseException) -> BridgeError:
    # The exception's message may hold anything, so it stays in this program's log.
    log.error("a method failed", exc_info=error)
    if isinstance(error, TypeError) and str(error).startswith(BridgeError.__init__.__qualname__):
        fix = "It takes a code, a message and perhaps a fix."
        return BridgeError("method_failed", "The method gave BridgeError the wrong arguments.", fix)
    return BridgeError("method_failed", f"The method raised {type(error).__name__}.")


def _bind(function: Callable[..., Any], params: Any) -> inspect.BoundArguments:
    signature = inspect.signature(function)
    try:
        if isinstance(params, list):
            return signature.bind(*params)
        return signature.bind(**(params or {}))
    except TypeError as error:
        fix = f"It takes {', '.join(signature.parameters) or 'none'}."
        raise BridgeError("bad_params", f"The params do not fit: {error}.", fix) from None
