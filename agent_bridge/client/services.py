"""Service peers: those that a person's peer keeps in its folder, with nobody at their keyboard."""

import dataclasses
from contextlib import closing, suppress

from agent_bridge.protocol.codes import Code
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Entry, Member
from agent_bridge.system.locks import Lock

from . import membership, pairing
from .courier import Courier
from .folder import Home
from .records import Departure

# The setting for the peer that brought it in.
OWNER = "owner"
_PAIRING_SECONDS = 120


def was_given_role(home: Home, member: Member) -> bool:
    """Return whether the host chose this peer's role: it is the host, or its code named the role."""
    roster = home.roster()
    if member.id == roster.host:
        return True
    joined = Entry(home.journal.entries(member.joined, 1)[0])
    return roster.invites[joined.locator].role == member.role


def pair(courier: Courier, role: str, code: str | None, *, observer: bool = False) -> Home:
    """Return the folder's service with this role in the courier's bridge, which joins first if it has not yet.

    An `observer` is of use only if its code named its role. One that version 0.1.0 admitted otherwise is replaced.
    """
    home, lock = courier.home, Lock(courier.home.folder.path / "pairing.lock")
    home.require_membership()
    if not lock.acquire(_PAIRING_SECONDS):
        raise BridgeError("pairing_busy", "Another command is pairing in this folder.", "Let it finish.")
    try:
        courier.try_sync()
        # A service may have been kicked while it was not running.
        present = [one for one in membership.services_of(home, role) if home.roster().is_present(one.peer_id)]
        for known in present:
            known.journal.set("address", str(home.address))
            if not observer or was_given_role(home, home.roster().members[known.peer_id]):
                known.journal.set(OWNER, known.journal.get(OWNER) or home.peer_id)
                return known
        if not observer and any(member.role == role for member in home.roster().present):
            raise BridgeError("role_taken", f"A peer in this bridge has the role {role} already.", "Pick another name.")
        if code is None and not home.is_host:
            line = f"agent-bridge code --role {role}" + (" --observer" if observer else "")
            fix = f"Ask the host for one with `{line}`, and pass it as --code."
            cause = f"Only the host can let {role} in without a code."
            if present:
                cause = f"This {role} joined with a code that did not name its role, so the peers do not follow it."
            raise BridgeError("needs_code", cause, fix)
        parsed = Code.parse(code) if code is not None else membership.invite(courier, role, observer=observer)[0]
        applicant = pairing.Applicant(role, service=True, observer=observer)
        with closing(pairing.connect(home.folder, home.address, parsed, applicant)[0]) as joined:
            joined.journal.set(OWNER, home.peer_id)
            for replaced in present:
                with closing(Courier(replaced)) as own:
                    membership.leave(own, force=True)
            courier.try_sync()
            return joined.home
    finally:
        lock.release()


def leave_together(courier: Courier, *, force: bool) -> Departure:
    """For a peer that is not the host. Nobody would be left to look after its services."""
    departure = membership.leave(courier, force=force)
    for service in membership.services_of(courier.home):
        with closing(Courier(service)) as own, suppress(BridgeError):
            membership.leave(own, force=force)
    return departure


def hear_of_close(home: Home, departure: Departure) -> Departure:
    """For the host's services. One that is not running would keep the relay waiting for it."""
    for service in membership.services_of(home):
        with closing(Courier(service)) as own:
            if not own.try_sync():
                own.intake.finish("closed")
    mine = {service.peer_id for service in home.folder.services()}
    return dataclasses.replace(departure, waiting=tuple(one for one in departure.waiting if one.peer_id not in mine))
