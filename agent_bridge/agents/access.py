"""Whom an agent serves.

A peer picks its own role, so a role in `allow` does not stand for whoever has it. It stands for the peers that held
it when the owner allowed it, which are recorded here, for those to whom the host gave it, and for the folder's
own agents.
"""

from collections.abc import Iterable
from contextlib import suppress

from agent_bridge.client import plain, services
from agent_bridge.client.folder import Home
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Member, Roster

from . import profile as profiles
from .profile import Profile
from .store import Store

# In place of a peer: the role's holders have been recorded, even if there were none.
_SETTLED = ""
# In place of a role: the profile's use by version 0.1.0 has been accounted for.
_ADOPTED = "*"


class Access:
    """One agent's allow list, resolved to peers. It keeps nothing in memory, so any thread may call it."""

    def __init__(self, profile: Profile, store: Store | None = None) -> None:
        self._profile = profile
        self._db = (store or Store(profile)).db

    def serves(self, home: Home, member: Member) -> bool:
        """Return whether `allow` covers this peer. `home` is that of the agent or its owner."""
        allowed = self._allowed() or ()
        if member.kicked:
            return False
        if any(one == "*" or (one.startswith("peer_") and member.id.startswith(one)) for one in allowed):
            return True
        if member.role not in allowed:
            return False
        return (
            self._has(member.role, member.id)
            or services.was_given_role(home, member)
            or (member.service and (home.path.parent / member.id).is_dir())
            or (not self._has(member.role, _SETTLED) and self._joined_before_the_edit(home, member))
        )

    def choose(self, allowed: Iterable[str], rosters: Iterable[Roster], *, again: bool) -> None:
        """Record who holds the roles that the owner has just allowed, and with `again`, those allowed before too."""
        present = [member for roster in rosters for member in roster.present]
        with self._db.transaction():
            self._forget(self._changes()[1])
            for role in _roles(names.slug(one, "role") for one in allowed if one != "*"):
                if again or not self._has(role, _SETTLED):
                    self._record(role, [_SETTLED, *(member.id for member in present if member.role == role)])

    def is_unsettled(self) -> bool:
        """Return whether the list has been edited by hand since it was last accounted for."""
        return any(self._changes())

    def settle(self, home: Home) -> None:
        """Account for edits by hand: forget the roles that have gone, and record who held the new ones.

        This has to happen before the file is next written, since its time stands for that of the edit.
        """
        if not self.is_unsettled():
            return
        with self._db.transaction():
            added, removed = self._changes()
            self._forget(removed)
            for role in added:
                holders = (member for member in home.roster().present if member.role == role)
                self._record(role, [_SETTLED, *(m.id for m in holders if self._joined_before_the_edit(home, m))])

    def adopt(self, home: Home | None) -> None:
        """Go on serving the peers that version 0.1.0 served. Call it before the agent's `home` hears of any more."""
        if self._has(_ADOPTED, _SETTLED) or (allowed := self._allowed()) is None:
            return
        with self._db.transaction():
            for member in home.roster().members.values() if home else ():
                if member.role in allowed:
                    self._record(member.role, [member.id])
            self._record(_ADOPTED, [_SETTLED])

    def cautions(self, home: Home | None) -> list[str]:
        """Return what the owner should know of allowed roles that are not served."""
        name = self._profile.name
        present = home.roster().present if home else []
        own_agents = {one.name for one in profiles.everyone()}
        found = []
        for role in sorted(_roles(self._allowed() or ())):
            holders = [member for member in present if member.role == role]
            if not (holders or role in own_agents):
                found.append(
                    f"No peer is known to have the role {role}. {name} will serve one that joins with a code from"
                    f" `agent-bridge code --role {role}`, or that you allow once it has joined."
                )
            if home:
                found += [self.why_not(home, member) for member in holders if not self.serves(home, member)]
        return found

    def is_unchosen(self, member: Member) -> bool:
        """Return whether a peer that is not served has an allowed role."""
        return not member.kicked and member.role in (self._allowed() or ())

    def why_not(self, home: Home, member: Member) -> str:
        """Tell the owner why a peer with an allowed role is not served, and how to serve it."""
        return (
            f"{self._profile.name} does not serve {plain.marked(member.role)} ({names.short(member.id)}), which picked"
            f" that role itself and was not there when it was allowed. To serve it: {self.command(home, member)}"
        )

    def command(self, home: Home, member: Member) -> str:
        """Return the line that adds this peer, and takes nobody away."""
        holders = [one.id for one in home.roster().present if one.role == member.role]
        peer = member.role if holders == [member.id] else names.short(member.id)
        return f"agent-bridge agent update {self._profile.name} --add-allow {peer}"

    def _allowed(self) -> tuple[str, ...] | None:
        """Return None for a profile that cannot be read, which lets in nobody."""
        with suppress(BridgeError):
            return self._profile.settings().allow
        return None

    def _changes(self) -> tuple[set[str], set[str]]:
        """Return the roles that are allowed and not settled, and those that are recorded and no longer allowed."""
        allowed = self._allowed()
        if allowed is None:
            return set(), set()
        rows = self._db.rows("SELECT role, peer FROM allowed WHERE role != ?", _ADOPTED)
        settled = {role for role, peer in rows if peer == _SETTLED}
        return _roles(allowed) - settled, {role for role, _ in rows} - _roles(allowed)

    def _joined_before_the_edit(self, home: Home, member: Member) -> bool:
        # The relay numbers each entry with its time in microseconds.
        seq = home.journal.db.value("SELECT seq FROM entries WHERE n = ?", member.joined)
        with suppress(FileNotFoundError):
            edited_at = self._profile.file.stat().st_mtime_ns // 1000 + home.journal.clock_offset() * 1000
            return seq is not None and seq <= edited_at
        return False

    def _has(self, role: str, peer: str) -> bool:
        return self._db.row("SELECT 1 FROM allowed WHERE role = ? AND peer = ?", role, peer) is not None

    def _forget(self, roles: Iterable[str]) -> None:
        for role in roles:
            self._db.run("DELETE FROM allowed WHERE role = ?", role)

    def _record(self, role: str, peers: Iterable[str]) -> None:
        for peer in peers:
            self._db.insert("allowed", role=role, peer=peer)


def _roles(allowed: Iterable[str]) -> set[str]:
    return {one for one in allowed if one != "*" and not one.startswith("peer_")}
