"""Being a persistent agent: inside the user's own program, or as a background process with an HTTP endpoint."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, closing
from typing import TYPE_CHECKING, Any

from agent_bridge.agents import daemon, launcher
from agent_bridge.agents.hub.requests import Request
from agent_bridge.agents.owner import Owner
from agent_bridge.agents.profile import Profile
from agent_bridge.agents.records import Answer
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.protocol import names
from agent_bridge.system.context import Context

from .shared_project import SharedProject

if TYPE_CHECKING:
    from agent_bridge.agents.server import AgentServer

# An agent's own methods, by name. Each takes a call's params and returns its result.
Methods = Mapping[str, Callable[[Any], Any]]


class RunningAgent:
    """The agent that this process is, as its HTTP endpoint sees it. Any thread may call it."""

    def __init__(self, server: "AgentServer") -> None:
        self._server = server
        self.name = server.profile.name
        self.methods: Methods = server.methods

    def owners_project(self) -> SharedProject:
        """Return a project that acts as the agent's owner. The caller has to close it."""
        peer_dir = self._server.peer_dir
        return SharedProject(peer_dir.context, folder=peer_dir.state_dir.path, peer=peer_dir.state.owner)

    def ask(self, request: Request) -> Answer:
        """Run a request as the owner's, with no relay, and return its answer or its failure."""
        return self._server.direct.ask(request)

    def stop(self) -> None:
        self._server.stop()


# An endpoint serves HTTP beside the agent for as long as it is entered, and yields its port.
Endpoint = Callable[[RunningAgent], AbstractContextManager[int]]


class EmbeddedAgent:
    """A persistent agent that lives in the user's own program. One thread calls `join`, and then `serve`."""

    def __init__(self, context: Context, name: str, folder: str | os.PathLike[str] | None, peer: str | None) -> None:
        """`folder` and `peer` are as for `Bridge.open`, and name the owner."""
        self._profile = Profile(context, name)
        state_dir = StateDir.find(context, folder)
        launcher.follow_move(state_dir)
        self._owner = Owner(state_dir, peer)
        self._peer_dir: PeerDir | None = None

    def join(self, settings: Mapping[str, Any], code: str | None) -> None:
        """Write the settings to the agent's profile, which is made if need be, and bring it into the owner's bridge."""
        profile = self._profile
        if not profile.file.exists():
            # This raises for a name that a new peer may not take.
            names.role(profile.name)
            self._owner.configure(profile, {"runner": "none", **settings}, None)
        elif settings:
            # Starting the program again is not a choice of whoever has taken an allowed role since.
            self._owner.configure(profile, settings, None, chooses_again=False)
        with closing(self._owner.open_mailbox()) as mailbox:
            self._peer_dir = self._owner.admit(profile, mailbox, code)

    def serve(self, methods: Methods, endpoint: Endpoint | None) -> None:
        """Answer until the agent is stopped or its bridge ends."""
        assert self._peer_dir is not None, "join comes first"
        daemon.serve(self._profile, self._peer_dir, _for_daemon(endpoint) if endpoint else None, methods)


def run_with_endpoint(context: Context, name: str, state_folder: str, peer_id: str, endpoint: Endpoint) -> None:
    """Make this process an agent's background process, with an endpoint beside it."""
    daemon.run(context, name, state_folder, peer_id, _for_daemon(endpoint))


def _for_daemon(endpoint: Endpoint) -> daemon.Endpoint:
    return lambda server: endpoint(RunningAgent(server))
