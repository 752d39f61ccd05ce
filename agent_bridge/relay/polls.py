"""The polls that are open in this process, and which of them to wake for a piece of news."""

import asyncio
from contextlib import suppress

from agent_bridge.protocol.request import Credentials
from agent_bridge.protocol.wire import Call, Update

from .poll_term import PollTerm
from .store import News

# There is room for a listener, a dashboard and a few callers who await replies. Past this the oldest poll is ended.
_MOST_PER_PEER = 8


def daemon_name(peer: str) -> str:
    """Return the name under which a peer's daemon is in the store's listeners, which older relays may share."""
    return f"{peer} daemon"


class Wakeup:
    """An `asyncio.Event` for one waiter, with a timeout. It takes a tenth of the memory, and every poll has one."""

    __slots__ = ("_is_set", "_waiter")

    def __init__(self) -> None:
        self._is_set = False
        self._waiter: asyncio.Future[None] | None = None

    def set(self) -> None:
        self._is_set = True
        self._end_wait()

    def clear(self) -> None:
        self._is_set = False

    async def wait(self, seconds: float) -> None:
        """Return once it is set, or raise `TimeoutError`."""
        if not self._is_set:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            timer = loop.call_later(seconds, self._end_wait)
            try:
                await self._waiter
            finally:
                timer.cancel()
        if not self._is_set:
            raise TimeoutError

    def _end_wait(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class Poll:
    """One open stream of updates to a peer, and how far it has got.

    `Relay` advances it, on a store's thread if there is one, while the stream's task waits. Only the event loop's
    thread may touch `wakeup` or call `end`.
    """

    __slots__ = (
        "bridge",
        "id",
        "listening",
        "mail_seq",
        "more",
        "over",
        "peer",
        "presence_changed",
        "receipt_seq",
        "roster_length",
        "unattended",
        "wakeup",
        "watching",
    )

    def __init__(self, who: Credentials, call: Call) -> None:
        self.bridge = who.bridge
        self.peer = who.peer
        self.id = who.nonce
        self.listening = call.listening and not call.watch
        """Whether the poll makes its peer count as listening."""
        self.watching = call.watch
        """Whether the poll carries presence in place of mail."""
        self.unattended = call.unattended
        self.roster_length = call.roster
        self.mail_seq = 0
        self.receipt_seq = 0
        self.more = False
        """Whether the last update left something out for lack of room."""
        self.over = False
        self.presence_changed = False
        self.wakeup = Wakeup()

    @property
    def listener_name(self) -> str | None:
        """The name under which the store records this poll, if it counts for its peer's presence."""
        if self.listening:
            return self.peer
        return daemon_name(self.peer) if self.unattended and not self.watching else None

    def advance_past(self, update: Update, receipt_seq: int | None) -> None:
        """Note what an update holds, so that the next one starts after it. `receipt_seq` is its last receipt's."""
        self.roster_length = min(self.roster_length + len(update.entries), update.length)
        if update.mail:
            self.mail_seq = update.mail[-1].seq
        if receipt_seq:
            self.receipt_seq = receipt_seq
        self.more = update.more

    def end(self) -> None:
        self.over = True
        self.wakeup.set()


class Polls:
    """Owns the index of open polls, by bridge and peer. Only the event loop's thread may call it."""

    def __init__(self) -> None:
        self._open: dict[str, dict[str, list[Poll]]] = {}
        self._watchers: dict[str, set[Poll]] = {}
        self._terms: dict[Poll, PollTerm] = {}
        self._awaited: dict[tuple[str, str], asyncio.Event] = {}

    def add(self, poll: Poll, term: PollTerm | None = None) -> None:
        """Register a poll, and end any older ones whose place it takes."""
        if term:
            self._terms[poll] = term
        if not poll.watching and (successor := self._awaited.get((poll.bridge, poll.peer))):
            successor.set()
        for old in self._displaced_by(poll):
            self.remove(old)
        peers = self._open.setdefault(poll.bridge, {})
        peers.setdefault(poll.peer, []).append(poll)
        if poll.watching:
            self._watchers.setdefault(poll.bridge, set()).add(poll)
        # The poll has missed the news of whatever was committed since its first update was made.
        poll.presence_changed = poll.watching
        poll.wakeup.set()

    def remove(self, poll: Poll) -> None:
        """End a poll and forget it. It is safe to repeat."""
        poll.end()
        self._terms.pop(poll, None)
        peers = self._open.get(poll.bridge, {})
        remaining = [other for other in peers.pop(poll.peer, []) if other is not poll]
        if remaining:
            peers[poll.peer] = remaining
        if not peers:
            self._open.pop(poll.bridge, None)
        watchers = self._watchers.get(poll.bridge, set())
        watchers.discard(poll)
        if not watchers:
            self._watchers.pop(poll.bridge, None)

    async def await_successor(self, poll: Poll, seconds: float) -> None:
        """Return once the peer of a poll that has ended opens its next one for mail, or after `seconds`."""
        key = (poll.bridge, poll.peer)
        successor = asyncio.Event()
        self._awaited[key] = successor
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(successor.wait(), seconds)
        finally:
            if self._awaited.get(key) is successor:
                del self._awaited[key]

    def note_acks(self, bridge: str, peer: str) -> None:
        """Record that a peer has acknowledged something, which shows that its polls reach it."""
        for poll in self._open.get(bridge, {}).get(peer, ()):
            if term := self._terms.get(poll):
                term.note_acks()

    def bridges(self) -> list[str]:
        """Return the bridges that have an open poll."""
        return list(self._open)

    def wake(self, news: News) -> None:
        """Wake the polls of the peers that the news names, and those that watch presence if that has changed."""
        peers = self._open.get(news.bridge, {})
        named = peers if news.peers is None else news.peers
        for peer in named:
            for poll in peers.get(peer, ()):
                poll.wakeup.set()
        if news.presence:
            for poll in self._watchers.get(news.bridge, ()):
                poll.presence_changed = True
                poll.wakeup.set()

    def end_all(self) -> None:
        for successor in self._awaited.values():
            successor.set()
        for peers in self._open.values():
            for polls in peers.values():
                for poll in polls:
                    poll.end()

    def _displaced_by(self, poll: Poll) -> list[Poll]:
        others = self._open.get(poll.bridge, {}).get(poll.peer, [])
        # A peer has one listener, so an older listening poll is a dead connection that nobody has noticed.
        dead_listeners = [other for other in others if other.listening and poll.listening]
        kept = _MOST_PER_PEER - 1
        return dead_listeners or others[:-kept]
