"""The peer that a project's agents belong to: bringing them into its bridge, and choosing whom else they serve."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.membership import services
from agent_bridge.client.membership.pairing import Applicant
from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.process_records import Kind
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.hosting import supervisor
from agent_bridge.hosting.control import Control
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files, folders
from agent_bridge.tasks.handler import MAILBOXES

from . import budget, profile_folders, program, team_entry
from . import profile as profiles
from .access import Access
from .profile import Profile
from .runners import readiness
from .store import Store

# The role of a folder that has a bridge only for its agents.
_OWNER_ROLE = "owner"


class Owner:
    """One state folder's peer, as the owner of agents. The folder need not be in a bridge yet.

    It holds nothing open, so any thread may call it.
    """

    def __init__(self, state_dir: StateDir, peer: str | None) -> None:
        """`peer` is a role or an id, for a folder that holds several."""
        self.state_dir = state_dir
        self._peer = peer

    def has(self, profile: Profile) -> bool:
        """Return whether this project is the one that last created or started an agent."""
        return profile_folders.belongs_to(profile.path, self.state_dir.path)

    def open_mailbox(self) -> Mailbox:
        """Open the owner's mailbox. A folder that is in no bridge hosts one on loopback first."""
        if peer_dir := self.find():
            if peer_dir.is_host:
                supervisor.await_setup(Control(self.state_dir.path))
            return MAILBOXES.open(peer_dir)
        from agent_bridge.hosting import host  # It loads the relay's storage, which is seldom needed here.

        network = host.Network(local=True)
        return host.host(MAILBOXES, self.state_dir, Applicant(_OWNER_ROLE), network, private=False).mailbox

    @contextmanager
    def creating(self, name: str) -> Iterator[Profile]:
        """Yield the empty profile of a new agent of this project. If the block fails, nothing is left behind."""
        context = self.state_dir.context
        with profile_folders.claiming(context):
            profile = profiles.own(context, names.role(name))
            if profile.file.exists():
                fix = f"Change it with `agent-bridge agent update {profile.name}`, or pick another name."
                raise BridgeError("agent_exists", f"There is an agent called {profile.name} already.", fix)
            is_new_folder = not profile.path.exists()
            files.make_folder(profile.path)
            profile.process.update(folder=str(self.state_dir.path))
        try:
            yield profile
        except BaseException:
            if is_new_folder:
                folders.delete(profile.path)
            else:
                files.remove(profile.file)
            raise

    def profile_for_program(self, name: str, settings: Mapping[str, Any]) -> Profile:
        """Return the profile of the agent that this Python program is, with its settings. It is made if need be.

        A key that `agent-bridge.toml` sets stays as it is. Another project's agent is taken only if that has let it go.
        """
        context = self.state_dir.context
        profile = Profile(context, name)
        if (started_as := program.started_as(context)) not in (None, profile.name):
            cause = f"This program was started as the agent {started_as}, and it serves {profile.name}."
            raise BridgeError("bad_name", cause, "Use the same name in agent-bridge.toml and in Agent(…).")
        if not profile.file.exists() or self._is_wanted_elsewhere(profile):
            with self.creating(name) as profile:
                self.configure(profile, {"runner": "none", **settings}, None)
            return profile
        entry = team_entry.current(profile)
        from_the_file = {key.partition(".")[0] for key in entry.given} if entry else set()
        if own := {key: value for key, value in settings.items() if key not in from_the_file}:
            # Starting the program again is not a choice of whoever has taken an allowed role since.
            self.configure(profile, own, None, chooses_again=False)
        return profile

    def take_on(self, profile: Profile, code: str | None) -> None:
        """Have a new agent join the bridge, on the host or with a code."""
        peer_dir = self.find()
        if peer_dir is None:
            if code:
                # A code is of no use without a bridge, and these calls raise the reason why there is none.
                self.state_dir.pick(self._peer).require_membership()
        elif code or peer_dir.is_host:
            with closing(MAILBOXES.open(peer_dir)) as mailbox:
                # With the relay down, the host's agent joins when it is started.
                if code or mailbox.engine.try_sync():
                    self._pair(profile, mailbox, code)

    def admit(self, profile: Profile, mailbox: Mailbox, code: str | None) -> PeerDir:
        """Return the agent's peer in the owner's bridge, which it joins first if need be."""
        # Reading the settings raises if they are wrong, before anything is changed.
        profile.settings()
        self.refuse_if_in_another_team(profile)
        elsewhere = profile.status().state_folder
        if elsewhere and profile.process.pid() and not self.has(profile):
            fix = f"Stop it first: agent-bridge agent stop {profile.name}. Or create this project's own of that name."
            raise BridgeError("agent_elsewhere", f"{profile.name} is running for {elsewhere.parent}.", fix)
        return self._pair(profile, mailbox, code)

    def refuse_if_in_another_team(self, profile: Profile) -> None:
        """Raise for an agent that another project's `agent-bridge.toml` has. It is not to be taken or deleted here."""
        elsewhere = profile.status().state_folder
        if elsewhere and files.exists(elsewhere) and team_entry.current(profile) and not self.has(profile):
            cause = f"This project has no {profile.name}. The one that there is belongs to {elsewhere.parent}."
            raise BridgeError("agent_elsewhere", cause, "Run this there, or create this project's own of that name.")

    def configure(
        self,
        profile: Profile,
        settings: Mapping[str, Any],
        prompt: str | None,
        add_allow: Sequence[str] = (),
        *,
        chooses_again: bool = True,
    ) -> None:
        """Write a profile, and record who holds the roles that it is allowed to serve.

        Without `chooses_again`, a role that was allowed already keeps the holders that it had.
        """
        chosen = [*profiles.listed(settings.get("allow") or ()), *add_allow]
        owners = self._owners_of(profile)
        is_unsettled = False
        if profile.file.exists():
            Access(profile).upgrade(profile.peer_dir())
            is_unsettled = Access(profile).is_unsettled()
        if is_unsettled or set(chosen) - {"*"}:
            _fetch_rosters(owners)
        if is_unsettled and owners:
            Access(profile).settle(owners[0])
        profile.write(settings, prompt, add_allow)
        access = Access(profile)
        access.upgrade(None)
        access.choose(chosen, [owner.roster() for owner in owners], again=chooses_again)

    def cautions(self, profile: Profile) -> list[str]:
        """Return a warning for each allowed role that is not served, and for each setting that misleads."""
        access = Access(profile)
        access.upgrade(profile.peer_dir())
        owners = self._owners_of(profile)
        warnings = access.cautions(owners[0] if owners else None)
        if misplaced := Store(profile).memory.location.caution():
            warnings.append(misplaced)
        # Settings that cannot be read are reported as the agent's state.
        with suppress(BridgeError):
            if misleading := readiness.warning(profile.name, profile.settings()):
                warnings.append(misleading)
            warnings += budget.warnings(Store(profile), profile.settings())
        return warnings

    def find(self) -> PeerDir | None:
        """Return the owner's peer, or None if the folder is in no bridge."""
        if all(peer_dir.ended for peer_dir in self.state_dir.peers()):
            return None
        peer_dir = self.state_dir.pick(self._peer)
        peer_dir.require_membership()
        return peer_dir

    def _is_wanted_elsewhere(self, profile: Profile) -> bool:
        """Tell whether an agent is another project's, which runs it or has not stopped it for good."""
        status = profile.status()
        if status.state_folder is None or self.has(profile) or not files.exists(status.state_folder):
            return False
        record = process_records.find(profile.context, str(status.peer_id), Kind.AGENT)
        return bool(record or profile.process.pid() or team_entry.current(profile))

    def _pair(self, profile: Profile, mailbox: Mailbox, code: str | None) -> PeerDir:
        Access(profile).upgrade(profile.peer_dir())
        peer_dir = services.pair(mailbox, profile.name, code)
        peer_dir.state.description = profile.settings().description
        if not profile.process.pid():
            profile.process.update(folder=str(self.state_dir.path), peer_id=peer_dir.peer_id)
        return peer_dir

    def _owners_of(self, profile: Profile) -> list[PeerDir]:
        """Return the agent's owner in the bridge that it is in, and this folder's peer if that is another."""
        found = {}
        agent = profile.peer_dir()
        if agent and not agent.ended:
            owner_id = agent.state.owner
            if owner_id and owner_id in agent.state_dir.peer_ids():
                found[owner_id] = PeerDir(agent.state_dir, owner_id)
        with suppress(BridgeError):
            if own := self.find():
                found[own.peer_id] = own
        return list(found.values())


def _fetch_rosters(owners: Sequence[PeerDir]) -> None:
    for owner in owners:
        with closing(MAILBOXES.open(owner)) as mailbox:
            mailbox.engine.try_sync()
