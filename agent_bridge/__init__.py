"""An end-to-end encrypted mailbox, with a doorbell, for coding agents on different machines.

The names in `__all__` are the public API. Everything in the subpackages may change.
"""

from .protocol.version import __version__

# Every thin command loads this module, and importing `typing` for this flag would add half to its time.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from .agents.hub.hub import Hub
    from .agents.manager import Agents
    from .agents.records import AgentInfo, Answer, Listing, Memory, MemorySearch, Merged, Piped, Run, Session
    from .api.async_api import AsyncAgents, AsyncBridge, AsyncHub, AsyncListener, AsyncTasks
    from .api.bridge import Bridge
    from .client.mailbox.listener import Listener
    from .gateways.agent import Agent
    from .protocol.errors import BridgeError, Ended, ListenerRunning, SavedForLater, TimedOut, Unreachable
    from .records import (
        AgentCondition,
        Attachment,
        Author,
        Departure,
        Invitation,
        Message,
        OpenCode,
        OpenRequest,
        Peer,
        Recipient,
        Sent,
        Setup,
        Status,
    )
    from .tasks.board import Tasks
    from .tasks.records import Finding, Health, PeerHealth, Task, TaskEvent

__all__ = [
    "Agent",
    "AgentCondition",
    "AgentInfo",
    "Agents",
    "Answer",
    "AsyncAgents",
    "AsyncBridge",
    "AsyncHub",
    "AsyncListener",
    "AsyncTasks",
    "Attachment",
    "Author",
    "Bridge",
    "BridgeError",
    "Departure",
    "Ended",
    "Finding",
    "Health",
    "Hub",
    "Invitation",
    "Listener",
    "ListenerRunning",
    "Listing",
    "Memory",
    "MemorySearch",
    "Merged",
    "Message",
    "OpenCode",
    "OpenRequest",
    "Peer",
    "PeerHealth",
    "Piped",
    "Recipient",
    "Run",
    "SavedForLater",
    "Sent",
    "Session",
    "Setup",
    "Status",
    "Task",
    "TaskEvent",
    "Tasks",
    "TimedOut",
    "Unreachable",
    "__version__",
]

_MODULES = {"Bridge": ".api.bridge", "Listener": ".client.mailbox.listener", "Tasks": ".tasks.board"}
_MODULES |= dict.fromkeys(("Finding", "Health", "PeerHealth", "Task", "TaskEvent"), ".tasks.records")
_MODULES |= dict.fromkeys(("AsyncAgents", "AsyncBridge", "AsyncHub", "AsyncListener", "AsyncTasks"), ".api.async_api")
_MODULES |= dict.fromkeys(
    ("BridgeError", "Ended", "ListenerRunning", "SavedForLater", "TimedOut", "Unreachable"), ".protocol.errors"
)
_MODULES |= {"Agent": ".gateways.agent", "Agents": ".agents.manager", "Hub": ".agents.hub.hub"}
_MODULES |= dict.fromkeys(
    ("AgentInfo", "Answer", "Listing", "Memory", "MemorySearch", "Merged", "Piped", "Run", "Session"), ".agents.records"
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """On first use, so that the relay and `--help` do not load the client."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(_MODULES.get(name, ".records"), __name__), name)
