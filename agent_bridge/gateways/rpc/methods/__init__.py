"""The built-in methods. Their names and shapes are those that Overmind's users send, and what they do is the API's.

Each is a function of the `Gateway` and the call's `Params`, with a row in its module's `METHODS`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from agent_bridge.gateways.rpc.gateway import Gateway
from agent_bridge.gateways.rpc.params import Params
from agent_bridge.gateways.rpc.protocol import Method
from agent_bridge.system import clock

from . import agents, hub, messages, sessions, sms
from .views import View

_BuiltIn = Callable[[Gateway, Params], View]


def table(gateway: Gateway) -> dict[str, Method]:
    """Return a server's methods by name: the built-in ones, and those of its own agent."""
    built_in: dict[str, _BuiltIn] = {
        **hub.METHODS,
        **agents.METHODS,
        **messages.METHODS,
        **sessions.METHODS,
        **sms.METHODS,
        "health.ping": _ping,
    }
    methods: dict[str, Method] = {name: partial(_call, method, gateway) for name, method in built_in.items()}
    if gateway.own_agent:
        methods |= {name: partial(gateway.own_agent.call, name) for name in gateway.own_agent.method_names}
    return methods


def _call(method: _BuiltIn, gateway: Gateway, params: Any) -> View:
    return method(gateway, Params(params))


def _ping(gateway: Gateway, params: Params) -> View:
    return {"pong": True, "ts": clock.now_ms()}
