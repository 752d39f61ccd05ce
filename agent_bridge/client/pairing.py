"""Becoming a peer: founding a bridge, or joining one with a code."""

import os
import random
import time
from contextlib import closing, suppress
from typing import NamedTuple

from agent_bridge.protocol import entries, names, request
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.codes import Code
from agent_bridge.protocol.errors import BridgeError, Invalid, Unreachable
from agent_bridge.protocol.keys import SECRET_BYTES, Identity
from agent_bridge.protocol.roster import CODE_REFUSALS, NEW_CODE, Invite, Roster, code_refusal
from agent_bridge.protocol.wire import Call, Update
from agent_bridge.system import clock

from . import roles
from .courier import SYNC_SECONDS, Courier
from .folder import Folder, Home
from .transport import Refused, Transport

# Each round lets in at least one of those who join at the same moment.
_MOST_TRIES = 40
_MOST_PAGES = 200


class Applicant(NamedTuple):
    role: str | None = None
    name: str | None = None
    service: bool = False
    observer: bool = False
    """It is of no use unless its code admits an observer and names its role."""

    def checked(self) -> "Applicant":
        return self._replace(
            role=None if self.role is None else names.role(self.role),
            name=None if self.name is None else names.display_name(self.name),
        )


def found(folder: Folder, address: Address, role: str, name: str | None, *, observer: bool) -> Home:
    """The host's side alone. `register` tells a relay."""
    identity = Identity(os.urandom(SECRET_BYTES))
    home = folder.add_peer(identity, role=role, address=str(address))
    with home.journal.db.transaction():
        home.journal.add_entry(
            0, None, entries.created(identity, clock.now_ms(), role, name or role, observer=observer)
        )
        home.journal.set("joined_at", clock.now_ms())
    return home


def register(home: Home, transport: Transport, token: str) -> None:
    """Safe to repeat, and so also the way to put a bridge back on a relay that has lost it."""
    proof = request.creation_proof(token, home.roster().bridge_id)
    transport.call("create", Call(entries=tuple(home.journal.entries(0, 1)), proof=proof).encode(), {}, SYNC_SECONDS)


def connect(folder: Folder, address: Address, code: Code, applicant: Applicant) -> tuple[Courier, bool]:
    """Returns the new peer's courier, and whether its role was inferred from the project."""
    applicant = applicant.checked()
    fix = "Check the address, and that the host has run `agent-bridge host`. The code is still good."
    # The keys of an earlier try with this code, whose reply may have been lost.
    earlier = list(folder.services(applicant.role) if applicant.service else folder.homes())
    home = next((h for h in earlier if h.journal.get("locator") == code.locator), None)
    with closing(Transport(address, lambda: fix)) as transport:
        if home and home.joined_at and (home.ended or applicant.role not in (None, home.role)):
            raise code_refusal("code_used")
        if home and (courier := _if_joined(home, transport)):
            return courier, False
        for attempt in range(_MOST_TRIES):
            roster, raws = _look_up(transport, code)
            if courier := _earlier_join(earlier, roster, applicant, transport):
                return courier, False
            if applicant.observer:
                _require_appointment(roster.invites[code.locator], str(applicant.role))
            given = applicant.role or roster.invites[code.locator].role
            role = given or roles.infer(folder.project)
            identity = home.identity if home else Identity(os.urandom(SECRET_BYTES))
            raw = entries.joined(
                roster, identity, clock.now_ms(), code, role, applicant.name or role, service=applicant.service
            )
            roster.extend(raw)
            # The keys reach the disk before the relay hears of them.
            home = home or folder.add_peer(identity, role=role, locator=code.locator, service=applicant.service)
            home.journal.set("address", str(address))
            courier = Courier(home)
            courier.intake.absorb(Update(len(roster), roster.head, raws), fetched=False)
            try:
                update = _ask(transport, "join", Call(roster=len(roster), entries=(raw,), locator=code.locator))
            except Refused as refusal:
                if refusal.code != "roster_fork":
                    raise
                time.sleep(random.uniform(0, 0.02 * attempt))
                continue
            home.journal.set("admission", update.proof.hex() if update.proof else None)
            courier.intake.absorb(update, fetched=False)
            if home.joined_at:
                # A hello that the host left waiting, and who is listening.
                courier.try_sync(presence=True)
                return courier, not given
    raise Unreachable("relay_refuses", f"The relay at {address} keeps refusing this peer.", fix)


def leftovers(home: Home) -> tuple[str, ...]:
    """Warnings for this role's peers in older bridges, whose end this folder may never have heard of."""
    return tuple(
        f"This folder is also {other.role} in another bridge. If that one is over: {other.command('close --force')}"
        for other in home.folder.peers()
        if not other.ended and other.role == home.role and other.roster().bridge_id != home.roster().bridge_id
    )


def _require_appointment(invite: Invite, role: str) -> None:
    """Refuse a code that would not make an observing service count as one, before it is used up."""
    fix = f"It is still good. Ask the host for: agent-bridge code --observer --role {role}"
    if not invite.observer:
        raise BridgeError("code_not_observer", "That code does not admit an observer.", fix)
    if invite.role is None:
        raise BridgeError("code_names_no_role", f"That code does not name the role {role}.", fix)


def _look_up(transport: Transport, code: Code) -> tuple[Roster, tuple[tuple[int, bytes], ...]]:
    roster, raws = Roster(), list[tuple[int, bytes]]()
    substituted = BridgeError(
        "wrong_bridge",
        f"The relay at {transport.address} offered a bridge that this code was not made for.",
        "Do not use this address. Tell your user, and check the connect line with the host.",
    )
    for _ in range(_MOST_PAGES):
        update = _ask(transport, "lookup", Call(roster=len(roster), locator=code.locator))
        for _, raw in update.entries:
            try:
                roster = roster.extend(raw)
            except Invalid as error:
                if error.code == "needs_upgrade":
                    raise
                raise substituted from error
        raws += update.entries
        if not update.more:
            break
    invite = roster.invites.get(code.locator)
    if invite is None or invite.key != code.public_key or not code.made_for(roster.bridge_id, invite.mac):
        raise substituted
    invite.check(now=None)
    return roster, tuple(raws)


def _ask(transport: Transport, operation: str, call: Call) -> Update:
    try:
        return transport.call(operation, call.encode(), {}, SYNC_SECONDS)
    except Refused as refusal:
        if refusal.code in CODE_REFUSALS:
            raise code_refusal(refusal.code) from None
        if refusal.code == "rate_limited":
            text = "That code is wrong, and the relay is limiting failed attempts."
            raise BridgeError("rate_limited", text, f"A valid code still works. {NEW_CODE}") from None
        raise


def _earlier_join(earlier: list[Home], roster: Roster, applicant: Applicant, transport: Transport) -> Courier | None:
    """A try with another code that got in without hearing so. It holds its role, so it is the one to use."""
    for home in earlier:
        if not home.joined_at and roster.is_present(home.peer_id) and applicant.role in (None, home.role):
            return _if_joined(home, transport)
    return None


def _if_joined(home: Home, transport: Transport) -> Courier | None:
    if not home.roster():
        return None
    courier = Courier(home)
    with suppress(Refused):
        courier.intake.absorb(courier.ask(transport, "sync", Call(roster=len(home.roster()))), fetched=False)
        if home.joined_at:
            home.journal.set("address", str(transport.address))
            courier.try_sync(presence=True)
            home.require_membership()
            return courier
    return None
