"""What the front ends need of the hub beyond `Bridge.hub`: its type, its defaults and its errors."""

from agent_bridge.agents.hub.errors import Unanswered, failure
from agent_bridge.agents.hub.hub import DEFAULT_TIMEOUT, DISCOVER_TIMEOUT, QUERY_TIMEOUT, Hub

__all__ = ["DEFAULT_TIMEOUT", "DISCOVER_TIMEOUT", "QUERY_TIMEOUT", "Hub", "Unanswered", "failure"]
