"""Becoming a peer: creating a bridge, or joining one with a code."""

import os
import time
from contextlib import closing
from typing import NamedTuple

from agent_bridge.client.mailbox.mailbox import Mailbox, Mailboxes
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.client.sync.transport import Refused, Transport, request_unsigned
from agent_bridge.protocol import entries, names, request
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.codes import Code
from agent_bridge.protocol.errors import BridgeError, Invalid, Unreachable
from agent_bridge.protocol.keys import SECRET_BYTES, Identity
from agent_bridge.protocol.roster import CODE_REFUSALS, NEW_CODE, Invite, Roster, code_refusal
from agent_bridge.protocol.wire import Call, Update
from agent_bridge.system import backoff, clock

from . import roles

# Each round lets in at least one of those who join at the same moment.
_MOST_TRIES = 40
_MOST_PAGES = 200
_FIRST_RETRY_SECONDS = 0.01
_LONGEST_RETRY_SECONDS = 0.5
_CHECK_ADDRESS = "Check the address, and that the host has run `agent-bridge up` or `host`. Then try the same code."


class Applicant(NamedTuple):
    """Who a new peer wants to be."""

    role: str | None = None
    name: str | None = None
    service: bool = False
    observer: bool = False
    """Whether to refuse a code that does not admit an observer and name its role."""
    may_be_guest: bool = False
    """Whether to join as a guest if nothing gives a role and the project shows none."""

    def checked(self) -> "Applicant":
        """Return it with its role and name as the roster spells them, or raise if either is not allowed."""
        return self._replace(
            role=None if self.role is None else names.role(self.role),
            name=None if self.name is None else names.display_name(self.name),
        )


class Joined(NamedTuple):
    """The mailbox of a peer that is in the bridge, and how it got its role."""

    mailbox: Mailbox
    is_role_inferred: bool
    is_repeat: bool = False
    """This folder had joined with the same code before, and knew it."""


def create_bridge(folder: StateDir, address: Address, role: str, name: str | None, *, observer: bool) -> PeerDir:
    """Create the host's side of a new bridge. `register` then tells a relay."""
    identity = Identity(os.urandom(SECRET_BYTES))
    peer_dir = folder.add_peer(identity, role)
    first_entry = entries.created(identity, clock.now_ms(), role, name or role, observer=observer)
    with peer_dir.journal.transaction():
        peer_dir.journal.entries.add(0, None, first_entry)
        peer_dir.state.address = str(address)
        peer_dir.state.joined_at = clock.now_ms()
    return peer_dir


def register(peer_dir: PeerDir, transport: Transport, token: str) -> None:
    """Tell a relay of a bridge. That is safe to repeat, and so also puts a bridge back on a relay that has lost it."""
    proof = request.creation_proof(token, peer_dir.roster().bridge_id)
    call = Call(entries=tuple(peer_dir.journal.entries.raw(0, 1)), proof=proof)
    request_unsigned(transport, "create", call.encode())


def connect(mailboxes: Mailboxes, folder: StateDir, address: Address, code: Code, applicant: Applicant) -> Joined:
    """Join a bridge. If an earlier try got in and its reply was lost, that peer is used."""
    with closing(mailboxes.connect(address, lambda: _CHECK_ADDRESS)) as transport:
        return _Joining(mailboxes, folder, transport, code, applicant.checked()).run()


class _Joining:
    """One use of a code. It owns the new peer's keys until they are saved. Only the caller's thread uses it."""

    def __init__(
        self, mailboxes: Mailboxes, folder: StateDir, transport: Transport, code: Code, applicant: Applicant
    ) -> None:
        self._mailboxes = mailboxes
        self._folder = folder
        self._transport = transport
        self._code = code
        self._applicant = applicant
        self._earlier = list(folder.services(applicant.role) if applicant.service else folder.peer_dirs())
        # The keys of an earlier try with this code are used again.
        self._peer_dir = next((one for one in self._earlier if one.state.locator == code.locator), None)

    def run(self) -> Joined:
        if known := self._peer_dir:
            if known.joined_at and (known.ended or self._applicant.role not in (None, known.role)):
                raise code_refusal("code_used")
            if joined := self._confirm_earlier_join(known):
                return joined
        for attempt in range(1, _MOST_TRIES + 1):
            if joined := self._try_once():
                return joined
            time.sleep(backoff.pause_after(attempt, first=_FIRST_RETRY_SECONDS, longest=_LONGEST_RETRY_SECONDS))
        cause = f"The relay at {self._transport.address} keeps refusing this peer."
        raise Unreachable("relay_refuses", cause, _CHECK_ADDRESS)

    def _try_once(self) -> Joined | None:
        """Write this peer's entry at the roster's head. Returns None if another peer got there first."""
        applicant = self._applicant
        roster, known_entries = _look_up(self._transport, self._code)
        if joined := self._joined_with_another_code(roster):
            return joined
        invite = roster.invites[self._code.locator]
        if applicant.observer:
            _require_appointment(invite, str(applicant.role))
        given_role = applicant.role or invite.role
        guest = roles.free_guest_role(roster) if applicant.may_be_guest else None
        role = given_role or roles.infer(self._folder.project, default=guest)
        identity = self._peer_dir.identity if self._peer_dir else Identity(os.urandom(SECRET_BYTES))
        name = applicant.name or role
        entry = entries.joined(roster, identity, clock.now_ms(), self._code, role, name, service=applicant.service)
        # An entry that the roster would refuse must fail here, before any keys are saved.
        roster.extend(entry)
        mailbox = self._mailboxes.open(self._save_keys(identity, role))
        mailbox.engine.inbound.absorb(Update(len(roster), roster.head, known_entries), fetched=False)
        try:
            call = Call(roster=len(roster), entries=(entry,), locator=self._code.locator)
            update = _ask(self._transport, "join", call)
        except Refused as refusal:
            if refusal.code != "roster_fork":
                raise
            return None
        mailbox.peer_dir.state.admission_proof = update.proof.hex() if update.proof else None
        mailbox.engine.inbound.absorb(update, fetched=False)
        if not mailbox.peer_dir.joined_at:
            return None
        # This sync fetches a hello that the host left waiting, and who is listening.
        mailbox.engine.try_sync(presence=True)
        return Joined(mailbox, is_role_inferred=not given_role and role != guest)

    def _save_keys(self, identity: Identity, role: str) -> PeerDir:
        """Put the keys on the disk, which has to happen before the relay hears of them."""
        if self._peer_dir is None:
            self._peer_dir = self._folder.add_peer(identity, role, is_service=self._applicant.service)
        with self._peer_dir.journal.transaction():
            self._peer_dir.state.locator = self._code.locator
            self._peer_dir.state.address = str(self._transport.address)
        return self._peer_dir

    def _joined_with_another_code(self, roster: Roster) -> Joined | None:
        """Find an earlier try that got in without hearing so. It holds its role, so it is the one to use."""
        for earlier in self._earlier:
            is_unconfirmed = not earlier.joined_at and roster.is_present(earlier.peer_id)
            if is_unconfirmed and self._applicant.role in (None, earlier.role):
                return self._confirm_earlier_join(earlier)
        return None

    def _confirm_earlier_join(self, peer_dir: PeerDir) -> Joined | None:
        """Ask the relay whether an earlier try got in, and return that peer if it did."""
        if not peer_dir.roster():
            return None
        is_repeat = bool(peer_dir.joined_at)
        mailbox = self._mailboxes.open(peer_dir)
        try:
            update = mailbox.engine.relay.request("sync", Call(roster=len(peer_dir.roster())), through=self._transport)
        except Refused:
            return None
        mailbox.engine.inbound.absorb(update, fetched=False)
        if not peer_dir.joined_at:
            return None
        peer_dir.state.address = str(self._transport.address)
        mailbox.engine.try_sync(presence=True)
        peer_dir.require_membership()
        return Joined(mailbox, is_role_inferred=False, is_repeat=is_repeat)


def leftovers(peer_dir: PeerDir) -> tuple[str, ...]:
    """Return warnings for the folder's other peers, which its user may have forgotten."""
    warnings = []
    for other in peer_dir.state_dir.peers():
        if other.ended or other.peer_id == peer_dir.peer_id:
            continue
        if other.roster().bridge_id == peer_dir.roster().bridge_id:
            warnings.append(f"This folder is also {other.role} in this bridge, so commands now need --as.")
        elif other.role == peer_dir.role:
            # This folder may never have heard of an older bridge's end.
            fix = f"If that one is over: {other.command('close --force')}"
            warnings.append(f"This folder is also {other.role} in another bridge. {fix}")
    return tuple(warnings)


def _require_appointment(invite: Invite, role: str) -> None:
    """Refuse a code that would not make an observing service count as one, before it is used up."""
    fix = f"It is still good. Ask the host for: agent-bridge code --observer --role {role}"
    if not invite.observer:
        raise BridgeError("code_not_observer", "That code does not admit an observer.", fix)
    if invite.role is None:
        raise BridgeError("code_names_no_role", f"That code does not name the role {role}.", fix)


def _look_up(transport: Transport, code: Code) -> tuple[Roster, tuple[tuple[int, bytes], ...]]:
    """Fetch the roster that a code leads to, with its raw entries, and check that the code was made for it."""
    roster = Roster()
    raws: list[tuple[int, bytes]] = []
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
    """Make a request as a stranger, and put a refusal of the code into this program's own words."""
    try:
        return request_unsigned(transport, operation, call.encode())
    except Refused as refusal:
        if refusal.code in CODE_REFUSALS:
            raise code_refusal(refusal.code) from None
        if refusal.code == "rate_limited":
            text = "That code is wrong, and the relay is limiting failed attempts."
            raise BridgeError("rate_limited", text, f"A valid code still works. {NEW_CODE}") from None
        raise
