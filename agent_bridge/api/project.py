"""A front end's way in: the state folder that one command or request sees."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from agent_bridge.client.guards import own_agents
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.client.sync import courier
from agent_bridge.config import caller as callers
from agent_bridge.config.caller import Caller
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files
from agent_bridge.system.context import Context
from agent_bridge.tasks.handler import MAILBOXES

from .local_peer import LocalPeer

if TYPE_CHECKING:
    from .agents import LocalAgents
    from .coordinator import RulesFile
    from .joining import Network


class Adoption(NamedTuple):
    path: Path
    taken_over: list[Path]
    """The copies of the folder that are no longer used."""
    peers: list[LocalPeer]


class Project:
    """Opens the peers of one state folder, for one caller. It holds nothing open, so any thread may call it."""

    def __init__(
        self, context: Context, *, folder: Path | None = None, peer: str | None = None, caller: Caller | None = None
    ) -> None:
        """`folder` and `peer` are as for `Bridge.open`. `caller` decides what the guards let go unasked."""
        self.context = context
        self._folder = folder
        self._peer = peer
        self._caller = caller or callers.of_api(context)

    @property
    def root(self) -> Path:
        """The folder that the state folder is in, or would be."""
        return self._state_dir().project

    @property
    def state_folder(self) -> Path:
        return self._state_dir().path

    @property
    def is_for_agent(self) -> bool:
        """Whether the caller is a model, and not a person or their program."""
        return self._caller is not Caller.USER

    def open(self) -> LocalPeer:
        """Open the peer that was named, or the folder's only one. Raises if the caller may not act as it."""
        return self._opened(self._state_dir().pick(self._peer))

    def open_by_id(self, peer_id: str) -> LocalPeer:
        """Open a peer for a background process, in a folder that the command which started it has judged already."""
        return self._opened(PeerDir(StateDir.locate(self.context, self._folder), peer_id))

    def peers(self, start: Path | None = None) -> list[LocalPeer]:
        """Open every peer but the services. The state folder is looked for from `start`, if that is given."""
        return [self._opened(peer_dir) for peer_dir in self._state_dir(start).peers()]

    def host(self, role: str | None, name: str | None, network: "Network", *, private: bool = False) -> LocalPeer:
        from . import joining

        return LocalPeer(*joining.host(self._state_dir(), role, name, network, private=private))

    def connect(self, address: str, code: str | None, role: str | None, name: str | None = None) -> LocalPeer:
        from . import joining

        return LocalPeer(*joining.connect(self._state_dir(), address, code, role, name, can_choose=self.is_for_agent))

    def adopt(self) -> Adoption:
        """Make the state folder the one in use, although it is a copy or seems to be a stranger's."""
        folder = StateDir.locate(self.context, self._folder)
        former = folder.adopt()
        peers = [self._opened(peer_dir) for peer_dir in folder.peers() if not peer_dir.ended]
        return Adoption(folder.path, [copy.path for copy in former], peers)

    def agents(self) -> "LocalAgents":
        from .agents import LocalAgents

        return LocalAgents(self._state_dir(), self._peer, self._caller)

    def coordinator_rules(self) -> "RulesFile":
        from .coordinator import RulesFile

        return RulesFile(self._state_dir())

    def outdated_processes(self) -> BridgeError | None:
        """Return a warning that names the background processes of another version, if there are any."""
        from agent_bridge.diagnostics import outdated

        with suppress(BridgeError):
            return outdated.warning(self._state_dir())
        return None

    def gateway_token(self) -> str:
        """Return the token that the folder keeps for its HTTP gateways, and make one if it has none."""
        folder = self._state_dir()
        path = folder.path / "gateway.json"
        if not isinstance(files.read_json(path).get("token"), str):
            folder.create()
            files.write_json(path, {"token": os.urandom(24).hex()})
        return str(files.read_json(path)["token"])

    def ring_line(self) -> str:
        """Return the line that will start a ring, once this folder is in a bridge."""
        return courier.ring_line(self.context, None)

    def _state_dir(self, start: Path | None = None) -> StateDir:
        return StateDir.find(self.context, self._folder, start=start)

    def _opened(self, peer_dir: PeerDir) -> LocalPeer:
        peer_dir.caller = self._caller
        own_agents.refuse_acting_as(peer_dir)
        return LocalPeer(self._mailbox_of(peer_dir))

    def _mailbox_of(self, peer_dir: PeerDir) -> Mailbox:
        return MAILBOXES.open(peer_dir)
