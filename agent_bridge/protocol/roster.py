"""The signed, hash-chained log that says who the peers are.

An entry is a JSON payload and its signatures. `Roster.extend` is the one function that judges an
entry, at the relay and at every peer. `Roster.replay` folds entries that were judged when they arrived.
"""

import copy
from collections.abc import Iterable
from typing import NamedTuple

from . import crypto, limits, names
from .encoding import HASH, HEX_128, PEER_ID, Fields, unpack
from .errors import Invalid, forged, malformed, needs_upgrade
from .keys import KEM_PUBLIC_BYTES, PublicKeys

_HOST_ONLY = ("invited", "revoked", "kicked", "closed")
_KINDS = ("created", "joined", "left", *_HOST_ONLY)
# Entries are kept for ever and read by every command, so a peer may not add them without end.
_MOST_EXTRAS = 32
NEW_CODE = "Ask the host for a new one: agent-bridge code"


class Member(NamedTuple):
    """A peer that is or was in the bridge."""

    id: str
    keys: PublicKeys
    role: str
    name: str
    observer: bool
    service: bool
    version: str | None
    joined: int
    """The number of the entry that let it in."""
    gone: int | None = None
    """The number of the entry that took it out."""
    kicked: bool = False
    extras: int = 0
    """How many entries of unknown kinds it has written."""


class Invite(NamedTuple):
    """What the roster knows of one pairing code. Its state is `open`, `used` or `revoked`."""

    locator: str
    key: bytes
    mac: bytes
    expires_at: int
    observer: bool
    role: str | None
    state: str = "open"
    is_long: bool = False
    """It was made to last longer than a code does by default."""

    @classmethod
    def of(cls, entry: "Entry") -> "Invite":
        """Return the code that an `invited` entry opens."""
        fields = entry.fields
        expires_at = fields.integer("expires_at", limits.LATEST_MS)
        try:
            is_long = expires_at - fields.integer("at") > limits.CODE_LIFE_MS
        except Invalid:
            # No version has required an entry's time, so one without it must not be refused now.
            is_long = False
        return cls(
            locator=entry.locator,
            key=fields.binary("key", 32),
            mac=fields.binary("mac", 32),
            expires_at=expires_at,
            observer=fields.flag("observer"),
            role=fields.optional_text("role", names.ROLE),
            is_long=is_long,
        )

    def check(self, now: int | None) -> None:
        """Refuse a code that has been used or revoked, or has expired by `now`.

        Entries carry no time that can be trusted, so only a caller with a clock checks the expiry.
        """
        if self.state == "used":
            raise code_refusal("code_used")
        if now is not None and now > self.expires_at:
            raise code_refusal("code_expired")
        if self.state == "revoked":
            raise code_refusal("code_revoked")


CODE_REFUSALS = {
    "code_wrong": ("The relay knows no such code.", "Check it for a typo. " + NEW_CODE),
    "code_used": ("That code has been used; each admits one peer.", NEW_CODE),
    "code_expired": ("That code has expired.", NEW_CODE),
    "code_revoked": ("That code was revoked: by the host, by a kick, or because the bridge closed.", NEW_CODE),
}


def code_refusal(code: str) -> Invalid:
    return Invalid(code, *CODE_REFUSALS[code])


def fork() -> Invalid:
    return Invalid(
        "roster_fork",
        "The relay's roster differs from the one that this peer has verified, so it cannot be trusted.",
        "Tell your user. They can leave this bridge with `close --force`, and pair again.",
    )


def entry_hash(raw: bytes) -> str:
    return crypto.digest("entry-hash", raw).hex()


class Entry:
    """One entry, taken apart but not yet judged."""

    def __init__(self, raw: bytes) -> None:
        if len(raw) > limits.ENTRY_BYTES:
            raise malformed(f"a roster entry over the limit of {limits.ENTRY_BYTES} bytes")
        self.hash = entry_hash(raw)
        self.payload, *self.signatures = unpack(raw)
        self.fields = Fields.parse(self.payload)
        self.kind = self.fields.text("kind", names.SLUG)
        self.n = self.fields.integer("n")
        self.previous = self.fields.optional_text("prev", HASH)
        self.author = self.fields.text("by", PEER_ID)

    @property
    def is_too_deep(self) -> bool:
        """Whether it nests deeper than `limits.JSON_DEPTH`.

        A relay must not admit such an entry, because peers of version 0.1.0 may be unable to read it. One that is
        in a chain already is judged like any other, with its too-deep values absent.
        """
        return self.fields.is_too_deep

    @property
    def locator(self) -> str:
        return self.fields.text("locator", HEX_128)

    @property
    def subject(self) -> str:
        """The peer that the entry is about."""
        return self.fields.text("peer", PEER_ID) if self.kind == "kicked" else self.author

    def newcomer(self, observer: bool) -> Member:
        """Return the member that a `created` or `joined` entry introduces."""
        fields = self.fields
        version = fields.optional_text("version")
        return Member(
            id=self.author,
            keys=PublicKeys(fields.binary("sign", 32), fields.binary("kem", KEM_PUBLIC_BYTES)),
            role=fields.text("role", names.ROLE),
            name=fields.text("name", names.NAME),
            observer=observer,
            service=fields.flag("service"),
            version=version if version and names.VERSION.fullmatch(version) else None,
            joined=self.n,
        )


class Roster:
    """The members and invitations after some entries.

    It never changes, so any thread may read it: `extend` and `replay` return a new one.
    """

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.hashes: list[str] = []
        self.members: dict[str, Member] = {}
        self.invites: dict[str, Invite] = {}
        self.host = ""
        self.closed = False

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def bridge_id(self) -> str:
        return self.hashes[0]

    @property
    def head(self) -> str:
        return self.hashes[-1]

    @property
    def present(self) -> list[Member]:
        """The members that have not left or been kicked, oldest first."""
        return [member for member in self.members.values() if member.gone is None]

    def is_present(self, peer_id: str) -> bool:
        return peer_id in self.members and self.members[peer_id].gone is None

    def ending(self, peer_id: str) -> str | None:
        """Return why the peer is no longer in the bridge (`kicked`, `left` or `closed`), or None if it still is."""
        member = self.members[peer_id]
        if member.gone is not None:
            return "kicked" if member.kicked else "left"
        return "closed" if self.closed else None

    def observers(self, sender: str, to: Iterable[str]) -> tuple[str, ...]:
        """Return the peers that are owed a copy of a message."""
        involved = {sender, *to}
        observing = [member for member in self.members.values() if member.observer]
        return tuple([member.id for member in observing if member.gone is None and member.id not in involved])

    def replay(self, entries: Iterable[bytes]) -> "Roster":
        """Return the roster with entries added that were judged before, without judging them again."""
        roster = self
        for raw in entries:
            if roster is self:
                roster = self._copy()
            roster._record(Entry(raw))
        return roster

    def extend(self, raw: bytes) -> "Roster":
        """Judge an entry, and return the roster with it added. One that the roster holds already changes nothing."""
        entry = Entry(raw)
        if entry.hash in self.numbers:
            return self
        if entry.n != len(self) or entry.previous != (self.head if self else None):
            raise fork()
        # `needs` is checked before the other rules, since what an entry needs may be a change to any of them.
        if entry.fields.texts("needs"):
            raise needs_upgrade("This bridge's roster")
        if (entry.kind == "created") != (entry.n == 0):
            raise malformed("a roster starts with one `created` entry")
        if len(entry.signatures) != (2 if entry.kind == "joined" else 1):
            raise malformed("a roster entry with the wrong number of signatures")
        if self.closed:
            raise forged("a roster entry after `closed`")
        crypto.verify(self._author_key(entry), entry.signatures[0], "entry", entry.payload)
        if entry.kind == "joined":
            self._check_join(entry)
        elif entry.kind in _HOST_ONLY and entry.author != self.host:
            raise forged(f"a `{entry.kind}` entry that is not the host's")
        elif entry.kind == "invited" and entry.locator in self.invites:
            raise malformed("a locator that is in use")
        elif entry.kind in ("left", "kicked") and (entry.subject == self.host or not self.is_present(entry.subject)):
            raise malformed(f"a `{entry.kind}` entry for the host or for no peer")
        elif entry.kind not in _KINDS and not self._may_add_extra(entry.author):
            raise malformed("too many entries of unknown kinds from one peer")
        roster = self._copy()
        roster._record(entry)
        return roster

    def _may_add_extra(self, author: str) -> bool:
        """Return whether a peer may write another entry of a kind that this version does not know."""
        return author == self.host or self.members[author].extras < _MOST_EXTRAS

    def _author_key(self, entry: Entry) -> bytes:
        """Return the key that must have signed an entry."""
        if entry.kind not in ("created", "joined"):
            if not self.is_present(entry.author):
                raise forged("a roster entry by someone who is not a peer")
            return self.members[entry.author].keys.sign
        keys = entry.newcomer(observer=False).keys
        if keys.peer_id != entry.author or entry.author in self.members:
            raise forged("a peer id that is not that of new keys")
        # One peer with an unusable key would break every message that has to reach it.
        keys.wrap(bytes(32), b"")
        return keys.sign

    def _check_join(self, entry: Entry) -> None:
        invite = self.invites.get(entry.locator)
        if invite is None:
            raise code_refusal("code_wrong")
        crypto.verify(invite.key, entry.signatures[1], "invite", entry.payload)
        invite.check(now=None)
        role = entry.fields.text("role", names.ROLE)
        if invite.role not in (None, role):
            raise Invalid("role_differs", f"That code is for the role {invite.role}.", "Leave out --role.")
        if invite.role is None and any(member.role == role for member in self.present):
            raise Invalid(
                "role_taken",
                f"A peer in this bridge has the role {role} already.",
                f"Pick another --role, or ask the host for: agent-bridge code --role {role}",
            )
        self.check_room()

    def check_room(self) -> None:
        """Refuse if the bridge has no room for another peer."""
        if len(self.present) >= limits.PEERS:
            raise Invalid(
                "bridge_full",
                f"The bridge is at its limit of {limits.PEERS} peers.",
                "The host can make room: agent-bridge kick PEER",
            )

    def _copy(self) -> "Roster":
        roster = copy.copy(self)
        roster.numbers = dict(self.numbers)
        roster.hashes = list(self.hashes)
        roster.members = dict(self.members)
        roster.invites = dict(self.invites)
        return roster

    def _record(self, entry: Entry) -> None:
        fields = entry.fields
        match entry.kind:
            case "created":
                self.host = entry.author
                self.members[entry.author] = entry.newcomer(fields.flag("observer"))
            case "invited":
                self.invites[entry.locator] = Invite.of(entry)
            case "revoked":
                self._revoke(fields.texts("locators", HEX_128))
            case "joined":
                invite = self.invites[entry.locator]
                self.invites[entry.locator] = invite._replace(state="used")
                self.members[entry.author] = entry.newcomer(invite.observer)
            case "left" | "kicked":
                member = self.members[entry.subject]
                self.members[member.id] = member._replace(gone=entry.n, kicked=entry.kind == "kicked")
            case "closed":
                self.closed = True
            case _:
                author = self.members[entry.author]
                self.members[author.id] = author._replace(extras=author.extras + 1)
        if entry.kind in ("kicked", "closed"):
            # The same entry revokes every code, so that a kicked peer has no moment in which to use a code it has seen.
            self._revoke(list(self.invites))
        self.numbers[entry.hash] = entry.n
        self.hashes.append(entry.hash)

    def _revoke(self, locators: Iterable[str]) -> None:
        for locator in locators:
            invite = self.invites.get(locator)
            if invite and invite.state == "open":
                self.invites[locator] = invite._replace(state="revoked")
