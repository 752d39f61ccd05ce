"""The engine's states, and every transition between them.

A poll is one long request, on which the relay streams updates. The engine opens it, takes in the pages of the backlog,
and is then live. Whenever the poll ends, the engine opens another, after a pause that grows while tries fail.

                   opened                 last page
    CONNECTING ----------> CATCHING_UP -------------> LIVE
        ^   |                |   ^  ^----------------- | page
        |   +-- failed ---+  |   | opened              |
        |                 v  v   |         failed      |
        |                 OFFLINE <--------------------+
        +---------------------- closed ----------------+

From any of those, the end of the bridge leads to DRAINING, in which the engine goes on polling until the relay has
handed over all that it held. Then, or at once for a peer that has left or been kicked, it is ENDED.
"""

from enum import Enum, StrEnum, auto
from typing import NamedTuple

from agent_bridge.protocol.errors import Unreachable


class SyncState(StrEnum):
    CONNECTING = "connecting"
    CATCHING_UP = "catching_up"
    LIVE = "live"
    """The poll is open, and has handed over all that the relay had."""
    OFFLINE = "offline"
    DRAINING = "draining"
    ENDED = "ended"


class Event(Enum):
    OPENED = auto()
    """The relay has accepted the poll."""
    PAGE = auto()
    """An update is stored, and the relay has more."""
    LAST_PAGE = auto()
    CLOSED = auto()
    """The relay or this peer has ended the poll in good order."""
    FAILED = auto()
    """The relay could not be reached, or the connection broke."""
    CRASHED = auto()
    """Something else went wrong, such as a full disk."""
    BRIDGE_ENDED = auto()
    DRAINED = auto()


_ENDINGS = {Event.BRIDGE_ENDED: SyncState.DRAINING, Event.DRAINED: SyncState.ENDED}
_WHILE_OPEN = {
    Event.PAGE: SyncState.CATCHING_UP,
    Event.LAST_PAGE: SyncState.LIVE,
    Event.CLOSED: SyncState.CONNECTING,
    Event.CRASHED: SyncState.CONNECTING,
    Event.FAILED: SyncState.OFFLINE,
}
# An event that a state's row leaves out does not change the state.
TRANSITIONS: dict[SyncState, dict[Event, SyncState]] = {
    SyncState.CONNECTING: {Event.OPENED: SyncState.CATCHING_UP, Event.FAILED: SyncState.OFFLINE, **_ENDINGS},
    SyncState.CATCHING_UP: {**_WHILE_OPEN, **_ENDINGS},
    SyncState.LIVE: {**_WHILE_OPEN, **_ENDINGS},
    SyncState.OFFLINE: {Event.OPENED: SyncState.CATCHING_UP, **_ENDINGS},
    SyncState.DRAINING: {Event.DRAINED: SyncState.ENDED},
    SyncState.ENDED: {},
}


class PollStatus(NamedTuple):
    """A poll's state, with what its past tries have shown."""

    state: SyncState = SyncState.CONNECTING
    outage: Unreachable | None = None
    """Why the last try failed. Only an update clears it, since a proxy can accept a poll and pass on nothing."""
    is_connected: bool = False
    """The relay accepted the last try. That stays true while one poll is being replaced by the next."""
    is_settled: bool = False
    """The backlog has been fetched once, or a try has failed, so a caller that needs only one answer has it."""

    @property
    def is_live(self) -> bool:
        return self.state is SyncState.LIVE

    def after(self, event: Event, outage: Unreachable | None = None) -> "PollStatus":
        moved = self._replace(state=TRANSITIONS[self.state].get(event, self.state))
        match event:
            case Event.OPENED:
                return moved._replace(is_connected=True)
            case Event.PAGE:
                return moved._replace(outage=None)
            case Event.LAST_PAGE:
                return moved._replace(outage=None, is_settled=True)
            case Event.FAILED:
                return moved._replace(outage=outage, is_connected=False, is_settled=True)
            case Event.CRASHED | Event.DRAINED:
                return moved._replace(is_settled=True)
        return moved
