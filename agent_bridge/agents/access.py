"""Whom an agent serves.

A peer picks its own role, so a role in `allow` does not stand for whoever has it. It stands for the peers that held
it when the owner allowed it, for those to whom the host gave it, and for the folder's own agents. A role is *settled*
once those first holders have been recorded.
"""

from collections.abc import Iterable

from agent_bridge.client.membership import services
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.presentation import plain
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Member, Roster

from . import profile as profiles
from .profile import Profile
from .store import Store


class Access:
    """One agent's allow list, resolved to peers. It keeps nothing in memory, so any thread may call it.

    A `peer_dir` is that of the agent or of its owner, and is there for its roster.
    """

    def __init__(self, profile: Profile, store: Store | None = None) -> None:
        self._profile = profile
        self._store = store or Store(profile)
        self._recorded = self._store.allowed

    def serves(self, peer_dir: PeerDir, member: Member) -> bool:
        """Return whether `allow` covers this peer."""
        if member.kicked:
            return False
        allowed = self._allowed() or ()
        if "*" in allowed or any(member.id.startswith(entry) for entry in allowed if _is_peer_id(entry)):
            return True
        if member.role not in allowed:
            return False
        return (
            self._recorded.has(member.role, member.id)
            or services.was_given_role(peer_dir, member)
            or (member.service and peer_dir.shares_folder_with(member.id))
            or (not self._recorded.is_settled(member.role) and self._joined_before_the_edit(peer_dir, member))
        )

    def is_readable(self) -> bool:
        """Return whether the allow list can be read. If it cannot, nobody but the owner is served."""
        return self._allowed() is not None

    def has_allowed_role(self, member: Member) -> bool:
        """Return whether a peer has a role that is in `allow`, whether or not that role stands for it."""
        return not member.kicked and member.role in (self._allowed() or ())

    def choose(self, allowed: Iterable[str], rosters: Iterable[Roster], *, again: bool) -> None:
        """Record who holds the roles that the owner has just allowed, and with `again`, those allowed before too."""
        present = [member for roster in rosters for member in roster.present]
        roles = _roles(names.slug(entry, "role") for entry in allowed if entry != "*")
        with self._store.transaction():
            self._recorded.forget(self._removed_roles())
            for role in roles:
                if again or not self._recorded.is_settled(role):
                    self._recorded.settle(role, [member.id for member in present if member.role == role])

    def is_unsettled(self) -> bool:
        """Return whether the list has been edited by hand since it was last accounted for."""
        allowed = self._allowed()
        if allowed is None:
            return False
        roles = _roles(allowed)
        return roles != self._recorded.roles() or not all(map(self._recorded.is_settled, roles))

    def settle(self, peer_dir: PeerDir) -> None:
        """Account for edits by hand: forget the roles that have gone, and record who held the new ones.

        This has to happen before the file is next written, since its time stands for that of the edit.
        """
        if not self.is_unsettled():
            return
        with self._store.transaction():
            self._recorded.forget(self._removed_roles())
            for role in _roles(self._allowed() or ()):
                if not self._recorded.is_settled(role):
                    self._recorded.settle(role, self._holders_at_the_edit(peer_dir, role))

    def upgrade(self, peer_dir: PeerDir | None) -> None:
        """Go on serving the peers that version 0.1.0 served. Call it before the agent's journal hears of any more."""
        if self._recorded.is_upgraded():
            return
        allowed = self._allowed()
        if allowed is None:
            return
        members = peer_dir.roster().members.values() if peer_dir else ()
        with self._store.transaction():
            for member in members:
                if member.role in allowed:
                    self._recorded.add(member.role, member.id)
            self._recorded.mark_upgraded()

    def cautions(self, peer_dir: PeerDir | None) -> list[str]:
        """Return what the owner should know of allowed roles that are not served."""
        present = peer_dir.roster().present if peer_dir else []
        own_agents = {profile.name for profile in profiles.everyone(self._profile.context)}
        found = []
        for role in sorted(_roles(self._allowed() or ())):
            holders = [member for member in present if member.role == role]
            if not holders and role not in own_agents:
                found.append(self._nobody_has(role))
            if peer_dir:
                found += [self.why_not(peer_dir, member) for member in holders if not self.serves(peer_dir, member)]
        return found

    def why_not(self, peer_dir: PeerDir, member: Member) -> str:
        """Tell the owner why a peer with an allowed role is not served, and how to serve it."""
        return (
            f"{self._profile.name} does not serve {plain.marked(member.role)} ({names.short(member.id)}), which picked"
            f" that role itself and was not there when it was allowed. To serve it: {self.allow_line(peer_dir, member)}"
        )

    def allow_line(self, peer_dir: PeerDir, member: Member) -> str:
        """Return the command that adds this peer, and takes nobody away."""
        holders = [other.id for other in peer_dir.roster().present if other.role == member.role]
        peer = member.role if holders == [member.id] else names.short(member.id)
        return f"agent-bridge agent update {self._profile.name} --add-allow {peer}"

    def _nobody_has(self, role: str) -> str:
        return (
            f"No peer is known to have the role {role}. {self._profile.name} will serve one that joins with a code from"
            f" `agent-bridge code --role {role}`, or that you allow once it has joined."
        )

    def _allowed(self) -> tuple[str, ...] | None:
        """Return `allow`, or None for a profile that cannot be read, which lets in nobody."""
        try:
            return self._profile.settings().allow
        except BridgeError:
            return None

    def _removed_roles(self) -> set[str]:
        """Return the roles that are recorded and no longer allowed."""
        allowed = self._allowed()
        return set() if allowed is None else self._recorded.roles() - _roles(allowed)

    def _holders_at_the_edit(self, peer_dir: PeerDir, role: str) -> list[str]:
        holders = [member for member in peer_dir.roster().present if member.role == role]
        return [member.id for member in holders if self._joined_before_the_edit(peer_dir, member)]

    def _joined_before_the_edit(self, peer_dir: PeerDir, member: Member) -> bool:
        # The relay numbers each entry with its time in microseconds.
        joined_at = peer_dir.journal.entries.seq_of(member.joined)
        try:
            edited_at = self._profile.file.stat().st_mtime_ns // 1000 + peer_dir.state.clock_offset * 1000
        except FileNotFoundError:
            return False
        return joined_at is not None and joined_at <= edited_at


def _is_peer_id(entry: str) -> bool:
    return entry.startswith("peer_")


def _roles(allowed: Iterable[str]) -> set[str]:
    return {entry for entry in allowed if entry != "*" and not _is_peer_id(entry)}
