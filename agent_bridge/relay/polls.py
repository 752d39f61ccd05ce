"""The polls that are open in this process, and whom to wake. Only the event loop touches them."""

import asyncio

from agent_bridge.protocol.request import Credentials
from agent_bridge.protocol.wire import Call, Update

from .store import News

# A listener, a dashboard and a few callers who await replies. Past this the oldest is ended.
_MOST_PER_PEER = 8


class Poll:
    """One open stream, and how far it has got."""

    __slots__ = (
        "bell",
        "bridge",
        "id",
        "listening",
        "mail",
        "more",
        "news",
        "over",
        "peer",
        "presence_changed",
        "roster",
        "watching",
    )

    def __init__(self, who: Credentials, call: Call) -> None:
        self.bridge, self.peer, self.id = who.bridge, who.peer, who.nonce
        self.listening, self.watching = call.listening and not call.watch, call.watch
        self.roster, self.mail, self.news = call.roster, 0, 0
        self.more = self.over = self.presence_changed = False
        self.bell = asyncio.Event()

    def passed(self, update: Update, news: int | None) -> None:
        self.roster = min(self.roster + len(update.entries), update.length)
        self.mail = update.mail[-1].seq if update.mail else self.mail
        self.news = news or self.news
        self.more = update.more

    def end(self) -> None:
        self.over = True
        self.bell.set()


class Polls:
    def __init__(self) -> None:
        self._open: dict[str, dict[str, list[Poll]]] = {}
        self._watchers: dict[str, set[Poll]] = {}

    def add(self, poll: Poll) -> None:
        others = self._open.get(poll.bridge, {}).get(poll.peer, [])
        # A peer has one listener, so an older listening poll is a dead connection that nobody has noticed.
        for old in [p for p in others if p.listening and poll.listening] or others[: 1 - _MOST_PER_PEER]:
            self.remove(old)
        self._open.setdefault(poll.bridge, {}).setdefault(poll.peer, []).append(poll)
        if poll.watching:
            self._watchers.setdefault(poll.bridge, set()).add(poll)
        # For what was committed since its first update was made.
        poll.presence_changed = poll.watching
        poll.bell.set()

    def remove(self, poll: Poll) -> None:
        poll.end()
        peers = self._open.get(poll.bridge, {})
        if remaining := [p for p in peers.pop(poll.peer, []) if p is not poll]:
            peers[poll.peer] = remaining
        if not peers:
            self._open.pop(poll.bridge, None)
        if poll.watching and (watchers := self._watchers.pop(poll.bridge, set()) - {poll}):
            self._watchers[poll.bridge] = watchers

    def bridges(self) -> list[str]:
        return list(self._open)

    def ring(self, news: News) -> None:
        peers = self._open.get(news.bridge, {})
        for peer in peers if news.peers is None else news.peers:
            for poll in peers.get(peer, ()):
                poll.bell.set()
        for poll in self._watchers.get(news.bridge, ()) if news.presence else ():
            poll.presence_changed = True
            poll.bell.set()

    def end_all(self) -> None:
        for poll in (poll for peers in self._open.values() for polls in peers.values() for poll in polls):
            poll.end()
