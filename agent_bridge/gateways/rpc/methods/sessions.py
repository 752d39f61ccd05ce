"""The methods on the conversations that the token's peer has with this project's agents."""

from collections import Counter

from agent_bridge.agents.records import Session
from agent_bridge.gateways.rpc.gateway import Gateway
from agent_bridge.gateways.rpc.params import Params
from agent_bridge.protocol.errors import BridgeError

from . import views
from .views import View


def list_all(gateway: Gateway, params: Params) -> View:
    sessions = [views.session(session) for session in _own_sessions(gateway)]
    return {"sessions": sessions, "count": len(sessions)}


def stats(gateway: Gateway, params: Params) -> View:
    sessions = _own_sessions(gateway)
    return {"total": len(sessions), "byAgent": Counter(session.agent for session in sessions)}


def get(gateway: Gateway, params: Params) -> View:
    session, runs = gateway.agents.find_session(_named_session(gateway, params).id)
    return views.session(session) | {"messages": [views.message(run) for run in runs]}


def delete(gateway: Gateway, params: Params) -> View:
    deleted = gateway.agents.delete_session(_named_session(gateway, params).id)
    return views.session(deleted) | {"deleted": True}


def _own_sessions(gateway: Gateway) -> list[Session]:
    """Return the conversations of the token's peer. Other callers' are not for it to see."""
    own = []
    for agent in gateway.local_names():
        caller = gateway.peer_towards(agent).peer_id
        own += [session for session in gateway.agents.sessions(agent) if session.caller == caller]
    return own


def _named_session(gateway: Gateway, params: Params) -> Session:
    agent = gateway.local_name(gateway.target(params, "agentName"))
    key = params.text("externalKey")
    for session in _own_sessions(gateway):
        if session.agent == agent and session.key == key:
            return session
    raise BridgeError("unknown_session", "There is no such conversation, or it has expired.", "See: session.list")


METHODS = {"session.list": list_all, "session.stats": stats, "session.get": get, "session.delete": delete}
