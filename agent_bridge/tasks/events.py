"""Task events: their wire format, their signatures and their order.

An event is one thing that a peer did to a task. It is signed, so that any peer can pass it on to one that joined later.
A message holds one on each line: its place in the relay's order or `-`, its signature, and its JSON as signed.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from agent_bridge.protocol import crypto, limits, names
from agent_bridge.protocol.encoding import MESSAGE_ID, PEER_ID, Fields, base32, base64, dump, from_base64
from agent_bridge.protocol.errors import Invalid, forged, malformed
from agent_bridge.protocol.keys import Identity
from agent_bridge.protocol.roster import Roster

PRIORITIES = ("urgent", "high", "medium", "low")
TITLE_CHARACTERS = 200
LIST_ITEMS = 32
# An event is kept this small so that several fit in one message.
EVENT_BYTES = 256 * limits.KIB
TASK_ID = re.compile(r"task_[0-9a-z]{20}")
# An event that makes an empty board has this, and then the board's name, in place of a task's id.
BOARD_PREFIX = "board "

_TITLE = re.compile(rf"[^\n\r]{{1,{TITLE_CHARACTERS}}}")
_PRIORITY = re.compile("|".join(PRIORITIES))
_LINE = re.compile(r"(-|[0-9]{1,18}) (\S{80,90}) (\{.*\})")


class Event(NamedTuple):
    """An event as it was read. `verb` may be one that only a later version knows."""

    id: str
    task: str
    verb: str
    by: str
    at: int
    roster: int
    """How many roster entries its author had. It was sent to the peers that were present then."""
    previous: str | None = None
    """The last event of the task that its author had."""
    text: str = ""
    title: str | None = None
    body: str | None = None
    priority: str | None = None
    board: str | None = None
    due: int | None = None
    """Zero takes the due time away."""
    tags: tuple[str, ...] | None = None
    after: tuple[str, ...] = ()
    to: str | None = None
    round: int | None = None
    """Which assignment a coordinator means, so that two cannot act on the same one."""
    hops: int = 0
    unprompted: bool = False
    """A coding agent wrote it, and its user was not asked."""
    thread: str | None = None
    files: str | None = None
    """The id of the message that has its files."""
    seq: int | None = None
    """None while it is only in this peer's outbox."""
    self_appointed: bool = False
    """Its author joined as a coordinator without the host's word. The receiver sets this, and it is not signed."""


class Signed(NamedTuple):
    """An event as it is sent and stored."""

    seq: int | None
    signature: str
    payload: str

    def line(self) -> str:
        return f"{self.seq or '-'} {self.signature} {self.payload}"


def sign(identity: Identity, roster: Roster, fields: Mapping[str, object]) -> Signed:
    """Sign an event of this peer's. Raises if it is too large."""
    payload = dump({"by": identity.peer_id, "roster": len(roster), **fields})
    if len(payload) > EVENT_BYTES:
        cause = f"The text is over the limit of {EVENT_BYTES // limits.KIB} KiB for a task."
        raise Invalid("task_too_large", cause, "Send the bulk with `send --file`, and cite that message.")
    signature = crypto.sign(identity.signer, "task-event", roster.bridge_id, payload)
    return Signed(None, base64(signature), payload.decode())


def lines(body: str) -> Iterator[Signed]:
    """Yield the events in a message's body, and skip any line that is not one."""
    for line in body.split("\n"):
        if found := _LINE.fullmatch(line):
            seq, signature, payload = found.groups()
            yield Signed(None if seq == "-" else int(seq), signature, payload)


def verify(signed: Signed, roster: Roster) -> Event:
    """Read an event, and raise `Invalid` unless a peer signed it while it was in the bridge."""
    event = read(signed)
    author = roster.members.get(event.by)
    if author is None or not author.joined < event.roster <= (author.gone or len(roster)):
        raise forged("a task event by someone who was not a peer")
    if event.to and (event.to not in roster.members or roster.members[event.to].joined >= event.roster):
        raise malformed("a task for someone who was not a peer")
    signature = from_base64(signed.signature, crypto.SIGNATURE_BYTES)
    crypto.verify(author.keys.sign, signature, "task-event", roster.bridge_id, signed.payload)
    return event


def read(signed: Signed) -> Event:
    """Parse an event without checking its signature. Raises `Invalid` if it is malformed."""
    payload = signed.payload.encode()
    fields = Fields.parse(payload)
    event_id = base32(crypto.digest("task-event-id", payload), 20)
    verb = fields.text("verb", names.SLUG)
    tags = fields.texts("tags", names.SLUG)
    after = fields.texts("after", TASK_ID)
    if len(payload) > EVENT_BYTES or max(len(tags), len(after)) > LIST_ITEMS:
        raise malformed("a task event over the limits")
    return Event(
        id=event_id,
        task=_subject(verb, event_id, fields),
        verb=verb,
        by=fields.text("by", PEER_ID),
        at=fields.integer("at", limits.LATEST_MS),
        roster=fields.integer("roster"),
        previous=fields.optional_text("previous"),
        text=fields.optional_text("text") or "",
        title=fields.text("title", _TITLE) if verb == "create" or "title" in fields else None,
        body=fields.optional_text("body"),
        priority=fields.optional_text("priority", _PRIORITY),
        board=fields.optional_text("board", names.SLUG),
        due=fields.optional_integer("due", limits.LATEST_MS),
        tags=tags if "tags" in fields else None,
        after=after,
        to=fields.optional_text("to", PEER_ID),
        round=fields.optional_integer("round"),
        hops=fields.optional_integer("hops") or 0,
        unprompted=fields.flag("unprompted"),
        thread=_if_valid(fields, "thread", names.SLUG),
        files=_if_valid(fields, "files", MESSAGE_ID),
        seq=signed.seq,
    )


def gives_work(verb: str, fields: Mapping[str, object]) -> bool:
    """Tell whether a move decides what an assignee is to do, or has it start again."""
    if verb == "update":
        return fields.get("title") is not None or fields.get("body") is not None
    return verb in ("create", "assign", "unblock")


def in_order(events: Iterable[Event]) -> list[Event]:
    """Return events in the relay's order, followed by this peer's unsent ones as they were given.

    An event never comes before one that its author had seen, though a relay that was restored from a backup may
    have numbered them the other way round.
    """
    ranked = sorted(events, key=lambda event: (0, event.seq, event.id) if event.seq else (1, 0, ""))
    unplaced = {event.id for event in ranked}
    waiting_for: dict[str | None, list[Event]] = {}
    ordered: list[Event] = []
    for event in ranked:
        if event.previous in unplaced:
            waiting_for.setdefault(event.previous, []).append(event)
            continue
        ready = deque([event])
        while ready:
            placed = ready.popleft()
            unplaced.discard(placed.id)
            ordered.append(placed)
            ready.extend(waiting_for.pop(placed.id, []))
    return ordered


def _if_valid(fields: Fields, key: str, pattern: re.Pattern[str]) -> str | None:
    """Read a field that version 0.1.0 skips. Refusing the event for it would make the two versions' boards differ."""
    try:
        return fields.optional_text(key, pattern)
    except Invalid:
        return None


def _subject(verb: str, event_id: str, fields: Fields) -> str:
    """Return the id of the task or the board that an event is about."""
    if verb == "board":
        return BOARD_PREFIX + fields.text("board", names.SLUG)
    if verb == "create":
        # A task is named after its first event, so nobody else can create one with its id.
        return f"task_{event_id}"
    return fields.text("task", TASK_ID)
