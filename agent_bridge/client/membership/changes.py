"""Changing who is in the bridge, and following its relay to a new address."""

import os
from collections.abc import Callable
from contextlib import closing, suppress

from agent_bridge.client.mailbox import addressing, large_files
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.storage import history, roster_copy
from agent_bridge.client.storage.large_files import sweep
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.sync import roster_changes
from agent_bridge.client.sync.transport import GLANCE_SECONDS, SYNC_SECONDS, Refused
from agent_bridge.protocol import codes, entries, limits, names
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.codes import Code
from agent_bridge.protocol.errors import BridgeError, Invalid, Unreachable
from agent_bridge.protocol.roster import Entry, Roster, entry_hash
from agent_bridge.protocol.wire import Call
from agent_bridge.records import Author, Departure
from agent_bridge.states import Ending, Origin
from agent_bridge.system import clock

from .expired_codes import revocation


def invite(
    mailbox: Mailbox,
    role: str | None,
    *,
    observer: bool,
    life_ms: int = limits.CODE_LIFE_MS,
    hold: Callable[[bytes], None] | None = None,
) -> tuple[Code, int]:
    """Return a new code, and when it expires. With `hold`, the entry is given to that and the roster is left alone."""
    role = None if role is None else names.role(role)
    prepare_as_host(mailbox, "invite")
    mailbox.peer_dir.roster().check_room()
    code = Code.generate(os.urandom(codes.RANDOM_BYTES))
    identity = mailbox.peer_dir.identity

    def write(roster: Roster) -> bytes:
        return entries.invited(roster, identity, clock.now_ms(), code, role=role, observer=observer, life_ms=life_ms)

    if hold:
        raw = write(mailbox.peer_dir.roster())
        hold(raw)
        return code, Entry(raw).fields.integer("expires_at")
    mailbox.engine.append(lambda roster: revocation(roster, identity))
    mailbox.engine.append(write)
    return code, mailbox.peer_dir.roster().invites[code.locator].expires_at


def kick(mailbox: Mailbox, wanted: str) -> Author:
    """Remove the peer with this role or id, and return who that was."""
    peer_dir = mailbox.peer_dir
    prepare_as_host(mailbox, "kick")
    found = addressing.find(peer_dir, peer_dir.roster(), wanted)
    if len(found) > 1:
        ids = ", ".join(names.short(member.id) for member in found)
        raise BridgeError("ambiguous_peer", f"Several peers have the role {found[0].role}.", f"Name one of: {ids}")
    peer = found[0].id

    def write(roster: Roster) -> bytes | None:
        if not roster.is_present(peer):
            return None
        return entries.write(roster, peer_dir.identity, "kicked", clock.now_ms(), peer=peer)

    mailbox.engine.append(lambda roster: revocation(roster, peer_dir.identity))
    mailbox.engine.append(write)
    return history.author(peer_dir.roster(), peer)


def leave(mailbox: Mailbox, *, force: bool) -> Departure:
    """Leave the bridge, or on the host, close it. With `force`, that holds here even if the relay is not reached."""
    peer_dir = mailbox.peer_dir
    ending = Ending.CLOSED if peer_dir.is_host else Ending.LEFT
    warnings = []
    mailbox.engine.inbound.recover_roster()
    if not force and not peer_dir.ended:
        # A file may have been sent since this peer last looked.
        mailbox.engine.try_sync()
        large_files.require_none_lost(peer_dir)
    try:
        with_mail = _tell_relay(mailbox, ending, GLANCE_SECONDS if force else SYNC_SECONDS)
    except (Unreachable, Invalid) as error:
        if not force:
            fix = f"{error.fix} Or go without telling anyone: {peer_dir.command('close --force')}"
            raise type(error)(error.code, error.message, fix) from error
        with_mail = _peers_with_mail(mailbox)
        warnings.append("The relay was not reached, so the others have not been told.")
        if unsent := peer_dir.journal.outbox.count_unsent():
            warnings.append(f"{unsent} of your messages never went.")
        mailbox.engine.inbound.finish(ending)
    if peer_dir.is_host:
        roster_copy.discard(peer_dir.context, peer_dir.roster())
    if unread := sum(message.origin == Origin.PEER for message in history.unread(peer_dir)):
        warnings.append(f"{unread} unread. See: {peer_dir.command('inbox')}")
    stops_relay = force and peer_dir.is_host and not peer_dir.state.is_on_team_relay
    warnings += large_files.closing_warnings(peer_dir, stops_relay=stops_relay)
    sweep(peer_dir)
    ended = peer_dir.ended or ending
    return Departure(ended=ended.value, waiting=_yet_to_fetch(mailbox, with_mail), warnings=tuple(warnings))


def _tell_relay(mailbox: Mailbox, ending: Ending, timeout: float) -> set[str]:
    """Send what is still queued, and then the entry that ends this peer's membership. Returns `_peers_with_mail`."""
    peer_dir = mailbox.peer_dir
    engine = mailbox.engine

    def write(roster: Roster) -> bytes | None:
        return None if peer_dir.ended else entries.write(roster, peer_dir.identity, ending.value, clock.now_ms())

    if not peer_dir.ended:
        engine.sync(presence=True, timeout=timeout)
        # Whatever another process is sending has to go before the entry that would refuse it.
        engine.flush_all()
        # The requests that follow bring receipts and no presence, so afterwards the two would disagree.
        with_mail = _peers_with_mail(mailbox)
        engine.append(write)
        engine.drain_if_ended()
        return with_mail
    if peer_dir.ended is Ending.CLOSED:
        with suppress(Unreachable):
            engine.sync(presence=True, timeout=GLANCE_SECONDS)
    return _peers_with_mail(mailbox)


def _peers_with_mail(mailbox: Mailbox) -> set[str]:
    """Return the peers for which the relay has just said that it holds something, from any sender."""
    # The relay cannot tell mail from a passing signal, and only this peer's own signals are known here.
    signals = mailbox.peer_dir.journal.outbox.count_signals_at_relay()
    return {peer for peer, sighting in mailbox.presence.everyone().items() if sighting.presence.queued > signals[peer]}


def _yet_to_fetch(mailbox: Mailbox, with_mail: set[str]) -> tuple[Author, ...]:
    """Return the peers that have mail from this one still at the relay. For the host, anyone's mail counts."""
    peer_dir = mailbox.peer_dir
    owed = peer_dir.journal.outbox.peers_yet_to_fetch()
    if peer_dir.is_host:
        owed |= with_mail
    owed.discard(peer_dir.peer_id)
    roster = peer_dir.roster()
    return tuple(history.author(roster, member.id) for member in roster.present if member.id in owed)


def resume(mailbox: Mailbox, address: Address) -> None:
    """Move to another address, once the relay there has shown that it holds this bridge."""
    peer_dir = mailbox.peer_dir
    if peer_dir.state.is_drained:
        peer_dir.require_membership()
    elsewhere = Unreachable(
        "unknown_bridge",
        f"The relay at {address} does not hold this bridge. The host may have closed it.",
        "Ask the host for a new connect line.",
    )
    with closing(mailbox.engine.relay.new_transport(address)) as transport:
        try:
            # The call asks from the first entry, so that the relay has to show the roster and not merely agree.
            update = mailbox.engine.relay.request("sync", Call(), through=transport)
        except Refused as refusal:
            if refusal.code in ("unknown_bridge", "rate_limited"):
                raise elsewhere from None
            raise
    if not update.entries or entry_hash(update.entries[0][1]) != peer_dir.roster().bridge_id:
        raise elsewhere
    roster_changes.verified(peer_dir, update)
    move(peer_dir, address)


def move(peer_dir: PeerDir, address: Address) -> None:
    """Store a new address, also for this folder's service peers, which have nobody to run `resume` for them."""
    for one in (peer_dir, *services_of(peer_dir)):
        one.state.address = str(address)


def services_of(peer_dir: PeerDir, role: str | None = None) -> list[PeerDir]:
    """Return the service peers in this folder that are in the same bridge."""
    members = peer_dir.roster().members
    return [
        one for one in peer_dir.state_dir.services(role) if one.peer_id in members and one.joined_at and not one.ended
    ]


def prepare_as_host(mailbox: Mailbox, verb: str) -> None:
    """Raise unless this peer is the host, and bring its roster up to date so that it can add an entry."""
    peer_dir = mailbox.peer_dir
    mailbox.engine.inbound.recover_roster()
    peer_dir.require_membership()
    if not peer_dir.is_host:
        host = peer_dir.roster().members[peer_dir.roster().host]
        raise BridgeError("not_host", f"Only the host can {verb}.", f"Ask the user of {host.role}.")
    mailbox.engine.catch_up()
    peer_dir.require_membership()
    mailbox.engine.flush()
