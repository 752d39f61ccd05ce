"""A state folder as a server uses it: many calls at once, for as long as the process lives."""

import threading
from collections.abc import Callable
from pathlib import Path

from agent_bridge.agents.hub.hub import Hub
from agent_bridge.agents.hub.requester import Requester
from agent_bridge.agents.owner import Owner
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.config.caller import Caller
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context
from agent_bridge.tasks.handler import MAILBOXES

from .local_peer import LocalPeer
from .project import Project


class SharedPeer(LocalPeer):
    """A peer that many calls use at once, each of which may be cancelled by itself. Any thread may call it."""

    def hub_for(self, check: Callable[[], None]) -> Hub:
        """Return a hub for one call. `check` is called as it waits, and may raise to take its request back."""
        self._resume_callbacks()
        return Hub(self._mailbox, check=check)

    def requester_for(self, check: Callable[[], None]) -> Requester:
        """Like `hub_for`, for a call that wants a peer's failure returned instead of raised."""
        self._resume_callbacks()
        return Requester(self._mailbox, check=check)


class SharedProject(Project):
    """A project that gives every call the same open peer, so that they share its mailbox and its polls.

    It owns the peers that `open` returns, and `close` disconnects them. Any thread may call it.
    """

    def __init__(
        self, context: Context, *, folder: Path | None = None, peer: str | None = None, caller: Caller | None = None
    ) -> None:
        super().__init__(context, folder=folder, peer=peer, caller=caller)
        self._lock = threading.Lock()
        self._peers: list[SharedPeer] = []
        """The last is the current one. Calls that are under way may still be using the others."""

    def open(self) -> SharedPeer:
        """Return the peer that the folder has now.

        It is looked for each time, since the folder may have joined its first bridge, or another, since the last call.
        It may be a service peer whoever the caller is, because it was the user who set the server up with `--as`.
        """
        peer_dir = self._state_dir().pick(self._peer)
        with self._lock:
            if not self._is_current(peer_dir):
                peer_dir.caller = self._caller
                self._peers.append(SharedPeer(MAILBOXES.open(peer_dir)))
            return self._peers[-1]

    def close(self) -> None:
        """Free the connections. Call it once no call is under way."""
        with self._lock:
            for peer in self._peers:
                peer.disconnect()

    def host_if_needed(self) -> None:
        """Host a bridge on loopback if the folder is in none, as starting an agent does."""
        Owner(self._state_dir(), self._peer).open_mailbox().close()

    def _is_current(self, peer_dir: PeerDir) -> bool:
        if not self._peers or self._peers[-1].peer_id != peer_dir.peer_id:
            return False
        try:
            self._peers[-1].require_folder()
        except BridgeError:
            # The folder was moved or restored, so the open journal is no longer the one on disk.
            return False
        return True
