"""Service peers: those that a person's peer keeps in its folder, with nobody at their keyboard."""

import dataclasses
from contextlib import closing, suppress

from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol.codes import Code
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Entry, Member
from agent_bridge.records import Departure
from agent_bridge.states import Ending
from agent_bridge.system.locks import Lock

from . import changes, pairing

_PAIRING_SECONDS = 120


def was_given_role(peer_dir: PeerDir, member: Member) -> bool:
    """Return whether the host chose this peer's role: it is the host, or its code named the role."""
    roster = peer_dir.roster()
    if member.id == roster.host:
        return True
    joined = Entry(peer_dir.journal.entries.raw(member.joined, 1)[0])
    return roster.invites[joined.locator].role == member.role


def pair(mailbox: Mailbox, role: str, code: str | None, *, observer: bool = False) -> PeerDir:
    """Return the folder's service with this role in the mailbox's bridge, which joins first if it has not yet.

    An `observer` is of use only if its code named its role. One that version 0.1.0 admitted otherwise is replaced.
    """
    mailbox.peer_dir.require_membership()
    lock = Lock(mailbox.peer_dir.state_dir.path / "pairing.lock")
    if not lock.acquire(_PAIRING_SECONDS):
        raise BridgeError("pairing_busy", "Another command is pairing in this folder.", "Let it finish.")
    try:
        return _pair(mailbox, role, code, observer=observer)
    finally:
        lock.release()


def leave_together(mailbox: Mailbox, *, force: bool) -> Departure:
    """Leave, as a peer that is not the host, and take its services along. Nobody would be left to look after them."""
    departure = changes.leave(mailbox, force=force)
    for service in changes.services_of(mailbox.peer_dir):
        with closing(mailbox.for_peer(service)) as own, suppress(BridgeError):
            changes.leave(own, force=force)
    return departure


def hear_of_close(mailbox: Mailbox, departure: Departure) -> Departure:
    """Have the host's services fetch the close. One that is not running would keep the relay waiting for it."""
    for service in changes.services_of(mailbox.peer_dir):
        with closing(mailbox.for_peer(service)) as own:
            if not own.engine.try_sync():
                own.engine.inbound.finish(Ending.CLOSED)
    own_services = {service.peer_id for service in mailbox.peer_dir.state_dir.services()}
    waiting = tuple(peer for peer in departure.waiting if peer.peer_id not in own_services)
    return dataclasses.replace(departure, waiting=waiting)


def _pair(mailbox: Mailbox, role: str, code: str | None, *, observer: bool) -> PeerDir:
    """Do the work of `pair`, with its lock held."""
    owner = mailbox.peer_dir
    mailbox.engine.try_sync()
    # A service may have been kicked while it was not running.
    present = [service for service in changes.services_of(owner, role) if owner.roster().is_present(service.peer_id)]
    for known in present:
        known.state.address = str(owner.address)
        if not observer or was_given_role(owner, owner.roster().members[known.peer_id]):
            known.state.owner = known.state.owner or owner.peer_id
            return known
    # A service whose pairing was interrupted may have got in without hearing so, and `connect` takes that one up.
    own_ids = {service.peer_id for service in owner.state_dir.services(role)}
    if not observer and any(member.role == role and member.id not in own_ids for member in owner.roster().present):
        raise BridgeError("role_taken", f"A peer in this bridge has the role {role} already.", "Pick another name.")
    if code is not None:
        parsed = Code.parse(code)
    elif owner.is_host:
        parsed, _ = changes.invite(mailbox, role, observer=observer)
    else:
        raise _needs_code(role, observer=observer, is_replacement=bool(present))
    applicant = pairing.Applicant(role, service=True, observer=observer)
    joined = pairing.connect(mailbox.mailboxes, owner.state_dir, owner.address, parsed, applicant).mailbox
    joined.close()
    joined.peer_dir.state.owner = owner.peer_id
    for replaced in present:
        with closing(mailbox.for_peer(replaced)) as own:
            changes.leave(own, force=True)
    mailbox.engine.try_sync()
    return joined.peer_dir


def _needs_code(role: str, *, observer: bool, is_replacement: bool) -> BridgeError:
    line = f"agent-bridge code --role {role}" + (" --observer" if observer else "")
    cause = f"Only the host can let {role} in without a code."
    if is_replacement:
        cause = f"This {role} joined with a code that did not name its role, so the peers do not follow it."
    return BridgeError("needs_code", cause, f"Ask the host for one with `{line}`, and pass it as --code.")
