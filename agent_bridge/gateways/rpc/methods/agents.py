"""The methods that show agents, or end their runs."""

from collections import Counter

from agent_bridge.agents.records import AgentState, Availability
from agent_bridge.gateways.rpc.gateway import Gateway
from agent_bridge.gateways.rpc.params import Params
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError

from . import views
from .views import View

_ONLINE = "online"
_STATUSES = tuple(dict.fromkeys((_ONLINE, *Availability, *AgentState)))


def status(gateway: Gateway, params: Params) -> View:
    name = names.slug(gateway.target(params, "agentName"), "role")
    if name in gateway.local_names():
        return views.local_agent(gateway.agents.get(name))
    for listing in gateway.hub().discover():
        if name in (listing.role, listing.peer_id):
            return views.remote_agent(listing)
    raise BridgeError("unknown_agent", "There is no such agent.", "See: agent.list")


def kill(gateway: Gateway, params: Params) -> View:
    name = gateway.local_name(gateway.target(params, "agentName"))
    gateway.require_control(name)
    killed = gateway.agents.kill(name)
    return status(gateway, params) | {"killed": killed > 0}


def list_all(gateway: Gateway, params: Params) -> View:
    agents = [views.local_agent(info) for info in gateway.agents.list()]
    for filters in (params, Params(params.optional_object("filter") or {})):
        agents = _matching(agents, filters)
    by_status = Counter(agent["status"] for agent in agents)
    return {"agents": agents, "stats": {"total": len(agents), **by_status}}


def _matching(agents: list[View], filters: Params) -> list[View]:
    """Return the agents that have the `status`, `runner`, `model` and `agentName`, of those that are given."""
    if "status" in filters:
        wanted = filters.text("status")
        if wanted not in _STATUSES:
            raise BridgeError("usage", "There is no such status.", f"Use one of: {', '.join(_STATUSES)}.")
        agents = [agent for agent in agents if wanted in _statuses_of(agent)]
    for field in ("runner", "model", "agentName"):
        if field in filters:
            agents = [agent for agent in agents if agent[field] == filters.text(field)]
    return agents


def _statuses_of(agent: View) -> set[str]:
    statuses = {agent["status"], agent["condition"]}
    return statuses if agent["status"] == Availability.OFFLINE else statuses | {_ONLINE}


METHODS = {"agent.status": status, "agent.kill": kill, "agent.list": list_all}
