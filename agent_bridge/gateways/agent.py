"""`Agent`: a persistent agent that runs inside your own program, with your functions as its methods."""

import asyncio
import inspect
import json
import logging
import os
import signal
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, TypeVar

from agent_bridge.api.agent_process import EmbeddedAgent
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import PROCESS

log = logging.getLogger("agent_bridge.agent")

Function = TypeVar("Function", bound=Callable[..., Any])

# The names of the built-in JSON-RPC methods start with these.
_RESERVED_PREFIXES = ("agent.", "message.", "session.", "webhook.", "health.", "rpc.")


class Agent:
    """A persistent agent inside your own program. Register its methods with `method`, then call `serve`.

    `folder` and `peer` are as for `Agents`. `settings` are keys of its profile, which `serve` makes if need be.
    Use it from one thread. Its methods are called from other threads, and their calls may overlap.
    """

    def __init__(
        self, name: str, *, folder: str | os.PathLike[str] | None = None, peer: str | None = None, **settings: Any
    ) -> None:
        self._embedded = EmbeddedAgent(PROCESS, name, folder, peer)
        self._settings = settings
        self._methods: dict[str, Callable[[Any], Any]] = {}

    def method(self, name: str) -> Callable[[Function], Function]:
        """Return a decorator that registers a function, which may be `async`, as the method with this name.

        Params that are given by name become keyword arguments, and a list becomes positional ones.
        """
        if not name or name.startswith(_RESERVED_PREFIXES) or name in self._methods:
            raise BridgeError("bad_method", f"The method name {name!r} is empty, reserved or taken.", "Pick another.")

        def register(function: Function) -> Function:
            self._methods[name] = partial(_call, function)
            return function

        return register

    def serve(self, *, port: int | None = None, code: str | None = None) -> None:
        """Join the bridge and answer, until SIGTERM, `POST /shutdown` or the bridge's end.

        With a `port`, it also serves JSON-RPC there. It needs a `code` to join, except in the host's folder.
        """
        endpoint = None
        if port is not None:
            from .rpc import serving  # The HTTP server is slow to load, and most agents have no port.

            endpoint = partial(serving.agent_endpoint, port)
        self._embedded.join(self._settings, code)
        # Python lets only the main thread set a signal handler.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, _exit)
        self._embedded.serve(self._methods, endpoint)


def _exit(*_: object) -> NoReturn:
    raise SystemExit


def _call(function: Callable[..., Any], params: Any) -> Any:
    """Call one of the user's functions with a request's params, and return a result that can be sent as JSON."""
    arguments = _bind(function, params)
    try:
        result = function(*arguments.args, **arguments.kwargs)
        if inspect.iscoroutine(result):
            result = asyncio.run(result)
        json.dumps(result, allow_nan=False)
    except BridgeError:
        raise
    except BaseException as error:
        # The exception's message may hold anything, so it stays in this program's log.
        log.exception("a method failed")
        raise BridgeError("method_failed", f"The method raised {type(error).__name__}.") from error
    return result


def _bind(function: Callable[..., Any], params: Any) -> inspect.BoundArguments:
    signature = inspect.signature(function)
    try:
        if isinstance(params, list):
            return signature.bind(*params)
        return signature.bind(**(params or {}))
    except TypeError as error:
        fix = f"It takes {', '.join(signature.parameters) or 'none'}."
        raise BridgeError("bad_params", f"The params do not fit: {error}.", fix) from None
