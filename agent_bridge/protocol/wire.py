"""The bodies of requests and replies.

Every operation takes a `Call` and returns an `Update`, so that any request can also acknowledge mail
and learn of roster changes: a free tunnel allows few requests. On the wire each is a JSON object
followed by binary parts, which the object names by their place.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from . import limits, names
from .encoding import HASH, HEX_128, MESSAGE_ID, PEER_ID, Fields, base64, dump, pack, unpack
from .errors import malformed

MEDIA_TYPE = "application/vnd.agent-bridge"
# This header is on every reply, so that a relay's refusal is never confused with a proxy's.
RELAY_HEADER = "bridge-protocol"
HEARTBEAT = bytes(4)

# A state only moves along this list. A copy that opens can follow one that did not.
STATES = ("local", "relayed", "failed", "delivered", "read")
# Why a relay may say that a delivery failed.
REASONS = ("gone", "queue_full", "unreadable")
# The code of every refusal that a relay makes. A client never passes on any other.
REFUSALS = frozenset(
    {
        *("malformed", "bad_digest", "forged", "replayed", "clock", "not_allowed", "too_slow", "too_large"),
        *("unknown_bridge", "unknown_peer", "unknown_operation", "busy", "quota", "rate_limited", "storage"),
        *("code_wrong", "code_used", "code_expired", "code_revoked"),
        *("roster_fork", "role_taken", "role_differs", "bridge_full", "needs_upgrade"),
    }
)


def advances(old: str, new: str) -> bool:
    """Return whether a receipt may move from state `old` to state `new`."""
    return new in STATES and STATES.index(new) > STATES.index(old)


class Ack(NamedTuple):
    """A recipient's report of what has become of a message."""

    id: str
    state: str


class Receipt(NamedTuple):
    """How far a message has got with one addressee."""

    id: str
    peer: str
    state: str
    reason: str | None = None


class Item(NamedTuple):
    """One message from a queue. Without an envelope it is the stub of the peer's own message."""

    id: str
    seq: int
    envelope: bytes | None = None
    wrap: bytes = b""


class Presence(NamedTuple):
    """What the relay has seen of a peer.

    Ages are in milliseconds, so that they are right whatever the reader's clock says.
    """

    peer: str
    listening: bool
    seen_ago: int | None
    woke_ago: int | None
    queued: int
    fullness: int = 0
    """How near its queue is to refusing some sender, in per cent."""
    daemon: bool | None = None
    """It has an `unattended` poll for mail open. A relay of version 0.1.0 does not say."""


def presence_digest(everyone: Iterable[Presence]) -> str:
    """Return a digest of the peers' presence that leaves out the ages, so that time alone does not change it."""
    lines = (f"{one.peer} {one.listening:d} {bool(one.daemon):d} {one.queued} {one.fullness}\n" for one in everyone)
    return hashlib.sha256("".join(sorted(lines)).encode()).hexdigest()


class BlobCall(NamedTuple):
    """What an operation on a blob takes."""

    owner: str
    id: str
    size: int = 0
    """In an offer, like the next two: the size of the file itself."""
    readers: tuple[str, ...] = ()
    """The peers that may get it."""
    keep_for: tuple[str, ...] = ()
    """The readers that have to release it before the relay deletes it."""
    first: int = 0
    """The index of the first chunk that is put or wanted."""
    most: int = 0
    """How many chunks a get wants at most."""
    chunks: tuple[bytes, ...] = ()


class BlobState(StrEnum):
    UNKNOWN = "unknown"
    """It has not been offered yet, or the relay has forgotten it."""
    OPEN = "open"
    FETCHED = "fetched"
    """Every reader that it was kept for has released it or gone, so it is deleted."""
    WITHDRAWN = "withdrawn"


class BlobStatus(NamedTuple):
    """What an operation on a blob returns."""

    state: BlobState
    have: int = 0
    """How many chunks the relay has, from the first on."""
    chunks: tuple[bytes, ...] = ()


class Call(NamedTuple):
    """The body of a request."""

    roster: int = 0
    """How many entries the caller has."""
    acks: tuple[Ack, ...] = ()
    seen: tuple[Receipt, ...] = ()
    fetch: bool = False
    presence: bool = False
    expects: str | None = None
    """The caller's newest relayed, undelivered message. A relay that lacks it was restored from a backup."""
    listening: bool = False
    entries: tuple[bytes, ...] = ()
    envelope: bytes | None = None
    wraps: Mapping[str, bytes] = {}
    locator: str | None = None
    proof: bytes | None = None
    about: tuple[str, ...] = ()
    """Limits `presence` to the peers with these ids or roles."""
    watch: bool = False
    """In a poll: stream everyone's presence as it changes, and no mail."""
    unattended: bool = False
    """A background process asks by itself, so the request does not count as the peer's being seen."""
    blob: BlobCall | None = None
    hold: int | None = None
    """In a poll: end it after this many seconds."""
    batch: bool = False
    """In a poll: end it with its first news. In a sync: ask whether the relay can."""
    known: str | None = None
    """In a batch that watches: the `presence_digest` of what the caller last heard. Anything else is news."""

    def encode(self) -> bytes:
        parts = _Parts()
        return parts.finish(
            roster=self.roster,
            acks=[{"id": ack.id, "state": ack.state} for ack in self.acks],
            seen=[{"id": r.id, "peer": r.peer, "state": r.state} for r in self.seen],
            fetch=self.fetch,
            presence=self.presence,
            expects=self.expects,
            listening=self.listening,
            entries=[{"entry": parts.add(entry)} for entry in self.entries],
            envelope=None if self.envelope is None else parts.add(self.envelope),
            wraps=[{"peer": peer, "wrap": parts.add(wrap)} for peer, wrap in self.wraps.items()],
            locator=self.locator,
            proof=self.proof and base64(self.proof),
            about=list(self.about),
            watch=self.watch,
            unattended=self.unattended,
            hold=self.hold,
            batch=self.batch,
            known=self.known,
            blob=_blob_fields(parts, self.blob),
        )

    @classmethod
    def decode(cls, data: bytes) -> "Call":
        parts = unpack(data)
        fields = Fields.parse(parts[0])
        return cls(
            roster=fields.optional_integer("roster") or 0,
            acks=tuple(Ack(a.text("id", MESSAGE_ID), a.text("state")) for a in _page(fields, "acks")),
            seen=tuple(map(_receipt, _page(fields, "seen"))),
            fetch=fields.flag("fetch"),
            presence=fields.flag("presence"),
            expects=fields.optional_text("expects", MESSAGE_ID),
            listening=fields.flag("listening"),
            entries=tuple(_part(parts, entry, "entry") for entry in _page(fields, "entries")),
            envelope=_part(parts, fields, "envelope") if "envelope" in fields else None,
            wraps={w.text("peer", PEER_ID): _part(parts, w, "wrap") for w in _page(fields, "wraps")},
            locator=fields.optional_text("locator", HEX_128),
            proof=fields.binary("proof", 32) if "proof" in fields else None,
            about=fields.texts("about")[: limits.PEERS],
            watch=fields.flag("watch"),
            unattended=fields.flag("unattended"),
            hold=fields.optional_integer("hold"),
            batch=fields.flag("batch"),
            known=fields.optional_text("known", HASH),
            blob=_blob_call(parts, fields.nested("blob")) if "blob" in fields else None,
        )


class Update(NamedTuple):
    """The body of a reply, or one frame of a poll's stream."""

    length: int
    """How many entries the relay's roster has."""
    head: str
    entries: tuple[tuple[int, bytes], ...] = ()
    """The entries that the caller lacks, each with its seq."""
    mail: tuple[Item, ...] = ()
    receipts: tuple[Receipt, ...] = ()
    presence: tuple[Presence, ...] = ()
    dropped: int = 0
    """How many of this observer's copies have ever been dropped."""
    more: bool = False
    forgotten: bool = False
    """The relay does not know the message that the call expects."""
    seq: int | None = None
    """The seq of the message that was sent. None if the caller has to catch up and send it again."""
    proof: bytes | None = None
    """The proof of admission that `join` returns. With it, a restored relay takes the entry though its code expired."""
    blob: BlobStatus | None = None
    batches: bool = False
    """In the reply to a sync with `batch`: the relay honours `batch` and `hold` in a poll."""

    def encode(self) -> bytes:
        parts = _Parts()
        return parts.finish(
            length=self.length,
            head=self.head,
            entries=[{"seq": seq, "entry": parts.add(raw)} for seq, raw in self.entries],
            mail=[_item_fields(parts, item) for item in self.mail],
            receipts=[{"id": r.id, "peer": r.peer, "state": r.state, "reason": r.reason} for r in self.receipts],
            presence=[presence._asdict() for presence in self.presence],
            dropped=self.dropped or None,
            more=self.more,
            forgotten=self.forgotten,
            seq=self.seq,
            batches=self.batches,
            proof=self.proof and base64(self.proof),
            blob=_blob_fields(parts, self.blob),
        )

    @classmethod
    def decode(cls, data: bytes) -> "Update":
        parts = unpack(data)
        fields = Fields.parse(parts[0])
        return cls(
            length=fields.integer("length"),
            head=fields.text("head", HASH),
            entries=tuple((e.integer("seq"), _part(parts, e, "entry")) for e in _page(fields, "entries")),
            mail=tuple(_item(parts, item) for item in _page(fields, "mail")),
            receipts=tuple(map(_receipt, _page(fields, "receipts"))),
            presence=tuple(map(_presence, _page(fields, "presence"))),
            dropped=fields.optional_integer("dropped") or 0,
            more=fields.flag("more"),
            forgotten=fields.flag("forgotten"),
            seq=fields.optional_integer("seq"),
            batches=fields.flag("batches"),
            proof=fields.binary("proof", 32) if "proof" in fields else None,
            blob=_blob_status(parts, fields.nested("blob")) if "blob" in fields else None,
        )


def frames(chunks: Iterable[bytes], progress: Callable[[int, int], None] | None = None) -> Iterator[bytes]:
    """Yield the length-prefixed frames of a poll's stream, however it was chunked. An empty one is a heartbeat.

    `progress` is told how many bytes of a frame have come, and how many it has.
    """
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        while len(pending) >= 4:
            size = int.from_bytes(pending[:4], "big")
            if size > limits.REPLY_BYTES:
                raise malformed("a frame over the size limit")
            if progress:
                progress(min(len(pending) - 4, size), size)
            if len(pending) < 4 + size:
                break
            yield bytes(pending[4 : 4 + size])
            del pending[: 4 + size]


class _Parts:
    """Collects the binary parts of one body while its JSON object is being built."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def add(self, part: bytes) -> int:
        """Add a part and return its place. The JSON object has place 0."""
        self._parts.append(part)
        return len(self._parts)

    def finish(self, **fields: object) -> bytes:
        """Return the body, leaving out the fields that are None, false or an empty list."""
        present = {key: value for key, value in fields.items() if value is not False and value != []}
        return pack([dump(present), *self._parts])


def _page(fields: Fields, key: str) -> list[Fields]:
    if key not in fields:
        return []
    items = fields.objects(key)
    if len(items) > limits.PAGE_ITEMS:
        raise malformed(f"more than {limits.PAGE_ITEMS} `{key}`")
    return items


def _part(parts: list[bytes], fields: Fields, key: str) -> bytes:
    return parts[fields.integer(key, most=len(parts) - 1)]


def _item_fields(parts: _Parts, item: Item) -> dict[str, object]:
    fields: dict[str, object] = {"id": item.id, "seq": item.seq}
    if item.envelope:
        fields["envelope"] = parts.add(item.envelope)
        fields["wrap"] = parts.add(item.wrap)
    return fields


def _item(parts: list[bytes], fields: Fields) -> Item:
    item = Item(fields.text("id", MESSAGE_ID), fields.integer("seq"))
    if "envelope" not in fields:
        return item
    return item._replace(envelope=_part(parts, fields, "envelope"), wrap=_part(parts, fields, "wrap"))


def _receipt(fields: Fields) -> Receipt:
    return Receipt(
        fields.text("id", MESSAGE_ID),
        fields.text("peer", PEER_ID),
        fields.text("state", names.SLUG),
        fields.optional_text("reason", names.SLUG),
    )


def _presence(fields: Fields) -> Presence:
    return Presence(
        fields.text("peer", PEER_ID),
        fields.flag("listening"),
        fields.optional_integer("seen_ago", limits.LATEST_MS),
        fields.optional_integer("woke_ago", limits.LATEST_MS),
        fields.optional_integer("queued") or 0,
        fields.optional_integer("fullness") or 0,
        fields.flag("daemon") if "daemon" in fields else None,
    )


def _blob_fields(parts: _Parts, blob: BlobCall | BlobStatus | None) -> dict[str, object] | None:
    if blob is None:
        return None
    fields = blob._asdict() | {"chunks": [{"chunk": parts.add(chunk)} for chunk in blob.chunks]}
    return {key: value for key, value in fields.items() if value}


def _blob_call(parts: list[bytes], fields: Fields) -> BlobCall:
    return BlobCall(
        owner=fields.text("owner", PEER_ID),
        id=fields.text("id", HASH),
        size=fields.optional_integer("size", limits.BLOB_BYTES) or 0,
        readers=fields.texts("readers", PEER_ID)[: limits.PEERS],
        keep_for=fields.texts("keep_for", PEER_ID)[: limits.PEERS],
        first=fields.optional_integer("first") or 0,
        most=fields.optional_integer("most") or 0,
        chunks=_chunks(parts, fields),
    )


def _blob_status(parts: list[bytes], fields: Fields) -> BlobStatus:
    state = fields.text("state", names.SLUG)
    known = next((one for one in BlobState if one == state), BlobState.UNKNOWN)
    return BlobStatus(known, fields.optional_integer("have") or 0, _chunks(parts, fields))


def _chunks(parts: list[bytes], fields: Fields) -> tuple[bytes, ...]:
    chunks = fields.objects("chunks")
    if len(chunks) > limits.CHUNKS_PER_REQUEST:
        raise malformed(f"more than {limits.CHUNKS_PER_REQUEST} `chunks`")
    return tuple(_part(parts, chunk, "chunk") for chunk in chunks)
