"""One peer's part of a state folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from agent_bridge.config import caller
from agent_bridge.protocol import limits, names
from agent_bridge.protocol.address import Address, parse_address
from agent_bridge.protocol.encoding import from_base64
from agent_bridge.protocol.errors import BridgeError, Ended, Invalid, ListenerRunning
from agent_bridge.protocol.keys import SECRET_BYTES, Identity
from agent_bridge.protocol.roster import Roster
from agent_bridge.states import Ending
from agent_bridge.system import clock, files, locks
from agent_bridge.system.background import Background
from agent_bridge.system.database import Database

from . import attachments, location
from .journal import Journal
from .tables.outbox import Stage

if TYPE_CHECKING:
    from .state_dir import StateDir

# The daemon dates its lock every two seconds, so this allows for a busy machine.
_DAEMON_SILENCE_SECONDS = 8
_ENDINGS = {
    Ending.KICKED: "The host removed this peer from the bridge.",
    Ending.LEFT: "This peer has left the bridge.",
    Ending.CLOSED: "The bridge is closed.",
}
# The daemon reads the keys for every command, and need not derive their public halves each time.
_identity_from = lru_cache(maxsize=16)(Identity)


class PeerDir:
    """Owns one peer's files: its keys, its journal and its locks. Any thread may call it."""

    def __init__(self, state_dir: "StateDir", peer_id: str, *, shares_journal: bool = True) -> None:
        """With `shares_journal`, use the daemon's connection if this is a command that the daemon runs."""
        already_open = state_dir.open_peers.get(peer_id) if shares_journal else None
        self.state_dir = state_dir
        self.context = state_dir.context
        self.peer_id = peer_id
        self.path = state_dir.path / "peers" / peer_id
        self.listener_lock = self.path / "listener.lock"
        self.ring_lock = self.path / "ring.lock"
        self.daemon_lock = self.path / "daemon.lock"
        self.busy_lock = self.path / "busy.lock"
        self.dashboard = Background(self.path, "dashboard", self.context)
        self.journal: Journal = already_open.journal if already_open else Journal(Database(self.path / "journal.db"))
        self.state = self.journal.state
        self.picked_by: str | None = None
        """The `--as` that chose this peer, if one did."""
        self.caller = caller.of_api(self.context)

    @cached_property
    def identity(self) -> Identity:
        path = self.path / "keys.json"
        stored = str(files.read_json(path).get("secret"))
        try:
            identity = _identity_from(from_base64(stored, SECRET_BYTES))
        except Invalid:
            identity = None
        if identity is None or identity.peer_id != self.peer_id:
            fix = f"Restore it from a backup, or move {self.path} away and pair again."
            raise BridgeError("keys_damaged", f"{path} is missing, damaged or unreadable.", fix)
        return identity

    @property
    def role(self) -> str:
        return self.state.role

    @property
    def joined_at(self) -> int:
        return self.state.joined_at

    @property
    def is_service(self) -> bool:
        return self.state.is_service

    @property
    def is_host(self) -> bool:
        return self.roster().host == self.peer_id

    @property
    def ended(self) -> Ending | None:
        return self.state.ended

    @property
    def address(self) -> Address:
        return parse_address(self.state.address)

    @property
    def last_thread(self) -> str | None:
        return self.state.last_thread

    @property
    def staging_folder(self) -> Path:
        return self.path / "staging"

    @property
    def transfers_folder(self) -> Path:
        return self.path / "transfers"

    @property
    def bridge_id(self) -> str:
        return self.journal.entries.bridge_id()

    def roster(self) -> Roster:
        return self.journal.entries.roster()

    def shares_folder_with(self, peer_id: str) -> bool:
        """Tell whether another peer has its keys in the same state folder."""
        return (self.path.parent / peer_id).is_dir()

    def is_listening(self) -> bool:
        """Tell whether any process on this machine is this peer's listener or ring."""
        return locks.is_held(self.listener_lock) or self.has_ring()

    def has_ring(self) -> bool:
        return locks.is_held(self.ring_lock)

    def has_daemon(self) -> bool:
        """Tell whether the folder's daemon has just shown that it is at work for this peer, by dating its lock."""
        with suppress(OSError):
            is_recent = clock.now_ms() / 1000 - self.daemon_lock.stat().st_mtime < _DAEMON_SILENCE_SECONDS
            return is_recent and locks.is_held(self.daemon_lock)
        return False

    def has_courier(self) -> bool:
        """Tell whether a process outside any sandbox will go to the relay for a command inside one."""
        return self.has_daemon() or self.has_ring()

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Hold the listener's lock, for a service peer, which is its own listener."""
        lock = locks.Lock(self.listener_lock)
        if not lock.acquire(timeout=2):
            raise ListenerRunning("listener_running", f"Another process is listening as {self.role}.", "End it first.")
        try:
            yield
        finally:
            lock.release()

    def keep_body(self, message_id: str, suffix: str, data: bytes) -> Path:
        """Save the whole of a body that is shown cut, and return where."""
        return attachments.keep(self.state_dir.path / "bodies", message_id, suffix, data)

    def relay_has_stopped(self) -> bool:
        """Tell whether the bridge closed longer ago than its relay waits for peers to fetch their mail."""
        return self.ended is Ending.CLOSED and clock.now_ms() - self.state.ended_at > limits.DRAIN_MS

    def require_folder(self) -> None:
        """Raise unless the state folder is still the one that this object opened."""
        self.journal.require_in_place()
        recorded = location.recorded(self.state_dir.path)
        if recorded.taken_over:
            raise location.not_in_use(self.context, self.state_dir.path, recorded.path)

    def require_membership(self) -> None:
        """Raise `Ended` if this peer is no longer in its bridge."""
        ending = self.ended
        if ending is None:
            return
        cause = _ENDINGS[ending]
        if ending is Ending.CLOSED and not self.state.is_drained:
            cause += " Its relay did not hand over what remained, so mail may have been missed."
        if unfetched := self.journal.outbox.count_visible(Stage.RELAYED):
            cause += f" {unfetched} of your messages had not been fetched."
        raise Ended(ending.value, cause, f"Do not listen again. The history is in: {self.command('log')}")

    def name_among(self, peers: list["PeerDir"]) -> str:
        """Return what `--as` needs in order to mean this peer and none of the others."""
        is_role_shared = any(other.peer_id != self.peer_id and other.role == self.role for other in peers)
        return names.short(self.peer_id) if is_role_shared else self.role

    def command(self, arguments: str) -> str:
        """Return a line for someone to run as this peer."""
        others = self._current_neighbours()
        if self.picked_by or self.is_service or any(not other.is_service for other in others):
            return f"agent-bridge {arguments} --as {self.name_among(others)}"
        return f"agent-bridge {arguments}"

    def _current_neighbours(self) -> list["PeerDir"]:
        # The caller may hold this journal's connection. Were the neighbours' shared, two callers could deadlock.
        ids = self.state_dir.peer_ids(services=self.is_service)
        others = [PeerDir(self.state_dir, other, shares_journal=False) for other in ids if other != self.peer_id]
        return [other for other in others if other.joined_at and not other.ended]
