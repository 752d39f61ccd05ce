"""What the routes and the methods of one JSON-RPC server act on."""

from agent_bridge.api.agent_process import RunningAgent
from agent_bridge.api.hub import Hub
from agent_bridge.api.shared_project import SharedPeer, SharedProject
from agent_bridge.protocol.errors import BridgeError

from .calls import Calls
from .params import Params
from .webhooks import WebhookSettings


class Gateway:
    """One server's project, webhooks and calls under way. It owns the calls. Any thread may call it."""

    def __init__(
        self, project: SharedProject, webhooks: WebhookSettings, own_agent: RunningAgent | None = None
    ) -> None:
        """`own_agent` is the agent whose endpoint this is, if it is one's. That agent is reached without the relay."""
        self.project = project
        self.webhooks = webhooks
        self.own_agent = own_agent
        self.agents = project.agents()
        self.calls = Calls()

    def peer(self) -> SharedPeer:
        """Return the peer that the token's holder acts as."""
        return self.project.open()

    def hub(self) -> Hub:
        """Return a hub whose requests are taken back if the server shuts down before they are answered."""
        return self.peer().hub_for(self.calls.check)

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
