"""`Agent`: a persistent agent that runs inside your own program, with your functions as its methods."""

import asyncio
import inspect
import json
import logging
import os
import signal
import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from agent_bridge.agents import daemon
from agent_bridge.agents.fleet import Agents
from agent_bridge.agents.profile import Profile
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError

log = logging.getLogger("agent_bridge.agent")

Function = TypeVar("Function", bound=Callable[..., Any])

_RESERVED = ("agent.", "message.", "session.", "webhook.", "health.", "rpc.")


class Agent:
    """`folder` and `peer` are as for `Agents`, and `settings` are keys of its profile, which it makes if need be."""

    def __init__(
        self, name: str, *, folder: str | os.PathLike[str] | None = None, peer: str | None = None, **settings: Any
    ) -> None:
        self._profile, self._agents, self._settings = Profile(name), Agents(folder, peer=peer), settings
        self._methods: dict[str, Callable[[Any], Any]] = {}

    def method(self, name: str) -> Callable[[Function], Function]:
        """A decorator. Params by name become keyword arguments, and a list positional ones. Calls may overlap."""
        if not name or name.startswith(_RESERVED) or name in self._methods:
            raise BridgeError("bad_method", f"The method name {name!r} is empty, reserved or taken.", "Pick another.")

        def register(function: Function) -> Function:
            self._methods[name] = partial(_call, function)
            return function

        return register

    def serve(self, *, port: int | None = None, code: str | None = None) -> None:
        """Join the bridge and answer, until SIGTERM, `POST /shutdown` or the bridge's end."""
        from .rpc.serving import endpoint

        profile = self._profile
        if not profile.file.exists():
            names.role(profile.name)
            self._agents.configure(profile, {"runner": "none"} | self._settings, None)
        elif self._settings:
            # Starting the program again is not a choice of whoever has taken a role since.
            self._agents.configure(profile, self._settings, None, chooses_again=False)
        with closing(self._agents.owner_online()) as courier:
            home = self._agents.admit(profile, courier, code)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, _leave)
        daemon.serve(profile, home, None if port is None else partial(endpoint, port), self._methods)


def _leave(*_: object) -> None:
    raise SystemExit


def _call(function: Callable[..., Any], params: Any) -> Any:
    try:
        signature = inspect.signature(function)
        bound = signature.bind(*params) if isinstance(params, list) else signature.bind(**params or {})
    except TypeError as error:
        raise BridgeError(
            "bad_params", f"The params do not fit: {error}.", f"It takes {', '.join(signature.parameters) or 'none'}."
        ) from None
    try:
        result = function(*bound.args, **bound.kwargs)
        result = asyncio.run(result) if inspect.iscoroutine(result) else result
        json.dumps(result, allow_nan=False)
    except BridgeError:
        raise
    except BaseException as error:
        # Its message may hold anything, so that stays in this program's log.
        log.exception("a method failed")
        raise BridgeError("method_failed", f"The method raised {type(error).__name__}.") from error
    return result
