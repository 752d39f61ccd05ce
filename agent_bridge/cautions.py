"""Warnings about an operation that succeeded. A front end tells them apart by kind, never by their words."""

from enum import Enum, auto
from typing import NamedTuple


class CautionKind(Enum):
    BODY = auto()
    """The other side may not be able to use the body."""
    UNDELIVERED = auto()
    """Some recipients did not get the message."""
    NEWCOMER = auto()
    """A peer that might have been a recipient joined while the message was on its way."""
    OUTAGE = auto()
    REPEAT = auto()
    """The same message had been saved already."""
    MASKED = auto()
    ALTERED_FILES = auto()
    """Something that was attached was left out or renamed."""
    UNTRUSTED_FILES = auto()
    UPLOADING = auto()
    """The message has gone, and its large files have not yet."""
    TUNNEL_QUOTA = auto()
    PAUSED_THREAD = auto()
    CROSSED = auto()
    """The thread has unread mail."""
    NO_LISTENER = auto()
    """An answer would wake nobody. How to mend that depends on the coding agent, so the front end adds it."""


class Caution(NamedTuple):
    kind: CautionKind
    text: str
