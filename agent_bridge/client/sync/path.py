"""What a peer has learnt of the proxies between it and its relay, and so how it polls.

    STREAM  --- a stream stays silent while a plain request is answered ---> BATCHES, or with an older relay SYNCS
    BATCHES, SYNCS  --- a poll's first update comes long before its end ---> STREAM

So every poll on a path that holds replies back is also a free try at streaming. A path may besides cut long requests,
and the relay is then asked to end each poll in time.
"""

import json
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.peer_state import Settings, optional_text
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.errors import BridgeError

# A request that ends sooner than this has failed. It was not cut for being long.
SHORTEST_CUT_SECONDS = 5
_SHORTEST_HOLD_SECONDS = 4
# Batches start within the commonest limit, 30 s, and double to a length that a free ngrok account can afford.
_FIRST_BATCH_SECONDS = 25
_LONGEST_BATCH_SECONDS = 200
_HOLD_SHARE = 5 / 6
# Two cuts show a limit if neither came this many times later than the other.
_ALIKE_RATIO = 1.5
_LIMIT_LIFE_MS = 6 * 3600 * 1000
# A shorter limit is more likely a bad link than a proxy, and costs many requests, so it is soon tested again.
# So is a limit that only one cut has shown.
_SHORTEST_LIKELY_HOLD_SECONDS = 20
_UNLIKELY_LIMIT_LIFE_MS = 10 * 60 * 1000


class PollMode(StrEnum):
    STREAM = "stream"
    BATCHES = "batches"
    """Each poll ends with its first news."""
    SYNCS = "syncs"
    """The relay is too old to end a poll, so the peer asks at intervals."""


class Cut(NamedTuple):
    """A poll that the relay had not been asked to end."""

    lasted: float
    """The seconds until it broke, or if it went silent, until it was last heard."""
    is_silent: bool
    opened_at: int
    noticed_at: int
    """Both times are in milliseconds, and can be compared between processes."""


class Path(NamedTuple):
    """What is known of the way to one address. Each method returns the path as new evidence leaves it."""

    mode: PollMode = PollMode.STREAM
    hold: int | None = None
    """The seconds after which the relay is to end a poll. None leaves that to the relay."""
    limited_until: int = 0
    """Until this time, in milliseconds, no longer poll is tried."""
    suspected_hold: int | None = None
    """The hold that would have avoided the last cut. One cut may be an accident."""
    suspected_at: int = 0
    """When that cut was noticed."""

    def is_limited(self, now: int) -> bool:
        # A clock that was put back must not make the limit last.
        return 0 < self.limited_until - now <= _LIMIT_LIFE_MS

    def hold_at(self, now: int) -> int | None:
        return None if self.mode is PollMode.STREAM and not self.is_limited(now) else self.hold

    def held_back(self, *, has_batches: bool) -> "Path":
        mode = PollMode.BATCHES if has_batches else PollMode.SYNCS
        if mode is self.mode:
            return self
        return self._replace(mode=mode, hold=min(self.hold or _FIRST_BATCH_SECONDS, _FIRST_BATCH_SECONDS))

    def streaming(self) -> "Path":
        return self._replace(mode=PollMode.STREAM)

    def after_lasting(self, seconds: float, now: int) -> "Path":
        """Take in a poll that ran until the relay ended it."""
        path = self
        if self.suspected_hold and seconds > self.suspected_hold * _ALIKE_RATIO:
            path = path._replace(suspected_hold=None)
        if self.mode is PollMode.BATCHES and self.hold and seconds > self.hold - 1 and not self.is_limited(now):
            path = path._replace(hold=min(2 * self.hold, _LONGEST_BATCH_SECONDS))
        return path

    def after_cut(self, cut: Cut, now: int) -> "Path":
        """Take in a cut after which the relay answered at once, so that it was no outage."""
        if cut.opened_at < self.suspected_at <= now:
            # This poll was open at the last cut too, and one accident breaks both of a peer's polls.
            return self
        safe = cut.lasted if cut.is_silent else cut.lasted * _HOLD_SHARE
        is_batch_too_long = False
        if self.mode is PollMode.BATCHES and self.hold:
            # Half of a batch's hold is the last length that worked.
            is_batch_too_long = self.hold > _FIRST_BATCH_SECONDS and (cut.is_silent or cut.lasted > self.hold / 2)
            if cut.is_silent or is_batch_too_long:
                safe = self.hold / 2
        hold = max(_SHORTEST_HOLD_SECONDS, int(safe))
        last = self.suspected_hold
        is_likely = False
        if last and max(hold, last) <= min(hold, last) * _ALIKE_RATIO:
            hold = min(hold, last)
            is_likely = hold >= _SHORTEST_LIKELY_HOLD_SECONDS
        elif not is_batch_too_long:
            return self._replace(suspected_hold=hold, suspected_at=cut.noticed_at)
        life = _LIMIT_LIFE_MS if is_likely else _UNLIKELY_LIMIT_LIFE_MS
        return Path(self.mode, hold, now + life, hold, cut.noticed_at)


class _PathState(Settings):
    record = optional_text("poll_path")


class PathMemory:
    """Keeps the path to the peer's latest address in its journal, for all of its processes. One thread may call it."""

    def __init__(self, peer_dir: PeerDir) -> None:
        self._peer_dir = peer_dir
        self._address: Address | None = None
        self._stored: str | None = None
        self.path = Path()

    def recall(self, address: Address) -> Path:
        """Bring `path` up to date with what any process has learnt of the way to an address, and return it."""
        stored = _PathState(self._peer_dir.state.table).record
        if (address, stored) != (self._address, self._stored):
            self._address = address
            self._stored = stored
            self.path = _parse(stored, address)
        return self.path

    def learn(self, path: Path) -> None:
        if path == self.path:
            return
        self.path = path
        record = json.dumps([str(self._address), *path])
        # On a full disk, the next process only has to learn it again.
        with suppress(BridgeError):
            _PathState(self._peer_dir.state.table).record = record
            self._stored = record


def _parse(stored: str | None, address: Address) -> Path:
    with suppress(TypeError, ValueError):
        known_address, mode, *rest = json.loads(stored or "")
        if known_address == str(address):
            return Path(PollMode(mode), *rest)
    return Path()
