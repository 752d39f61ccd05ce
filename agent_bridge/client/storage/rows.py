"""What the journal's queries return."""

import json
import sqlite3
from enum import Enum, auto
from typing import NamedTuple

from agent_bridge.states import Direction, MessageState, Origin


class StoredFile(NamedTuple):
    name: str
    size: int
    sha256: str
    path: str
    """Relative to the state folder, which may be moved."""
    executable: bool
    trusted: bool


class StoredMessage(NamedTuple):
    """One message as the journal holds it. Times are in milliseconds."""

    position: int
    """Its place in the order in which this journal stored its messages."""
    id: str
    seq: int | None
    rank: int
    """Its place in the order in which messages are shown."""
    origin: Origin
    direction: Direction
    sender: str | None
    recipients: tuple[str, ...]
    type: str
    thread: str | None
    reply_to: str | None
    sent_at: int
    stored_at: int
    expires_at: int | None
    state: MessageState
    read_at: int | None
    wakes: bool
    hidden: bool
    crossed: bool
    retracted: bool
    derived: bool
    """It is this peer's own wording of a hidden message, such as a task's move."""
    claim: str | None
    is_json: bool
    files: tuple[StoredFile, ...]
    fields: bytes
    """As they were sent, with those that this version does not know."""
    body: str

    @classmethod
    def from_row(cls, row: sqlite3.Row) -> "StoredMessage":
        return cls(
            position=row["position"],
            id=row["id"],
            seq=row["seq"],
            rank=row["rank"],
            origin=Origin(row["origin"]),
            direction=Direction(row["direction"]),
            sender=row["sender"],
            recipients=tuple(row["recipients"].split()),
            type=row["type"],
            thread=row["thread"],
            reply_to=row["reply_to"],
            sent_at=row["sent_at"],
            stored_at=row["stored_at"],
            expires_at=row["expires_at"],
            state=MessageState(row["state"]),
            read_at=row["read_at"],
            wakes=bool(row["wakes"]),
            hidden=bool(row["hidden"]),
            crossed=bool(row["crossed"]),
            retracted=bool(row["retracted"]),
            derived=bool(row["derived"]),
            claim=row["claim"],
            is_json=bool(row["is_json"]),
            files=_files(row["attachments"]),
            fields=row["fields"],
            body=row["body"],
        )


def _files(stored: str) -> tuple[StoredFile, ...]:
    # Most messages have none, and a long history is read whole.
    return () if stored == "[]" else tuple(StoredFile(**file) for file in json.loads(stored))


class Visibility(Enum):
    """How a derived message reaches the agent."""

    WAKE = auto()
    QUIET = auto()
    """It comes with the next batch."""
    LOG = auto()
    """It is only in the history."""
