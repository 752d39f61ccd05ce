"""What an MCP tool is given for one call."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from agent_bridge.api.agents import LocalAgents
from agent_bridge.api.hub import Hub
from agent_bridge.api.shared_project import SharedPeer, SharedProject
from agent_bridge.protocol.errors import BridgeError


class Call:
    """One call of a tool.

    It owns the arguments, and what is opened for the call, which `cleanup` closes. The thread that runs the tool uses
    it. The server's other threads only set `cancelled`, and call `on_recall` once that thread has ended.
    """

    def __init__(self, arguments: dict[str, Any], project: SharedProject) -> None:
        self._project = project
        self.arguments = arguments
        self.cancelled = threading.Event()
        self.cleanup = ExitStack()
        self.on_delivery: Callable[[], None] | None = None
        """A tool sets this to record something only once the client has the result."""
        self.on_recall: Callable[[], None] | None = None
        """A tool sets this to undo `on_delivery`, in case the client's cancellation crosses the result."""

    def __contains__(self, name: str) -> bool:
        return name in self.arguments

    def __getitem__(self, name: str) -> Any:
        """Return an argument that this call needs, even if the tool's other actions do not."""
        if name not in self.arguments:
            raise BridgeError("usage", f"This needs `{name}`.")
        return self.arguments[name]

    def get(self, name: str, default: Any = None) -> Any:
        """Return an optional argument."""
        return self.arguments.get(name, default)

    def given(self, *names: str) -> dict[str, Any]:
        """Return those of these arguments that the client gave, to pass on as keywords."""
        return {name: self.arguments[name] for name in names if name in self.arguments}

    def check(self) -> None:
        """Raise if the client has cancelled the call."""
        if self.cancelled.is_set():
            raise BridgeError("cancelled", "The call was cancelled.")

    @cached_property
    def peer(self) -> SharedPeer:
        """The peer that the call acts as. Other calls use it too."""
        return self._project.open()

    @cached_property
    def hub(self) -> Hub:
        """A hub whose requests are taken back if the client cancels the call."""
        return self.peer.hub_for(self.check)

    @cached_property
    def agents(self) -> LocalAgents:
        return self._project.agents()
