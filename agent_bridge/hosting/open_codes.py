"""The codes that could still admit a peer: those in the roster, and those that the host's own relay holds."""

from contextlib import suppress

from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.membership import changes
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol import entries, links, names
from agent_bridge.protocol.errors import BridgeError, Invalid
from agent_bridge.protocol.roster import Entry, Invite, Roster
from agent_bridge.records import OpenCode
from agent_bridge.system import clock

from .control import Control
from .held_invitations import HeldInvitations


def id_of(locator: str) -> str:
    """Return the name under which a code is listed. The code cannot be worked out from it."""
    return names.short(f"code_{locator}")


def listed(mailbox: Mailbox) -> list[OpenCode]:
    """Return the open codes, the first to expire first. It asks the relay, since any may have been used."""
    changes.prepare_as_host(mailbox, "list codes")
    return list(map(_record, _open_invites(mailbox.peer_dir)))


def revoke(mailbox: Mailbox, wanted: str) -> OpenCode:
    """Revoke the one open code that has this id or role, or is this code or link."""
    host = mailbox.peer_dir
    changes.prepare_as_host(mailbox, "revoke a code")
    invite = _find(host, wanted)
    _held(host).revoke(invite.locator)

    def write(roster: Roster) -> bytes | None:
        if _is_used(roster, invite):
            return None
        return entries.write(roster, host.identity, "revoked", clock.now_ms(), locators=[invite.locator])

    # A held code gets an entry too, or a restored backup of its file would open it again.
    mailbox.engine.append(write)
    if _is_used(host.roster(), invite):
        raise _already_used(host, invite)
    return _record(invite)


def after_hosting(host: PeerDir, *, moved: bool) -> list[str]:
    """Revoke the held codes of a bridge that has left its own relay. Return warnings about the long codes."""
    if not moved:
        return []
    warnings = []
    if host.state.is_on_team_relay:
        if lost := _long_ids(_held_invites(host)):
            warnings.append(f"The move has revoked these codes, so make new ones: {lost}")
        _held(host).revoke_all(host.roster().bridge_id)
    if still_open := _long_ids(_open_invites(host)):
        warnings.append(f"If the address has changed, these open codes' links need the new one before #: {still_open}")
    return warnings


def _open_invites(host: PeerDir) -> list[Invite]:
    now = clock.now_ms()
    in_roster = [one for one in host.roster().invites.values() if one.state == "open" and one.expires_at >= now]
    return sorted([*in_roster, *_held_invites(host)], key=lambda invite: invite.expires_at)


def _held_invites(host: PeerDir) -> list[Invite]:
    """Return the held codes that the host's own relay would still write into the roster."""
    roster = host.roster()
    found = []
    for held in _held(host).of_bridge(roster.bridge_id):
        invite = Invite.of(held.entry)
        is_pending = invite.locator not in roster.invites and held.entry.previous in roster.numbers
        if not is_pending or invite.expires_at < clock.now_ms():
            continue
        if not held.is_revoked(map(Entry, host.journal.entries.raw(held.entry.n))):
            found.append(invite)
    return found


def _find(host: PeerDir, wanted: str) -> Invite:
    name = wanted.strip().lower()
    locator = None
    with suppress(Invalid):
        locator = links.code_in(wanted).locator

    with suppress(BridgeError):
        name = name if name.startswith("code_") else names.role(wanted)

    def is_named(invite: Invite) -> bool:
        code_id = id_of(invite.locator)
        is_prefix = name.startswith("code_") and name != "code_" and code_id.startswith(name)
        return invite.locator == locator or code_id == f"code_{name}" or is_prefix

    open_invites = _open_invites(host)
    found = list(filter(is_named, open_invites)) or [invite for invite in open_invites if invite.role == name]
    if len(found) > 1:
        ids = ", ".join(id_of(invite.locator) for invite in found)
        raise BridgeError("ambiguous_code", f"Several open codes match {name}.", f"Name one of: {ids}")
    if found:
        return found[0]
    # Whoever revokes a code that has leaked has to hear that it is too late.
    for invite in reversed(host.roster().invites.values()):
        if invite.state == "used" and is_named(invite):
            raise _already_used(host, invite)
    if any(invite.state == "used" and invite.role == name for invite in host.roster().invites.values()):
        # A role does not say which of its codes is meant, so nothing is known against the peer that has it.
        cause = f"No code for {name} is open. One has been used, which may be an earlier one than you mean."
        raise BridgeError("code_used", cause, f"To see who is in, with their fingerprints: {host.command('status')}")
    cause = "No open code has that id or role. It may have expired, or been revoked."
    raise BridgeError("unknown_code", cause, f"See the open ones: {host.command('code --list')}")


def _is_used(roster: Roster, invite: Invite) -> bool:
    return roster.invites.get(invite.locator, invite).state == "used"


def _already_used(host: PeerDir, invite: Invite) -> BridgeError:
    members = [member for member in host.roster().present if member.id != host.peer_id]
    for member in members:
        if Entry(host.journal.entries.raw(member.joined, 1)[0]).locator == invite.locator:
            fix = f"To remove the peer that used it: {host.command(f'kick {names.short(member.id)}')}"
            return BridgeError("code_used", f"That code has been used, by {member.role}.", fix)
    return BridgeError("code_used", "That code has been used, by a peer that has since gone.", "It admits nobody else.")


def _long_ids(invites: list[Invite]) -> str:
    return ", ".join(f"{id_of(invite.locator)} ({invite.role})" for invite in invites if invite.is_long)


def _held(host: PeerDir) -> HeldInvitations:
    return HeldInvitations(Control(host.state_dir.path))


def _record(invite: Invite) -> OpenCode:
    return OpenCode(
        code_id=id_of(invite.locator),
        for_role=invite.role,
        observer=invite.observer,
        expires_at=clock.to_datetime(invite.expires_at),
    )
