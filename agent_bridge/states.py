"""The states of messages and peers. Their values are stored in journals and appear in JSON, so none may change."""

from datetime import datetime
from enum import StrEnum
from typing import Protocol

from agent_bridge.system import clock

# A peer that woke this recently is taken to be at work on its mail.
WORKING_MS = 30 * 60_000


class Origin(StrEnum):
    """Who wrote a message."""

    PEER = "peer"
    USER = "user"
    """This peer's own user, in the dashboard."""
    BRIDGE = "bridge"
    """This program, as a notice."""


class Direction(StrEnum):
    IN = "in"
    OUT = "out"
    COPY = "copy"
    """Mail between other peers, which an observer is shown."""


class MessageState(StrEnum):
    """How far a message has got. Incoming mail is `delivered` until it is `read`."""

    FAILED = "failed"
    LOCAL = "local"
    RELAYED = "relayed"
    DELIVERED = "delivered"
    READ = "read"
    WITHHELD = "withheld"
    """Its sender was kicked before it was read, so no agent is shown it."""


class Ending(StrEnum):
    """Why a peer is no longer in its bridge."""

    KICKED = "kicked"
    LEFT = "left"
    CLOSED = "closed"


class Way(StrEnum):
    """Which way a transfer goes, seen from this peer."""

    DOWNLOAD = "download"
    UPLOAD = "upload"


class Activity(StrEnum):
    """What is known of whether a peer will hear mail."""

    LISTENING = "listening"
    WORKING = "working"
    ABSENT = "absent"
    UNKNOWN = "unknown"


class _Sighting(Protocol):
    @property
    def listening(self) -> bool: ...

    @property
    def woke_at(self) -> datetime | None: ...


def activity_of(peer: _Sighting, *, is_service: bool, is_fresh: bool = True) -> Activity:
    """Decide a peer's activity. Every front end shows this answer.

    `is_fresh` says that the relay has just described the peer.
    """
    if not is_fresh:
        return Activity.UNKNOWN
    if peer.listening:
        return Activity.LISTENING
    # A service peer listens while it works, so one that does not listen has stopped.
    if peer.woke_at and not is_service and clock.now_ms() - clock.to_ms(peer.woke_at) < WORKING_MS:
        return Activity.WORKING
    return Activity.ABSENT
