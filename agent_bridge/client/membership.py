"""Changing who is in the bridge, and following its relay to a new address."""

import os
from collections.abc import Callable
from contextlib import closing, suppress

from agent_bridge.protocol import codes, entries, names
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.codes import Code
from agent_bridge.protocol.errors import BridgeError, Invalid, Unreachable
from agent_bridge.protocol.keys import Identity
from agent_bridge.protocol.roster import Entry, Roster, entry_hash
from agent_bridge.protocol.wire import Call
from agent_bridge.system import clock

from . import addressing, history, roster_copy
from .courier import GLANCE_SECONDS, SYNC_SECONDS, Courier
from .folder import Home
from .records import Author, Departure
from .transport import Refused

# As many locators as fit in one entry, with room to spare.
_REVOKED_AT_ONCE = 200


def invite(
    courier: Courier, role: str | None, *, observer: bool, hold: Callable[[bytes], None] | None = None
) -> tuple[Code, int]:
    """Return a new code, and when it expires. With `hold`, the entry is given to that and the roster is left alone."""
    role = None if role is None else names.role(role)
    _prepare_as_host(courier, "invite")
    courier.home.roster().check_room()
    code = Code.generate(os.urandom(codes.RANDOM_BYTES))
    identity = courier.home.identity

    def write(roster: Roster) -> bytes:
        return entries.invited(roster, identity, clock.now_ms(), code, role=role, observer=observer)

    if hold:
        raw = write(courier.home.roster())
        hold(raw)
        return code, Entry(raw).fields.integer("expires_at")
    courier.append(lambda roster: revocation(roster, identity))
    courier.append(write)
    return code, courier.home.roster().invites[code.locator].expires_at


def kick(courier: Courier, wanted: str) -> Author:
    home = courier.home
    _prepare_as_host(courier, "kick")
    found = addressing.find(home, home.roster(), wanted)
    if len(found) > 1:
        ids = ", ".join(names.short(member.id) for member in found)
        raise BridgeError("ambiguous_peer", f"Several peers have the role {found[0].role}.", f"Name one of: {ids}")
    peer = found[0].id

    def write(roster: Roster) -> bytes | None:
        if not roster.is_present(peer):
            return None
        return entries.write(roster, home.identity, "kicked", clock.now_ms(), peer=peer)

    courier.append(lambda roster: revocation(roster, home.identity))
    courier.append(write)
    return history.author(home.roster(), peer)


def leave(courier: Courier, *, force: bool) -> Departure:
    """On the host, this closes the bridge."""
    home, warnings = courier.home, []
    kind = "closed" if home.is_host else "left"

    def write(roster: Roster) -> bytes | None:
        return None if home.ended else entries.write(roster, home.identity, kind, clock.now_ms())

    courier.intake.recover_roster()
    try:
        if not home.ended:
            courier.sync(presence=True, timeout=GLANCE_SECONDS if force else SYNC_SECONDS)
            # Whatever another process is sending has to go before the entry that would refuse it.
            courier.flush_all()
            courier.append(write)
            courier.wind_up()
        elif home.ended == "closed":
            with suppress(Unreachable):
                courier.sync(presence=True, timeout=GLANCE_SECONDS)
    except (Unreachable, Invalid) as error:
        if not force:
            fix = f"{error.fix} Or go without telling anyone: {home.command('close --force')}"
            raise type(error)(error.code, error.message, fix) from error
        warnings.append("The relay was not reached, so the others have not been told.")
        if unsent := courier.outbox.unsent():
            warnings.append(f"{unsent} of your messages never went.")
        courier.intake.finish(kind)
    roster = home.roster()
    if home.is_host:
        roster_copy.discard(roster)
    if unread := sum(message.origin == "peer" for message in history.unread(home)):
        warnings.append(f"{unread} unread. See: {home.command('inbox')}")
    owed = courier.outbox.awaited_from()
    if home.is_host:
        owed |= {presence.peer for presence in courier.presence.values() if presence.queued}
    waiting = (history.author(roster, m.id) for m in roster.present if m.id in owed and m.id != home.peer_id)
    return Departure(ended=home.ended or kind, waiting=tuple(waiting), warnings=tuple(warnings))


def resume(courier: Courier, address: Address) -> None:
    home = courier.home
    if home.journal.get("drained"):
        home.require_membership()
    elsewhere = Unreachable(
        "unknown_bridge",
        f"The relay at {address} does not hold this bridge. The host may have closed it.",
        "Ask the host for a new connect line.",
    )
    with closing(courier.transport_to(address)) as transport:
        try:
            # From the first entry, so that the relay has to show the roster and not merely agree.
            update = courier.ask(transport, "sync", Call())
        except Refused as refusal:
            if refusal.code in ("unknown_bridge", "rate_limited"):
                raise elsewhere from None
            raise
    if not update.entries or entry_hash(update.entries[0][1]) != home.roster().bridge_id:
        raise elsewhere
    courier.intake.verified_roster(update)
    move(home, address)


def move(home: Home, address: Address) -> None:
    """Its service peers in this folder have nobody to run `resume` for them."""
    for one in (home, *services_of(home)):
        one.journal.set("address", str(address))


def services_of(home: Home, role: str | None = None) -> list[Home]:
    """The service peers in this folder that are in the same bridge."""
    members = home.roster().members
    return [one for one in home.folder.services(role) if one.peer_id in members and one.joined_at and not one.ended]


def revocation(roster: Roster, host: Identity) -> bytes | None:
    """Return the entry that revokes expired codes, if any. A relay is trusted to enforce an expiry only until then."""
    now = clock.now_ms()
    expired = [i.locator for i in roster.invites.values() if i.state == "open" and i.expires_at < now]
    if not expired:
        return None
    return entries.write(roster, host, "revoked", now, locators=expired[:_REVOKED_AT_ONCE])


def _prepare_as_host(courier: Courier, verb: str) -> None:
    home = courier.home
    courier.intake.recover_roster()
    home.require_membership()
    if not home.is_host:
        host = home.roster().members[home.roster().host]
        raise BridgeError("not_host", f"Only the host can {verb}.", f"Ask the user of {host.role}.")
    courier.catch_up()
    home.require_membership()
    courier.flush()
