"""Being a persistent agent: inside the user's own program, or as a background process with an HTTP endpoint."""

import os
import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from typing import TYPE_CHECKING, Any

from agent_bridge.agents import daemon, launcher, program
from agent_bridge.agents.hub.requests import Request
from agent_bridge.agents.owner import Owner
from agent_bridge.agents.profile import Profile
from agent_bridge.agents.records import Answer
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.system.context import Context
from agent_bridge.tasks.handler import MAILBOXES

from .bridge import Bridge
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
        self.peer_id = server.peer_dir.peer_id
        self.method_names = tuple(server.methods)

    def owners_project(self) -> SharedProject:
        """Return a project that acts as the agent's owner. The caller has to close it."""
        peer_dir = self._server.peer_dir
        return SharedProject(peer_dir.context, folder=peer_dir.state_dir.path, peer=peer_dir.state.owner)

    def own_project(self) -> SharedProject:
        """Return a project that acts as the agent itself. The caller has to close it."""
        peer_dir = self._server.peer_dir
        return SharedProject(peer_dir.context, folder=peer_dir.state_dir.path, peer=self.peer_id)

    def ask(self, request: Request, check: Callable[[], None]) -> Answer:
        """Run a request as the owner's, with no relay, and return its answer or its failure. `check` may end it."""
        return self._server.direct.ask(request, check)

    def call(self, method: str, params: Any) -> Any:
        """Call one of the agent's methods as its owner, in a run like any other. A failure is raised."""
        return self._server.direct.call(method, params, self._server.methods[method])

    def stop(self) -> None:
        self._server.stop()


# An endpoint serves HTTP beside the agent for as long as it is entered, and yields its port.
Endpoint = Callable[[RunningAgent], AbstractContextManager[int]]


class EmbeddedAgent:
    """A persistent agent that lives in the user's own program. It owns the agent's handle on its bridge.

    One thread at a time may call `serve`, and any thread the rest.
    """

    def __init__(
        self,
        context: Context,
        name: str,
        folder: str | os.PathLike[str] | None,
        peer: str | None,
        settings: Mapping[str, Any],
    ) -> None:
        """`folder` and `peer` are as for `Bridge.open`, and name the owner. `settings` are written when it joins."""
        self._profile = Profile(context, name)
        state_dir = StateDir.find(context, folder)
        launcher.follow_move(state_dir)
        self._owner = Owner(state_dir, peer)
        self._settings = settings
        self._joining = threading.RLock()
        self._peer_dir: PeerDir | None = None
        self._bridge: Bridge | None = None
        self._server: AgentServer | None = None

    def join(self, code: str | None) -> PeerDir:
        """Write the settings to the agent's profile, which is made if need be, and bring it into the owner's bridge."""
        with self._joining:
            self._profile = self._owner.profile_for_program(self._profile.name, self._settings)
            with closing(self._owner.open_mailbox()) as mailbox:
                peer_dir = self._owner.admit(self._profile, mailbox, code)
            if self._peer_dir is None or self._peer_dir.peer_id != peer_dir.peer_id:
                self._peer_dir = peer_dir
                self._bridge = None
            return peer_dir

    def bridge(self) -> Bridge:
        """Return a handle that acts as the agent, which joins first if it has not yet."""
        with self._joining:
            if self._bridge is None:
                self._bridge = Bridge(MAILBOXES.open(self._peer_dir or self.join(None)))
            return self._bridge

    def port(self, chosen: int | None) -> int | None:
        """Return the port that `agent-bridge.toml` gives the agent, or else the chosen one. Call it after `join`."""
        return program.port_of(self._profile, chosen)

    def serve(self, peer_dir: PeerDir, methods: Methods, endpoint: Endpoint | None) -> None:
        """Answer as the peer that `join` returned, until the agent is stopped or its bridge ends."""

        def beside(server: "AgentServer") -> AbstractContextManager[int | None]:
            self._server = server
            return endpoint(RunningAgent(server)) if endpoint else nullcontext()

        daemon.serve(self._profile, peer_dir, beside, methods)

    def notice_cancellation(self) -> None:
        """Wake `serve`, whose call has been cancelled, so that it raises."""
        if self._server:
            self._server.stop()


def run_with_endpoint(context: Context, name: str, state_folder: str, peer_id: str, endpoint: Endpoint) -> None:
    """Make this process an agent's background process, with an endpoint beside it."""
    daemon.run(context, name, state_folder, peer_id, lambda server: endpoint(RunningAgent(server)))
