"""The state folder, and the peers that live in it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from agent_bridge.config import caller
from agent_bridge.presentation import shell
from agent_bridge.protocol import names
from agent_bridge.protocol.encoding import PEER_ID, base64
from agent_bridge.protocol.errors import BridgeError, needs_upgrade
from agent_bridge.protocol.keys import Identity
from agent_bridge.system import files, git, locks
from agent_bridge.system.background import Background
from agent_bridge.system.context import Context
from agent_bridge.system.resources import resource

from . import attachments, location, origin
from .layout import FOLDER_NAME, is_state_folder
from .peer_dir import PeerDir

FORMAT = 1
_SERVICE_MARK = "service"
_START = "Run `agent-bridge host`, or the `agent-bridge connect` line that the host gave you."

FilePath = str | os.PathLike[str]


class StateDir:
    """Owns a project's `.agent-bridge` folder: finding it, judging it, and choosing among its peers.

    It carries the `Context` of the command that opened it, to everything that is opened from it. It keeps no other
    state in memory, so any thread may call it.
    """

    def __init__(self, path: FilePath, context: Context) -> None:
        self.path = context.absolute(context.expand_home(path))
        self.context = context.for_state_folder(self.path)
        self.daemon = Background(self.path / "daemon", "daemon", context)
        self.open_peers: Mapping[str, PeerDir] = {}
        """The peers that the daemon holds open, by id. A command that it runs shares their journals."""
        if files.read_json(self.path / "format.json").get("format", FORMAT) != FORMAT:
            raise needs_upgrade(str(self.path))

    @classmethod
    def find(cls, context: Context, path: FilePath | None = None, *, start: Path | None = None) -> "StateDir":
        """Return the folder that `locate` gives, unless it is a stranger's or a copy."""
        folder = cls.locate(context, path, start=start)
        if folder.path.is_dir() and is_state_folder(folder.path):
            folder._verify()
        return folder

    @classmethod
    def locate(cls, context: Context, path: FilePath | None = None, *, start: Path | None = None) -> "StateDir":
        """Return the folder that is named, or else the nearest at or above `start`, or else a new one there."""
        if named := path or context.env.get("AGENT_BRIDGE_DIR"):
            return cls(named, context)
        here = start or context.cwd
        for project in (here, *here.parents):
            candidate = project / FOLDER_NAME
            # Someone else's folder, in a shared place such as /tmp, must not be given our keys.
            if candidate.is_dir() and files.is_mine(candidate):
                return cls(candidate, context)
        return cls(here / FOLDER_NAME, context)

    @property
    def project(self) -> Path:
        return self.path.parent if self.path.name == FOLDER_NAME else self.context.cwd

    def downed_at(self) -> int:
        """Return when `down` last stopped the folder's processes, or zero."""
        moment = self.daemon.read().get("downed_at")
        return moment if isinstance(moment, int) else 0

    def is_down(self) -> bool:
        """Tell whether `down` has run, and no daemon has started since."""
        started_at = self.daemon.read().get("started_at")
        return self.downed_at() > (started_at if isinstance(started_at, int) else 0)

    def has_daemon_died(self) -> bool:
        """Tell whether a daemon has run, and has neither finished its work nor been stopped by `down`."""
        status = self.daemon.read()
        is_gone = "started_at" in status and not locks.is_held(self.daemon.lock)
        return is_gone and not (status.get("is_done") or self.is_down() or self.daemon.is_being_changed())

    def create(self) -> None:
        origin.refuse_if_nested(self.path)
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
            location.record(self.context, self.path)
        files.make_folder(self.path / "outbox")

    def adopt(self) -> list["StateDir"]:
        """Make this folder the one in use, on its user's word. Returns the copies that it has taken over from."""
        if not (self.path.is_dir() and is_state_folder(self.path)):
            raise BridgeError("no_bridge", "This project has no state folder.", _START)
        origin.refuse_if_nested(self.path)
        origin.refuse_if_tracked(self.context, self.path)
        self._make_private()
        former = self._copies_in_use()
        for copy in former:
            location.record_takeover(copy, self.path)
        self._settle_here()
        return [StateDir(copy, self.context) for copy in former]

    def _verify(self) -> None:
        origin.refuse_if_tracked(self.context, self.path)
        recorded = location.recorded(self.path)
        actual = location.actual(self.path)
        if recorded == actual:
            with suppress(BridgeError):
                attachments.keep_all_inert(self.path)
            return
        origin.refuse_if_nested(self.path)
        if recorded.inode != actual.inode:
            origin.refuse_unless_made_here(self.context, self.path)
        for copy in self._copies_in_use():
            raise location.not_in_use(self.context, self.path, copy)
        if self.peer_ids(services=True):
            # On a full or read-only disk the mail can still be read, and the next command tries this again.
            with suppress(BridgeError):
                self._settle_here()

    def _copies_in_use(self) -> list[Path]:
        """Return the other folders that hold one of this folder's peers, while it is still in its bridge."""
        found = [
            copy
            for peer_id in self.peer_ids(services=True)
            for copy in location.other_copies(self.context, self.path, peer_id)
            if not PeerDir(StateDir(copy, self.context), peer_id).ended
        ]
        return list(dict.fromkeys(found))

    def _settle_here(self) -> None:
        """Do what a folder needs once: after an upgrade from 0.1.0, a move or a restore."""
        attachments.make_all_inert(self.path)
        self._ignore_in_git()
        location.record(self.context, self.path, self.peer_ids())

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

    def add_peer(self, identity: Identity, role: str, *, is_service: bool = False) -> PeerDir:
        """Save a new peer's keys. It counts as a peer only once its journal has a roster that names it."""
        self.create()
        path = files.make_folder(self.path / "peers" / identity.peer_id, parents=True)
        files.write_json(path / "keys.json", {"secret": base64(identity.secret)})
        if is_service:
            files.write(path / _SERVICE_MARK, role.encode())
        peer_dir = PeerDir(self, identity.peer_id)
        with peer_dir.journal.transaction():
            peer_dir.state.peer_id = identity.peer_id
            peer_dir.state.role = role
            peer_dir.state.is_service = is_service
        return peer_dir

    def peer_ids(self, *, services: bool = False) -> list[str]:
        """Return the ids of the peers here. Service peers are left out by default, as a folder may hold a hundred."""
        folders = [journal.parent for journal in self.path.glob("peers/*/journal.db")]
        if not services:
            folders = [folder for folder in folders if not (folder / _SERVICE_MARK).exists()]
        return sorted(folder.name for folder in folders if PEER_ID.fullmatch(folder.name))

    def peer_dirs(self, *, services: bool = False) -> Iterator[PeerDir]:
        """Yield everyone who has keys here, also those whose pairing never finished."""
        return (PeerDir(self, peer_id) for peer_id in self.peer_ids(services=services))

    def peers(self, *, services: bool = False) -> list[PeerDir]:
        """Return those who have joined a bridge, the oldest first."""
        joined = [peer_dir for peer_dir in self.peer_dirs(services=services) if peer_dir.joined_at]
        return sorted(joined, key=lambda peer_dir: peer_dir.joined_at)

    def service_roles(self) -> list[str]:
        """Return the roles of the service peers, without opening their journals."""
        return [mark.read_text(errors="replace") for mark in self.path.glob(f"peers/*/{_SERVICE_MARK}")]

    def service_role(self, peer_id: str) -> str:
        """Return one service peer's role, without opening its journal."""
        mark = self.path / "peers" / peer_id / _SERVICE_MARK
        with files.writing(mark):
            return mark.read_text(errors="replace")

    def services(self, role: str | None = None) -> Iterator[PeerDir]:
        """Yield the service peers that have keys here, or only those with one role."""
        for mark in sorted(self.path.glob(f"peers/*/{_SERVICE_MARK}")):
            if role in (None, mark.read_text(errors="replace")) and mark.with_name("journal.db").exists():
                yield PeerDir(self, mark.parent.name)

    def pick(self, wanted: str | None = None) -> PeerDir:
        """Return the peer that a role or the start of an id names. With neither, it is the folder's only one."""
        wanted = wanted or self.context.env.get("AGENT_BRIDGE_AS") or None
        everyone = self.peers(services=wanted is not None)
        matches = _matching(everyone, wanted)
        if not matches and not (wanted and everyone):
            raise self._no_bridge()
        if not matches:
            fix = f"Use one of: {_choices(_current(everyone) or everyone)}"
            raise BridgeError("unknown_peer", "No peer in this folder matches --as.", fix)
        current = _current(matches)
        if len(current) > 1:
            raise BridgeError("which_peer", "This folder holds several peers.", f"Add one of: {_choices(current)}")
        peer_dir = (current or matches)[-1]
        if caller.own_agent(self.context) not in (None, peer_dir.role):
            raise BridgeError("not_allowed", "An agent's runner can act only as its agent.", "Leave out --as.")
        peer_dir.picked_by = wanted
        return peer_dir

    def _no_bridge(self) -> BridgeError:
        """Return the error for a folder with no peer. Git does not carry a state folder into a new worktree."""
        worktrees = git.in_other_worktrees(self.context, self.project) if self.project.is_dir() else ()
        for worktree in worktrees:
            with suppress(BridgeError):
                other = StateDir.find(self.context, start=worktree)
                for peer_dir in _current(other.peers()):
                    return BridgeError(
                        "no_bridge",
                        f"This worktree is not in a bridge, but the checkout {other.project} is, as {peer_dir.role}.",
                        f"To use that bridge from here, set AGENT_BRIDGE_DIR to {shell.quote(str(other.path))}"
                        " for each command. For a bridge of this worktree's own, run `agent-bridge host` or `connect`.",
                    )
        return BridgeError("no_bridge", "This project is not in a bridge.", _START)


def _matching(peers: list[PeerDir], wanted: str | None) -> list[PeerDir]:
    if wanted is None:
        return [peer_dir for peer_dir in peers if not peer_dir.is_service]
    if wanted.startswith("peer_"):
        return [peer_dir for peer_dir in peers if peer_dir.peer_id.startswith(wanted)]
    return [peer_dir for peer_dir in peers if peer_dir.role == names.slug(wanted, "role")]


def _current(peers: list[PeerDir]) -> list[PeerDir]:
    return [peer_dir for peer_dir in peers if not peer_dir.ended]


def _choices(peers: list[PeerDir]) -> str:
    return ", ".join(f"--as {peer_dir.name_among(peers)}" for peer_dir in peers)
