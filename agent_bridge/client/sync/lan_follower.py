"""Following a relay that has moved on the LAN: when to search for it, and what to store once it is found."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.config import mdns
from agent_bridge.protocol.address import Address, parse_address
from agent_bridge.protocol.announcement import is_lan_address
from agent_bridge.protocol.errors import BridgeError, Unreachable
from agent_bridge.system import backoff, sandbox
from agent_bridge.system.locks import Lock
from agent_bridge.system.scheduling import Clock

from . import lan_search
from .transport import Hangup, Refused

T = TypeVar("T")
Search = Callable[[PeerDir], list[Address]]

NOTICE_TYPE = "relay_moved"
_FIRST_PAUSE_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 30.0
_SHOWN_FOR_MS = 3_600_000
# The relay of some other bridge refuses a request with one of these.
_STRANGERS_REFUSALS = ("unknown_bridge", "rate_limited")


class LanFollower:
    """Searches for a LAN relay that is unreachable, and moves the folder's peers to it. Any thread may call it.

    A folder makes one search at a time, however many processes it has, and its pauses count from the last one's end.
    """

    def __init__(
        self, peer_dir: PeerDir, clock: Clock, holds_bridge: Callable[[Address], bool], search: Search = lan_search.find
    ) -> None:
        """`holds_bridge` asks whether this bridge's relay answers at an address."""
        self._peer_dir = peer_dir
        self._clock = clock
        self._holds_bridge = holds_bridge
        self._search = search
        self._searches = 0

    def retrying(self, attempt: Callable[[], T], poll: Hangup | None = None) -> T:
        """Make an attempt at a request or at opening a poll, and another if it fails because the relay has moved."""
        address = self._peer_dir.state.address
        try:
            return attempt()
        except Unreachable as outage:
            if not self._has_moved(address, outage, poll):
                raise
        return attempt()

    @contextmanager
    def watching(self, poll: Hangup) -> Iterator[None]:
        """Search if an open poll breaks, so that the next one goes to the right address."""
        address = self._peer_dir.state.address
        try:
            yield
        except Unreachable as outage:
            self._has_moved(address, outage, poll)
            raise

    def _has_moved(self, failed_address: str, outage: Unreachable, poll: Hangup | None) -> bool:
        """Search if that is due, and return whether the address is now another than the one that failed."""
        is_hung_up = poll is not None and poll.requested
        is_answered = poll is None and isinstance(outage, Refused) and outage.code not in _STRANGERS_REFUSALS
        if is_hung_up or is_answered or not follows(self._peer_dir):
            return False
        # The outage is what the caller has to hear of, and not a full disk.
        with suppress(BridgeError, OSError):
            self._search_if_due(failed_address, is_awaited=poll is None)
        return self._peer_dir.state.address != failed_address

    def _search_if_due(self, failed_address: str, *, is_awaited: bool) -> None:
        peer_dir = self._peer_dir
        # The file's date is the end of the last search.
        lock = Lock(peer_dir.state_dir.path / f"search-{peer_dir.roster().bridge_id[:12]}.lock")
        is_first_ever = not lock.path.exists()
        if not lock.acquire(lan_search.SECONDS):
            return
        try:
            since = abs(self._clock.now_ms() / 1000 - lock.path.stat().st_mtime)
            if peer_dir.state.address != failed_address or not (is_first_ever or self._is_due(since, is_awaited)):
                return
            self._searches += 1
            try:
                found = self._search(peer_dir) or self._given_address_if_it_answers()
            finally:
                now = self._clock.now_ms() / 1000
                os.utime(lock.path, (now, now))
            if found:
                self._searches = 0
                self._move(parse_address(failed_address), found)
        finally:
            lock.release()

    def _given_address_if_it_answers(self) -> list[Address]:
        """The address that the user gave may be on a VPN, which carries no announcement and was only down."""
        state = self._peer_dir.state
        if state.moved_to != state.address or state.given_address in ("", state.address):
            return []
        given = parse_address(state.given_address)
        return [given] if self._holds_bridge(given) else []

    def _is_due(self, seconds_since_last: float, is_awaited: bool) -> bool:
        if seconds_since_last > 2 * _LONGEST_PAUSE_SECONDS:
            # This is a new outage.
            self._searches = 0
        searches = 1 if is_awaited else max(1, self._searches)
        pause = backoff.pause_after(searches, first=_FIRST_PAUSE_SECONDS, longest=_LONGEST_PAUSE_SECONDS)
        return seconds_since_last >= pause

    def _move(self, old: Address, found: list[Address]) -> None:
        """Store the best of the proven addresses, for each peer in the folder that had the same old one."""
        if old in found:
            return
        same_family = [address for address in found if (":" in address.host) == (":" in old.host)]
        new = (same_family or found)[0]
        bridge = self._peer_dir.roster().bridge_id
        now = self._clock.now_ms()
        _store_move(self._peer_dir, old, new, now)
        for other in self._peer_dir.state_dir.peer_dirs(services=True):
            if other.state.address == str(old) and other.joined_at and other.roster().bridge_id == bridge:
                _store_move(other, old, new, now)


def follows(peer_dir: PeerDir) -> bool:
    """Tell whether this peer searches for its relay in an outage."""
    context = peer_dir.context
    if not is_lan_address(peer_dir.address) or not mdns.is_on(context) or sandbox.blocks_network(context.env):
        return False
    # A host with a LAN address is on a team's relay, which announces nothing.
    return bool(peer_dir.joined_at) and not peer_dir.is_host and not peer_dir.relay_has_stopped()


def search_seconds(peer_dir: PeerDir) -> float:
    """Return how much longer than a failed connection it may take this peer to know that its relay is unreachable."""
    return lan_search.SECONDS if follows(peer_dir) else 0


def recent_move(peer_dir: PeerDir, now: int) -> str | None:
    """Return a sentence on a move that this peer has followed in the last hour, and that still stands."""
    state = peer_dir.state
    if now - state.moved_at > _SHOWN_FOR_MS or state.moved_to != state.address:
        return None
    return _told(state.moved_from, state.moved_to)


def _store_move(peer_dir: PeerDir, old: Address, new: Address, now: int) -> None:
    state = peer_dir.state
    with peer_dir.journal.transaction():
        # The user may have run `resume` during the search.
        if state.address != str(old):
            return
        if state.moved_to != str(old):
            state.given_address = str(old)
        state.address = str(new)
        messages = peer_dir.journal.messages
        messages.withdraw_notice(f"{NOTICE_TYPE} {state.moved_at}")
        state.moved_from = str(old)
        state.moved_to = str(new)
        state.moved_at = now
        if not peer_dir.is_service:
            messages.add_notice(f"{NOTICE_TYPE} {now}", NOTICE_TYPE, _told(str(old), str(new)), wakes=False)


def _told(old: str, new: str) -> str:
    return f"The relay has moved from {old} to {new}, and this peer has followed it."
