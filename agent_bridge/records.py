"""What the API returns. Records gain fields in later versions, so read them by name."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from .protocol import body


@dataclass(frozen=True, kw_only=True)
class Author:
    """Who wrote a message."""

    peer_id: str | None
    """None for a notice from the bridge or a note from this peer's user."""
    role: str
    name: str


@dataclass(frozen=True, kw_only=True)
class Attachment:
    """A file that came with a message, as it is saved on this machine."""

    name: str
    """The name is as the sender gave it, so never use it as a path."""
    size: int
    sha256: str
    path: Path
    executable: bool
    """It looks like a script or a program."""
    trusted: bool
    """False for an executable file, and for any file that came before hellos had gone each way."""
    state: str = "here"
    """`here` if it is at its path. Otherwise `arriving` or `on_request` (see `Bridge.fetch`), `failed` or `removed`."""


@dataclass(frozen=True, kw_only=True)
class Message:
    """One message, sent or received."""

    id: str
    seq: int | None
    """Its place in the relay's order. None until it is relayed, and for what never is."""
    type: str
    origin: str
    """`peer`, `user` or `bridge`."""
    direction: str
    """`in`, `out`, or `copy` for what an observer is shown."""
    sender: Author
    to: tuple[str, ...]
    thread: str | None
    reply_to: str | None
    sent_at: datetime
    expires_at: datetime | None
    crossed: bool
    """Its sender had not read this peer's latest message in the thread."""
    retracted: bool
    state: str
    text: str
    """The body exactly as it was written."""
    is_json: bool
    attachments: tuple[Attachment, ...]

    @property
    def body(self) -> Any:
        """The JSON value, or else the text."""
        return body.value(self.text) if self.is_json else self.text


@dataclass(frozen=True, kw_only=True)
class AgentCondition:
    """How one of this folder's persistent agents is doing. Only its own machine can tell."""

    state: str
    """The `condition` of its `AgentInfo`, which also has the next two."""
    breaker: str
    pid: int | None
    problem: str | None
    """What keeps it from answering, and what to do. None for one that is well, or that its user has stopped."""


@dataclass(frozen=True, kw_only=True)
class Peer:
    """Another peer, as the relay last described it."""

    peer_id: str
    role: str
    name: str
    listening: bool
    last_seen: datetime | None
    woke_at: datetime | None
    observer: bool
    service: bool
    fingerprint: str
    presence: str = "unknown"
    """`listening`, `working`, `waiting_for_user`, `failing`, `paused`, `no_agent`, `offline` or `unknown`."""
    presence_reason: str | None = None
    """Such as `prompt`, `approval`, `api_error` or `usage_limit`."""
    paused_until: datetime | None = None
    agent: AgentCondition | None = None
    """Set for a persistent agent that runs from this folder."""


@dataclass(frozen=True, kw_only=True)
class Recipient:
    """One recipient of a message that has just been sent."""

    peer_id: str
    role: str
    listening: bool
    last_seen: datetime | None
    woke_at: datetime | None
    state: str
    presence: str = "unknown"
    """As in `Peer`, like the next two."""
    presence_reason: str | None = None
    paused_until: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Sent:
    """What became of a `send`."""

    id: str
    thread: str | None
    state: str
    """The least advanced of its recipients' states."""
    recipients: tuple[Recipient, ...]
    """Empty while it is held for the first peer that joins."""
    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class OpenRequest:
    """A message that asks for a reply, and has none yet from one of its recipients."""

    id: str
    type: str
    thread: str | None
    peer_id: str
    """The other side: who asked, or who was asked."""
    role: str
    since: datetime
    read: bool
    acknowledged: bool
    overdue: bool


@dataclass(frozen=True, kw_only=True)
class Status:
    """This peer's view of its bridge."""

    peer_id: str
    role: str
    fingerprint: str
    address: str
    addresses: tuple[str, ...]
    reachable: bool
    listening: bool
    unread: int
    unsent: int
    paused: tuple[str, ...]
    """Threads that the loop guard has paused. Unthreaded mail is the empty one."""
    ended: str | None
    """`kicked`, `left` or `closed`, once this peer is no longer in the bridge."""
    peers: tuple[Peer, ...]
    coordinator: str | None
    """`online`, `offline` after it has said so, `silent`, or `unknown` without the relay. None if there is none."""
    warnings: tuple[str, ...]
    presence: str = "unknown"
    """This peer's own, in the terms of `Peer`, like the next two."""
    presence_reason: str | None = None
    paused_until: datetime | None = None
    owed: tuple[OpenRequest, ...] = ()
    """The replies that this peer owes, the oldest first."""
    awaited: tuple[OpenRequest, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Transfer:
    """A large download or upload that is under way. Sizes are in bytes."""

    direction: str
    """`download` or `upload`."""
    size: int
    done: int
    """For an upload, this is what the network has taken, which the relay may not have yet."""
    message_id: str | None = None
    """For one large file, like the next four. None for an envelope."""
    number: int | None = None
    """Its place among the message's attachments, from 1."""
    name: str | None = None
    phase: str = "moving"
    """`moving`, `on_request` for a download that nobody has asked for, or `relayed` for an upload not yet fetched."""
    problem: str | None = None
    """What holds it up."""


@dataclass(frozen=True, kw_only=True)
class Invitation:
    """A single-use pairing code, and where to use it."""

    address: str
    addresses: tuple[str, ...]
    code: str
    connect: str
    """The line for the other side to run."""
    local_only: bool
    """No other machine can reach the address."""
    expires_at: datetime
    warnings: tuple[str, ...]
    link: str = ""
    """`ADDRESS/#CODE`, which `connect` takes. It is as secret as the code."""
    code_id: str = ""
    """As in `OpenCode`, like the next."""
    for_role: str | None = None
    install: str | None = None
    """The line that installs this program. None if it is not known where a stranger can get it."""
    text: str = ""
    """A message for someone who is new to this program, with the install line, the link, the role and the expiry."""


@dataclass(frozen=True, kw_only=True)
class OpenCode:
    """A pairing code that could still admit a peer. The code itself is not kept."""

    code_id: str
    """What `Bridge.revoke_code` takes. It is no secret."""
    for_role: str | None
    """The only role that it admits, if it names one."""
    observer: bool
    expires_at: datetime


@dataclass(frozen=True, kw_only=True)
class Departure:
    """What was left undone when a peer left its bridge or ended it."""

    ended: str
    waiting: tuple[Author, ...]
    """The peers that have mail still to fetch."""
    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What `Bridge.host` or `Bridge.connect` found on the way."""

    role_inferred: bool
    moved: bool
    """The relay was restarted or changed its address, so peers that had joined may need `resume`."""
    relay_pid: int | None
    warnings: tuple[str, ...]
