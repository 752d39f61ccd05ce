"""What the API returns. Records gain fields in later versions, so read them by name."""

import dataclasses
from datetime import datetime
from pathlib import Path
from typing import Any, dataclass_transform

from agent_bridge.protocol import body


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Record:
    """A frozen dataclass that shares its methods. Generating them for each class would add 4% to every command."""

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__
        dataclasses.dataclass(init=False, repr=False, eq=False, kw_only=True)(cls)

    def __init__(self, **fields: object) -> None:
        if fields.keys() != type(self).__annotations__.keys():
            raise TypeError(f"{type(self).__name__} takes {', '.join(type(self).__annotations__)}")
        vars(self).update(fields)

    def __setattr__(self, name: str, value: object) -> None:
        raise dataclasses.FrozenInstanceError(name)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(frozenset(vars(self).items()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


class Author(Record):
    peer_id: str | None
    """None for a notice from the bridge or a note from this peer's user."""
    role: str
    name: str


class Attachment(Record):
    name: str
    """As the sender gave it, so never use it as a path."""
    size: int
    sha256: str
    path: Path
    executable: bool
    """It looks like a script or a program."""
    trusted: bool
    """False for those, and for any file that came before hellos and one more message had gone each way."""


class Message(Record):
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


class Peer(Record):
    peer_id: str
    role: str
    name: str
    listening: bool
    last_seen: datetime | None
    woke_at: datetime | None
    observer: bool
    service: bool
    fingerprint: str


class Recipient(Record):
    peer_id: str
    role: str
    listening: bool
    last_seen: datetime | None
    woke_at: datetime | None
    state: str


class Sent(Record):
    id: str
    thread: str | None
    state: str
    """The least advanced of its recipients' states."""
    recipients: tuple[Recipient, ...]
    """Empty while it is held for the first peer that joins."""
    warnings: tuple[str, ...]


class Status(Record):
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


class Invitation(Record):
    address: str
    addresses: tuple[str, ...]
    code: str
    connect: str
    """The line for the other side to run."""
    local_only: bool
    """No other machine can reach the address."""
    expires_at: datetime
    warnings: tuple[str, ...]


class Departure(Record):
    ended: str
    waiting: tuple[Author, ...]
    """The peers that have mail still to fetch."""
    warnings: tuple[str, ...]


class Setup(Record):
    """What `Bridge.host` or `Bridge.connect` found on the way."""

    role_inferred: bool
    moved: bool
    """The relay was restarted or changed its address, so peers that had joined may need `resume`."""
    relay_pid: int | None
    warnings: tuple[str, ...]
