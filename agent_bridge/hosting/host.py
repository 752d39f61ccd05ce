"""What `host` does: it creates a bridge or takes up the folder's own, on this machine's relay or on a team's.

A bridge that was on another relay moves. Its peers then mend the new relay, as they do one that has been restored.
"""

import shutil
from contextlib import closing
from typing import NamedTuple

from agent_bridge.client.mailbox.mailbox import Mailbox, Mailboxes
from agent_bridge.client.membership import changes, pairing, roles
from agent_bridge.client.membership.pairing import Applicant
from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.process_records import Kind
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.config import env
from agent_bridge.protocol.address import Address, parse_address
from agent_bridge.protocol.errors import BridgeError

from . import address_changes, addresses, startup, stopped_relay, supervisor
from .control import Actual, Control
from .network_flags import Network

__all__ = ["Hosting", "Network", "current_host", "host"]

_UNKNOWN_HISTORY = (
    "This machine has no record of this bridge's roster. If this folder came from a backup, later joins and kicks are"
    " unknown here until a peer that saw them connects. Have every peer run `agent-bridge status` before anyone uses a"
    " code, and before you send, kick or close."
)
_ASK_FOR_TOKEN = "Ask the relay's operator for its token, and set AGENT_BRIDGE_RELAY_TOKEN to it."
_CHECK_ADDRESS = "Check the address, and that the relay is running."


class Hosting(NamedTuple):
    """The host's mailbox, and what setting it up came to."""

    mailbox: Mailbox
    relay_pid: int | None
    """None on a team's relay."""
    moved: bool
    """Whether the address has changed, so that peers which had joined may need `resume`."""
    role_inferred: bool
    warnings: list[str]


def host(mailboxes: Mailboxes, folder: StateDir, applicant: Applicant, flags: Network, *, private: bool) -> Hosting:
    """Return once a relay serves the folder's bridge. A `private` host gets no copies of the others' messages."""
    applicant = applicant.checked()
    flags.check()
    return _HostSetup(mailboxes, folder, applicant, flags, private=private).run()


def current_host(folder: StateDir) -> PeerDir | None:
    """Return the folder's peer that hosts an open bridge, if it has one."""
    return next((peer_dir for peer_dir in folder.peers() if not peer_dir.ended and peer_dir.is_host), None)


class _HostSetup:
    """One call of `host`. Only the caller's thread uses it."""

    def __init__(
        self, mailboxes: Mailboxes, folder: StateDir, applicant: Applicant, flags: Network, *, private: bool
    ) -> None:
        self._mailboxes = mailboxes
        self._folder = folder
        self._applicant = applicant
        self._flags = flags
        self._is_private = private
        self._control = Control(folder.path)
        self._inferred_role: str | None = None

    def run(self) -> Hosting:
        recovery_warnings = self._recover_from_backup()
        existing = current_host(self._folder)
        if not (existing or self._applicant.role):
            # The role is inferred before anything is created, so that a refusal leaves nothing behind.
            self._inferred_role = roles.infer(self._folder.project)
        if self._goes_to_team_relay(existing):
            return self._host_on_team_relay(existing)
        hosting = self._host_on_own_relay()
        if existing:
            hosting.mailbox.engine.inbound.copy_roster()
        return hosting._replace(warnings=hosting.warnings + recovery_warnings)

    def _recover_from_backup(self) -> list[str]:
        """Catch up from the roster's copy, in case the folder was restored from a backup. Return warnings."""
        peer_dir = current_host(self._folder)
        if peer_dir is None:
            return []
        with closing(self._mailboxes.open(peer_dir)) as mailbox:
            has_copy = mailbox.engine.inbound.recover_roster()
        if peer_dir.state.is_on_team_relay:
            return []
        if peer_dir.ended:
            with supervisor.setting_up(self._control):
                stopped_relay.close_bridge(self._control, peer_dir)
            return ["This folder's last bridge has been closed since its backup was made, so this is a new one."]
        return [] if has_copy else [_UNKNOWN_HISTORY]

    def _goes_to_team_relay(self, existing: PeerDir | None) -> bool:
        """Return whether the flags name a team's relay, or leave a bridge on the one that it is on."""
        if self._flags.relay is not None:
            return True
        if existing is None or not existing.state.is_on_team_relay:
            return False
        if self._flags != Network(port=self._flags.port):
            return False
        if self._flags.port is not None:
            fix = "Drop --port, or add --local, --lan or --tunnel NAME to move it to this machine."
            raise BridgeError("usage", "This bridge is on a team's relay, so it has no port here.", fix)
        return True

    def _host_on_own_relay(self) -> Hosting:
        control = self._control
        self._folder.create()
        with supervisor.setting_up(control):
            # Look again, since another `host` may have created the bridge while this one waited for the lock.
            existing = current_host(self._folder)
            old_addresses = addresses.of_own_relay(control)
            if control.is_outdated():
                supervisor.stop(control)
            if existing:
                stopped_relay.restore_roster(control, existing)
            actual, warnings = startup.start(self._folder.context, control, self._flags, has_bridge=bool(existing))
            is_moved = existing is not None and addresses.of_own_relay(control) != old_addresses
            has_new_url = self._note_tunnel_address(actual)
            if existing and has_new_url:
                is_moved = True
                warnings.append(f"The tunnel has a new address. {address_changes.STALE_LINKS}")
            loopback = addresses.loopback(actual)
            if existing:
                warnings += self._ignored_flag_warnings(existing)
                if existing.state.is_on_team_relay:
                    warnings.append(self._fetch_from_team_relay(existing))
            peer_dir = existing or self._create_bridge(loopback)
            changes.move(peer_dir, loopback)
            peer_dir.state.is_on_team_relay = False
            mailbox = self._mailboxes.open(peer_dir)
            pairing.register(peer_dir, mailbox.engine.relay.transport(), control.token())
            process_records.remember(peer_dir, Kind.RELAY, actual.pid)
        mailbox.engine.sync()
        return Hosting(mailbox, actual.pid, is_moved, self._inferred_role is not None, warnings)

    def _note_tunnel_address(self, actual: Actual) -> bool:
        """Return whether the tunnel's address has changed since the last `host`, which it can do by itself."""
        url = actual.tunnel_url
        return url is not None and address_changes.note_printed(self._control, self._folder.context, url)

    def _host_on_team_relay(self, existing: PeerDir | None) -> Hosting:
        """Put the bridge on a team's relay. Nothing is left running on this machine."""
        url = self._flags.relay
        address = existing.address if existing and url is None else parse_address(url or "")
        was_on_own_relay = existing is not None and not existing.state.is_on_team_relay
        is_moved = existing is not None and (was_on_own_relay or existing.address != address)
        token = env.relay_token(self._folder.context)
        if not token and (is_moved or existing is None):
            raise BridgeError("no_token", "Creating a bridge on a team's relay needs its token.", _ASK_FOR_TOKEN)
        peer_dir = existing or self._create_bridge(address)
        if token:
            self._register_at_team_relay(peer_dir, address, token, is_new=existing is None)

        warnings = self._ignored_flag_warnings(peer_dir)
        if was_on_own_relay:
            self._fetch_from_own_relay(peer_dir)
        elif is_moved:
            warnings.append(self._fetch_from_team_relay(peer_dir))
        changes.move(peer_dir, address)
        peer_dir.state.is_on_team_relay = True
        if was_on_own_relay:
            with supervisor.setting_up(self._control):
                supervisor.stop(self._control)
                stopped_relay.delete_bridge(self._control, peer_dir)
        mailbox = self._mailboxes.open(peer_dir)
        mailbox.engine.sync()
        return Hosting(mailbox, None, is_moved, self._inferred_role is not None, warnings)

    def _create_bridge(self, address: Address) -> PeerDir:
        role = self._applicant.role or self._inferred_role or roles.infer(self._folder.project)
        return pairing.create_bridge(self._folder, address, role, self._applicant.name, observer=not self._is_private)

    def _register_at_team_relay(self, peer_dir: PeerDir, address: Address, token: str, *, is_new: bool) -> None:
        """Tell a team's relay of the bridge. If that fails, a new bridge is deleted again."""
        try:
            with closing(self._mailboxes.connect(address, lambda: _CHECK_ADDRESS)) as transport:
                pairing.register(peer_dir, transport, token)
        except BridgeError as error:
            if is_new:
                shutil.rmtree(peer_dir.path)
            if error.code in ("not_allowed", "rate_limited"):
                cause = f"The relay at {address} did not accept the token."
                raise BridgeError("wrong_token", cause, _ASK_FOR_TOKEN) from None
            raise

    # Before a move, the host syncs with the old relay, which may hold the only word of a peer that has joined.

    def _fetch_from_own_relay(self, peer_dir: PeerDir) -> None:
        """Sync with the folder's own relay. If that is down, start it for this, on loopback only."""
        control = self._control
        with closing(self._mailboxes.open(peer_dir)) as mailbox:
            with supervisor.setting_up(control):
                if not control.is_running():
                    loopback_only = control.wanted()._replace(lan=False, tunnel=None, tunnel_path=None)
                    startup.restart(control, mailbox, loopback_only)
            mailbox.engine.sync()

    def _fetch_from_team_relay(self, peer_dir: PeerDir) -> str:
        """Sync with the team's relay if it answers, and return a warning about the peers that are left there."""
        with closing(self._mailboxes.open(peer_dir)) as mailbox:
            if mailbox.engine.try_sync():
                return "The old relay still answers peers, so they get no error until they resume. Tell each of them."
            return "The old relay is unreachable. Whoever joined lately pairs again."

    def _ignored_flag_warnings(self, peer_dir: PeerDir) -> list[str]:
        """Return a warning if the caller asked for a change to what the bridge's first entry has fixed."""
        member = peer_dir.roster().members[peer_dir.peer_id]
        changes_role = self._applicant.role not in (None, member.role)
        changes_name = self._applicant.name not in (None, member.name)
        changes_privacy = self._is_private and member.observer
        if not (changes_role or changes_name or changes_privacy):
            return []
        return [
            f"This bridge exists already, with you as {member.role}. To change --role, --name or --private,"
            f" first run: {peer_dir.command('close')}"
        ]
