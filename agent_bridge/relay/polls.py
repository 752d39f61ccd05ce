"""The polls that are open in this process: who is listening, and whom to wake."""

import asyncio
from collections.abc import Iterable

from agent_bridge.protocol.wire import Update

# A listener, a dashboard and a few callers who await replies. Past this the oldest is ended.
_MOST_PER_PEER = 8


class Poll:
    """One open stream, and how far it has got."""

    def __init__(self, bridge: str, peer: str, *, listening: bool, roster: int, watching: bool = False) -> None:
        self.bridge, self.peer, self.listening, self.watching = bridge, peer, listening, watching
        self.presence_changed = False
        self.roster = roster
        self.mail = 0
        self.news = 0
        self.more = False
        self.bell = asyncio.Event()
        self.over = False

    def passed(self, update: Update, news: int | None) -> None:
        self.roster = min(self.roster + len(update.entries), update.length)
        self.mail = update.mail[-1].seq if update.mail else self.mail
        self.news = news or self.news
        self.more = update.more
        if update.more:
            self.bell.set()

    def end(self) -> None:
        self.over = True
        self.bell.set()


class Polls:
    def __init__(self) -> None:
        self._open: dict[tuple[str, str], list[Poll]] = {}
        self._watchers: dict[str, set[Poll]] = {}

    def add(self, poll: Poll) -> None:
        key = poll.bridge, poll.peer
        others = self._open.get(key, [])
        # A peer has one listener, so an older listening poll is a dead connection that nobody has noticed.
        ended = [p for p in others if p.listening and poll.listening] or others[: 1 - _MOST_PER_PEER]
        for old in ended:
            self.remove(old)
        self._open.setdefault(key, []).append(poll)
        if poll.watching:
            self._watchers.setdefault(poll.bridge, set()).add(poll)
        elif poll.listening:
            self.tell_watchers(poll.bridge)

    def remove(self, poll: Poll) -> None:
        poll.end()
        key = poll.bridge, poll.peer
        if remaining := [p for p in self._open.pop(key, []) if p is not poll]:
            self._open[key] = remaining
        if poll.watching and (watchers := self._watchers.pop(poll.bridge, set()) - {poll}):
            self._watchers[poll.bridge] = watchers
        if poll.listening:
            self.tell_watchers(poll.bridge)

    def tell_watchers(self, bridge: str) -> None:
        for poll in self._watchers.get(bridge, ()):
            poll.presence_changed = True
            poll.bell.set()

    def is_listening(self, bridge: str, peer: str) -> bool:
        return any(poll.listening for poll in self._open.get((bridge, peer), ()))

    def ring(self, bridge: str, peers: Iterable[str]) -> None:
        for peer in peers:
            for poll in self._open.get((bridge, peer), ()):
                poll.bell.set()

    def end_all(self) -> None:
        for polls in self._open.values():
            for poll in polls:
                poll.end()
