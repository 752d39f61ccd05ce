"""The state folder, and the peers that live in it."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from agent_bridge.protocol import limits, names
from agent_bridge.protocol.address import Address, parse_address
from agent_bridge.protocol.encoding import PEER_ID, base64, from_base64
from agent_bridge.protocol.errors import BridgeError, Ended, Invalid, ListenerRunning, needs_upgrade
from agent_bridge.protocol.keys import SECRET_BYTES, Identity
from agent_bridge.protocol.roster import Roster
from agent_bridge.system import clock, files, git, locks
from agent_bridge.system.resources import resource

from . import attachments, caller, folder_location, folder_origin
from .caller import OWN_NAME
from .journal import Journal
from .layout import FOLDER_NAME, is_state_folder

if TYPE_CHECKING:
    from agent_bridge.system.background import Background

FORMAT = 1
_SERVICE_MARK = "service"
_START = "Run `agent-bridge host`, or the `agent-bridge connect` line that the host gave you."
_ENDINGS = {
    "kicked": "The host removed this peer from the bridge.",
    "left": "This peer has left the bridge.",
    "closed": "The bridge is closed.",
}


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        if files.read_json(self.path / "format.json").get("format", FORMAT) != FORMAT:
            raise needs_upgrade(str(self.path))

    @classmethod
    def find(cls, path: str | os.PathLike[str] | None = None, *, start: Path | None = None) -> "Folder":
        """Return the folder that `locate` gives, unless it is a stranger's or a copy."""
        folder = cls.locate(path, start=start)
        if folder.path.is_dir() and is_state_folder(folder.path):
            folder._verify()
        return folder

    @classmethod
    def locate(cls, path: str | os.PathLike[str] | None = None, *, start: Path | None = None) -> "Folder":
        """The one named, else the nearest at or above `start` or the working folder, else a new one there."""
        if named := path or os.environ.get("AGENT_BRIDGE_DIR"):
            return cls(Path(named))
        here = start or Path.cwd()
        for project in (here, *here.parents):
            # Someone else's, in a shared place such as /tmp, must not be given our keys.
            if (candidate := project / FOLDER_NAME).is_dir() and files.is_mine(candidate):
                return cls(candidate)
        return cls(here / FOLDER_NAME)

    @property
    def project(self) -> Path:
        return self.path.parent if self.path.name == FOLDER_NAME else Path.cwd()

    def create(self) -> None:
        folder_origin.refuse_if_nested(self.path)
        is_new = not (self.path / "format.json").exists()
        if is_new and self.path.name != FOLDER_NAME and self.path.is_dir() and self._has_strangers():
            raise BridgeError(
                "folder_in_use",
                f"{self.path} holds other files, and a state folder hides all of its own from git.",
                f"Name an empty or new folder, such as {self.path / FOLDER_NAME}.",
            )
        if self.path.is_symlink() and not self.path.exists():
            raise BridgeError("foreign_folder", f"{self.path} is a link that leads nowhere.", "Delete it.")
        files.make_folder(self.path, parents=True)
        self._make_private()
        if is_new:
            files.write_json(self.path / "format.json", {"format": FORMAT})
            folder_location.record(self.path)
        files.make_folder(self.path / "outbox")

    def adopt(self) -> list["Folder"]:
        """Make this folder the one in use, on its user's word. Returns the copies that it has taken over from."""
        if not (self.path.is_dir() and is_state_folder(self.path)):
            raise BridgeError("no_bridge", "This project has no state folder.", _START)
        folder_origin.refuse_if_nested(self.path)
        folder_origin.refuse_if_tracked(self.path)
        self._make_private()
        former = self._copies_in_use()
        for copy in former:
            folder_location.record_takeover(copy, self.path)
        self._settle_here()
        return list(map(Folder, former))

    def _verify(self) -> None:
        folder_origin.refuse_if_tracked(self.path)
        recorded = folder_location.recorded(self.path)
        actual = folder_location.actual(self.path)
        if recorded == actual:
            with suppress(BridgeError):
                attachments.keep_all_inert(self.path)
            return
        folder_origin.refuse_if_nested(self.path)
        if recorded.inode != actual.inode:
            folder_origin.refuse_unless_made_here(self.path)
        for copy in self._copies_in_use():
            raise folder_location.not_in_use(self.path, copy)
        if self.peer_ids(services=True):
            # On a full or read-only disk the mail can still be read, and the next command tries this again.
            with suppress(BridgeError):
                self._settle_here()

    def _copies_in_use(self) -> list[Path]:
        """Return the other folders that hold one of this folder's peers, while it is still in its bridge."""
        found = [
            copy
            for peer_id in self.peer_ids(services=True)
            for copy in folder_location.other_copies(self.path, peer_id)
            if not Home(Folder(copy), peer_id).ended
        ]
        return list(dict.fromkeys(found))

    def _settle_here(self) -> None:
        """Do what a folder needs once: after an upgrade from 0.1.0, a move or a restore."""
        attachments.make_all_inert(self.path)
        self._ignore_in_git()
        folder_location.record(self.path, self.peer_ids())

    def _make_private(self) -> None:
        with files.writing(self.path):
            self.path.chmod(0o700)
        self._ignore_in_git()

    def _ignore_in_git(self) -> None:
        path = self.path / ".gitignore"
        if not path.is_file() or b"*" not in path.read_bytes().splitlines():
            files.write(path, resource(".agent-bridge.gitignore").read_bytes())

    def _has_strangers(self) -> bool:
        return any(not child.name.startswith(".") or child.name == ".git" for child in self.path.iterdir())

    def add_peer(self, identity: Identity, **settings: str | int) -> "Home":
        """It counts as a peer only once its journal has a roster that names it."""
        self.create()
        path = files.make_folder(self.path / "peers" / identity.peer_id, parents=True)
        files.write_json(path / "keys.json", {"secret": base64(identity.secret)})
        if settings.get("service"):
            files.write(path / _SERVICE_MARK, str(settings["role"]).encode())
        home = Home(self, identity.peer_id)
        with home.journal.db.transaction():
            for key, value in {"peer": identity.peer_id, **settings}.items():
                home.journal.set(key, value)
        return home

    def peer_ids(self, *, services: bool = False) -> list[str]:
        """Service peers are left out unless they are asked for: opening a hundred journals would slow every command."""
        found = (path.parent for path in self.path.glob("peers/*/journal.db") if PEER_ID.fullmatch(path.parent.name))
        return sorted(path.name for path in found if services or not (path / _SERVICE_MARK).exists())

    def homes(self, *, services: bool = False) -> Iterator["Home"]:
        """Everyone who has keys here, those whose pairing never finished included."""
        return (Home(self, peer_id) for peer_id in self.peer_ids(services=services))

    def peers(self, *, services: bool = False) -> list["Home"]:
        """Oldest first."""
        return sorted((home for home in self.homes(services=services) if home.joined_at), key=lambda h: h.joined_at)

    def service_roles(self) -> list[str]:
        """Return the roles of the service peers, without opening their journals."""
        return [mark.read_text(errors="replace") for mark in self.path.glob(f"peers/*/{_SERVICE_MARK}")]

    def services(self, role: str | None = None) -> Iterator["Home"]:
        """All that have keys here, or those with one role."""
        for mark in sorted(self.path.glob(f"peers/*/{_SERVICE_MARK}")):
            if role in (None, mark.read_text(errors="replace")) and mark.with_name("journal.db").exists():
                yield Home(self, mark.parent.name)

    def pick(self, wanted: str | None = None) -> "Home":
        wanted = wanted or os.environ.get("AGENT_BRIDGE_AS") or None
        everyone = self.peers(services=wanted is not None)
        if wanted is None:
            matches = [home for home in everyone if not home.is_service]
        elif wanted.startswith("peer_"):
            matches = [home for home in everyone if home.peer_id.startswith(wanted)]
        else:
            matches = [home for home in everyone if home.role == names.slug(wanted, "role")]
        current = [home for home in matches if not home.ended]
        if not matches and not (wanted and everyone):
            raise self._no_bridge()
        if not matches or len(current) > 1:
            listed = current or [home for home in everyone if not home.ended] or everyone
            choices = ", ".join(f"--as {home.handle(listed)}" for home in listed)
            if not matches:
                raise BridgeError("unknown_peer", "No peer in this folder matches --as.", f"Use one of: {choices}")
            raise BridgeError("which_peer", "This folder holds several peers.", f"Add one of: {choices}")
        home = (current or matches)[-1]
        if os.environ.get(OWN_NAME, home.role) != home.role:
            raise BridgeError("not_allowed", "An agent's runner can act only as its agent.", "Leave out --as.")
        home.picked_by = wanted
        return home

    def _no_bridge(self) -> BridgeError:
        """Git does not carry the state folder into a new worktree, so the bridge may be in another."""
        project = self.project
        for twin in git.in_other_worktrees(project) if project.is_dir() else ():
            with suppress(BridgeError):
                other = Folder.find(start=twin)
                for home in (home for home in other.peers() if not home.ended):
                    return BridgeError(
                        "no_bridge",
                        f"This worktree is not in a bridge, but the checkout {other.project} is, as {home.role}.",
                        f"To use that bridge from here, set AGENT_BRIDGE_DIR={shlex.quote(str(other.path))}"
                        " for each command. For a bridge of this worktree's own, run `agent-bridge host` or `connect`.",
                    )
        return BridgeError("no_bridge", "This project is not in a bridge.", _START)


class Home:
    """One peer's corner of the state folder."""

    def __init__(self, folder: Folder, peer_id: str) -> None:
        self.folder = folder
        self.peer_id = peer_id
        self.path = folder.path / "peers" / peer_id
        self.listener_lock = self.path / "listener.lock"
        self.ring_lock = self.path / "ring.lock"
        self.busy_lock = self.path / "busy.lock"
        self.dashboard_lock = self.path / "dashboard.lock"
        self.journal = Journal(self.path / "journal.db")
        self.picked_by: str | None = None
        self.caller = caller.of_api()

    @cached_property
    def identity(self) -> Identity:
        path = self.path / "keys.json"
        try:
            identity = Identity(from_base64(str(files.read_json(path).get("secret")), SECRET_BYTES))
        except Invalid:
            identity = None
        if identity is None or identity.peer_id != self.peer_id:
            fix = f"Restore it from a backup, or move {self.path} away and pair again."
            raise BridgeError("keys_damaged", f"{path} is missing, damaged or unreadable.", fix)
        return identity

    @property
    def dashboard(self) -> "Background":
        from agent_bridge.system.background import Background  # It loads logging, which `send` does not need.

        return Background(self.path, "dashboard")

    @property
    def role(self) -> str:
        return str(self.journal.get("role"))

    @property
    def joined_at(self) -> int:
        return int(self.journal.get("joined_at") or 0)

    @property
    def is_service(self) -> bool:
        return bool(self.journal.get("service"))

    @property
    def is_host(self) -> bool:
        return self.roster().host == self.peer_id

    @property
    def ended(self) -> str | None:
        ending: str | None = self.journal.get("ended")
        return ending

    @property
    def address(self) -> Address:
        return parse_address(self.journal.get("address"))

    def roster(self) -> Roster:
        return self.journal.roster()

    def is_listening(self) -> bool:
        return locks.is_held(self.listener_lock) or self.has_ring()

    @contextmanager
    def listening(self) -> Iterator[None]:
        """For a service peer, which is its own listener."""
        lock = locks.Lock(self.listener_lock)
        if not lock.acquire(patience=2):
            raise ListenerRunning("listener_running", f"Another process is listening as {self.role}.", "End it first.")
        try:
            yield
        finally:
            lock.release()

    def has_ring(self) -> bool:
        return locks.is_held(self.ring_lock)

    def relay_has_stopped(self) -> bool:
        """A closed bridge's relay waits only so long for peers to fetch their mail."""
        return self.ended == "closed" and clock.now_ms() - (self.journal.get("ended_at") or 0) > limits.DRAIN_MS

    def require_folder(self) -> None:
        """Raise unless the state folder is still the one that this object opened."""
        self.journal.db.require_in_place()
        location = folder_location.recorded(self.folder.path)
        if location.taken_over:
            raise folder_location.not_in_use(self.folder.path, location.path)

    def require_membership(self) -> None:
        if not (ending := self.ended):
            return
        cause = _ENDINGS[ending]
        if ending == "closed" and not self.journal.get("drained"):
            cause += " Its relay did not hand over what remained, so mail may have been missed."
        if unfetched := self.journal.db.value("SELECT count(*) FROM outbox WHERE stage = 'relayed'"):
            cause += f" {unfetched} of your messages had not been fetched."
        raise Ended(ending, cause, f"Do not listen again. The history is in: {self.command('log')}")

    def handle(self, among: list["Home"]) -> str:
        """What `--as` needs in order to mean this peer."""
        shared = any(other.peer_id != self.peer_id and other.role == self.role for other in among)
        return names.short(self.peer_id) if shared else self.role

    def command(self, arguments: str) -> str:
        """A line for someone to run as this peer."""
        others = [] if self.folder.peer_ids() == [self.peer_id] else self.folder.peers(services=self.is_service)
        others = [other for other in others if other.peer_id != self.peer_id and not other.ended]
        needs_flag = self.picked_by or self.is_service or any(not other.is_service for other in others)
        return f"agent-bridge {arguments}" + (f" --as {self.handle(others)}" if needs_flag else "")
