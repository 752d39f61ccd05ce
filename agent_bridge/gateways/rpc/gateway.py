"""What the routes and the methods of one JSON-RPC server act on."""

from collections.abc import Callable
from typing import Any

from agent_bridge.agents.records import Answer, Run
from agent_bridge.api.agent_process import RunningAgent
from agent_bridge.api.hub import Hub
from agent_bridge.api.shared_project import SharedPeer, SharedProject
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError

from .calls import Calls
from .params import Params
from .webhooks import WebhookSettings

# The usual fixes for these name flags of the command line.
_FIXES = {"body_too_large": "Send less text.", "bad_encoding": "Send it in UTF-8."}


class Gateway:
    """One server's project, webhooks and calls under way. It owns the calls. Any thread may call it."""

    def __init__(
        self,
        project: SharedProject,
        webhooks: WebhookSettings,
        own_agent: RunningAgent | None = None,
        agents_project: SharedProject | None = None,
    ) -> None:
        """`own_agent` is the agent whose endpoint this is, if it is one's, and `agents_project` acts as that agent."""
        self._owners_project = project
        self._project = agents_project or project
        self.webhooks = webhooks
        self.own_agent = own_agent
        self.agents = project.agents()
        self.calls = Calls()

    def peer(self) -> SharedPeer:
        """Return the peer that the token's holder acts as. On an agent's own endpoint, that is the agent."""
        return self._project.open()

    def peer_towards(self, agent: str) -> SharedPeer:
        """Return the peer that asks an agent. What an endpoint hands to its own agent is that agent's owner's."""
        return self._owners_project.open() if self.is_own(agent) else self.peer()

    def is_own(self, agent: str) -> bool:
        """Tell whether a role, or the start of a peer id, names the agent whose endpoint this is."""
        if self.own_agent is None:
            return False
        name = names.slug(agent, "role")
        return name == self.own_agent.name or (name.startswith("peer_") and self.own_agent.peer_id.startswith(name))

    def hub(self) -> Hub:
        """Return a hub whose requests are taken back if the server shuts down before they are answered."""
        return self.peer().hub_for(self.calls.check)

    def ask(
        self,
        agent: str,
        prompt: str,
        timeout: float,
        *,
        on_output: Callable[[str], None] | None = None,
        expires: bool = False,
        on_behalf: str = "",
        latest_at: int = 0,
        **options: Any,
    ) -> Answer:
        """Return one peer's answer or its failure. The endpoint's own agent is reached without the relay.

        With `expires`, the timeout ends the run too. `on_behalf` and `latest_at` are as in a request's `Options`, and
        `options` are those of `Hub.ask`.
        """
        requester = self.peer_towards(agent).requester_for(self.calls.check)
        try:
            request = requester.prepare(prompt, timeout, **options)
        except BridgeError as refusal:
            raise BridgeError(refusal.code, refusal.message, _FIXES.get(refusal.code, refusal.fix)) from None
        sent = request.options._replace(on_behalf=on_behalf or request.options.on_behalf, latest_at=latest_at)
        request = request._replace(options=sent, on_output=on_output, expires=expires)
        if self.own_agent and self.is_own(agent):
            return self.own_agent.ask(request, self.calls.check)
        return requester.attempt(agent, request)

    def may_read(self, run: Run) -> bool:
        """Tell whether the token's holder may see a run. An agent sees its own, and those that it asked for."""
        return self.own_agent is None or run.agent == self.own_agent.name or run.caller == self.own_agent.peer_id

    def require_control(self, agent: str) -> None:
        """Raise unless the token's holder may do to an agent what only its owner may."""
        if self.own_agent and not self.is_own(agent):
            cause = f"This port acts as {self.own_agent.name}, which does not own {agent}."
            raise BridgeError("not_allowed", cause, "Use that agent's own port, or: agent-bridge serve")

    def target(self, params: Params, key: str) -> str:
        """Return the agent that a param names. On an agent's own endpoint, the param may be left out."""
        if self.own_agent and key not in params:
            return self.own_agent.name
        return params.text(key)

    def local_names(self) -> list[str]:
        """Return the names of this project's agents."""
        return [agent.name for agent in self.agents.list()]

    def local_name(self, typed: str) -> str:
        """Return the name of one of this project's agents, or raise. The token is not for the user's other projects."""
        name = self.agents.stored_name(typed)
        if name not in self.local_names():
            raise BridgeError("unknown_agent", "This project has no such agent.", "See: agent.list")
        return name
