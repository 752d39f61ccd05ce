"""The methods that show agents, or end their runs."""

from collections import Counter

from agent_bridge.gateways.rpc.gateway import Gateway
from agent_bridge.gateways.rpc.params import Params
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError

from . import views
from .views import View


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
    killed = gateway.agents.kill(name)
    return status(gateway, params) | {"killed": killed > 0}


def list_all(gateway: Gateway, params: Params) -> View:
    agents = [views.local_agent(info) for info in gateway.agents.list()]
    by_status = Counter(agent["status"] for agent in agents)
    return {"agents": agents, "stats": {"total": len(agents), **by_status}}


METHODS = {"agent.status": status, "agent.kill": kill, "agent.list": list_all}
