"""What a tool is, and what it is given for one call."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import Any, NamedTuple

from agent_bridge.agents.fleet import Agents
from agent_bridge.agents.hub import Hub
from agent_bridge.api import Bridge, courier_of
from agent_bridge.client.caller import Caller
from agent_bridge.client.folder import Home
from agent_bridge.protocol.errors import BridgeError

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
FLAG: Schema = {"type": "boolean"}
TEXTS: Schema = {"type": "array", "items": TEXT}
COUNT: Schema = {"type": "integer", "minimum": 1}
SECONDS: Schema = {"type": "number", "minimum": 0, "description": "seconds"}
# Many clients give up on a call after a minute.
PATIENCE = 50


def about(schema: Schema, description: str) -> Schema:
    return schema | {"description": description}


def one_of(choices: str) -> Schema:
    return {"type": "string", "enum": choices.split()}


class Call:
    def __init__(self, arguments: dict[str, Any], peer: str | None, caller: Caller) -> None:
        self._caller = caller
        self.arguments, self._peer = arguments, peer
        self.cancelled, self.cleanup = threading.Event(), ExitStack()
        self.on_delivery: Callable[[], None] | None = None
        """For what must be recorded only once the client has the result."""
        self.on_recall: Callable[[], None] | None = None
        """Undoes that, if the client's cancellation crossed the result."""

    def __getitem__(self, name: str) -> Any:
        if name not in self.arguments:
            raise BridgeError("usage", f"This needs `{name}`.")
        return self.arguments[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.arguments.get(name, default)

    def given(self, *names: str) -> dict[str, Any]:
        return {name: self.arguments[name] for name in names if name in self.arguments}

    def check(self) -> None:
        if self.cancelled.is_set():
            raise BridgeError("cancelled", "The call was cancelled.")

    @cached_property
    def bridge(self) -> Bridge:
        """Anew for each call, since the server may have been started before the bridge."""
        bridge = self.cleanup.enter_context(Bridge.open(peer=self._peer))
        courier_of(bridge).home.caller = self._caller
        return bridge

    @property
    def home(self) -> Home:
        return courier_of(self.bridge).home

    @property
    def hub(self) -> Hub:
        return Hub(courier_of(self.bridge), check=self.check)

    @property
    def agents(self) -> Agents:
        return Agents(peer=self._peer)


class Tool(NamedTuple):
    name: str
    description: str
    properties: dict[str, Schema]
    required: str
    run: Callable[[Call], object]
    """Returns text, or else what is shown as JSON."""

    @property
    def schema(self) -> Schema:
        return {"type": "object", "properties": self.properties} | (
            {"required": self.required.split()} if self.required else {}
        )


def brief(record: object, names: str) -> dict[str, Any]:
    """Those of its fields that hold something."""
    return {name: value for name in names.split() if (value := getattr(record, name)) not in (None, "", ())}
