"""`Agent`: a persistent agent that runs inside your own program, with your functions as its methods."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from agent_bridge.api.agent_process import EmbeddedAgent, Endpoint
from agent_bridge.api.bridge import Bridge
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import threaded
from agent_bridge.system.context import PROCESS

from . import agent_methods

if TYPE_CHECKING:
    from agent_bridge.api.async_api import AsyncBridge

Function = TypeVar("Function", bound=Callable[..., Any])

# The names of the built-in JSON-RPC methods start with these.
_RESERVED_PREFIXES = ("agent.", "message.", "session.", "webhook.", "health.", "rpc.")


class Agent:
    """A persistent agent inside your own program. Register its methods with `method`, then call `serve`.

    `folder` and `peer` are as for `Agents`. `settings` are keys of its profile, which `serve` makes if need be.
    Calls of its methods may overlap: each plain one has a thread, and the `async` ones share one event loop.
    """

    def __init__(
        self, name: str, *, folder: str | os.PathLike[str] | None = None, peer: str | None = None, **settings: Any
    ) -> None:
        self._embedded = EmbeddedAgent(PROCESS, name, folder, peer, settings)
        self._methods: dict[str, Callable[[Any], Any]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None

    @property
    def bridge(self) -> Bridge:
        """A handle that acts as this agent, which joins if it has not yet.

        What a method asks through it is one more hop, on behalf of the method's caller, and ends with its run.
        """
        return self._embedded.bridge()

    @property
    def async_bridge(self) -> "AsyncBridge":
        """The same as `bridge`, for `async` methods and other tasks."""
        from agent_bridge.api.async_api import AsyncBridge  # It loads the task board, which most agents never use.

        return AsyncBridge(self._embedded.bridge)

    def method(self, name: str) -> Callable[[Function], Function]:
        """Return a decorator that registers a function, which may be `async`, as the method with this name.

        Params that are given by name become keyword arguments, and a list becomes positional ones.
        """
        if not name or name.startswith(_RESERVED_PREFIXES) or name in self._methods:
            raise BridgeError("bad_method", f"The method name {name!r} is empty, reserved or taken.", "Pick another.")

        def register(function: Function) -> Function:
            self._methods[name] = partial(self._call, function)
            return function

        return register

    def serve(self, *, port: int | None = None, code: str | None = None) -> None:
        """Join the bridge and answer, until SIGTERM, `POST /shutdown` or the bridge's end.

        With a `port`, it also serves JSON-RPC there. It needs a `code` to join, except in the host's folder.
        """
        # Python lets only the main thread set a signal handler.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, _exit)
        with agent_methods.loop_in_thread() as loop:
            self._serve(loop, port, code)

    async def serve_async(self, *, port: int | None = None, code: str | None = None) -> None:
        """Like `serve`, but the `async` methods run on this loop, and cancelling it stops the agent, not SIGTERM."""
        serve = partial(self._serve, asyncio.get_running_loop(), port, code)
        await threaded.in_thread(serve, wake=self._embedded.notice_cancellation)

    def _serve(self, loop: asyncio.AbstractEventLoop, port: int | None, code: str | None) -> None:
        peer_dir = self._embedded.join(code)
        port = self._embedded.port(port)
        endpoint: Endpoint | None = None
        if port is not None:
            from .rpc import serving  # The HTTP server is slow to load, and most agents have no port.

            endpoint = partial(serving.agent_endpoint, port)
        self._loop = loop
        self._embedded.serve(peer_dir, self._methods, endpoint)

    def _call(self, function: Callable[..., Any], params: Any) -> Any:
        assert self._loop is not None, "only an agent that is serving is called"
        return agent_methods.call(function, self._loop, params)


def _exit(*_: object) -> NoReturn:
    raise SystemExit
