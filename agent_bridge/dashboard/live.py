"""Keeping the open pages up to date, with server-sent events."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Self

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.api.monitor import Monitor
from agent_bridge.protocol import limits
from agent_bridge.tasks.records import Health

from . import health, state, views
from .views import View

log = logging.getLogger("agent_bridge.dashboard")

# Another process may write to the journal and cannot signal that, so it is looked at this often while a page is open.
_TICK_SECONDS = 0.1
# Some things change without a write, such as whether a listener runs, so the state is also made anew this often.
_REFRESH_SECONDS = 0.5
_RETRY_SECONDS = 5
_STOP_SECONDS = 1
# A browser opens six connections to one server, and each page holds one. A seventh request would hang.
_MOST_PAGES = 4
_HEARTBEAT = ":\n\n"
_REPLACED = "event: replaced\ndata: {}\n\n"


class _Page:
    """One open page's stream of events. It is made on the server's event loop, and any thread may wake it."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.woken = asyncio.Event()
        self.is_replaced = False

    def wake(self) -> None:
        # The event loop may have closed already.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self.woken.set)


class LiveUpdates:
    """Owns the list of open pages, and a thread that follows the peer's mail and sends them the state.

    That thread runs inside a `with` block, and is the only one that calls the `Monitor`. `events` runs on the server's
    event loop. Any thread may call the rest.
    """

    def __init__(self, peer: LocalPeer, token: str, *, is_demo: bool = False) -> None:
        self._is_demo = is_demo
        self._peer = peer
        self._token = token
        self._monitor: Monitor | None = None
        self._pages: list[_Page] = []
        self._last_watched = time.monotonic()
        self._state = ""
        """The JSON that the pages should have. It is empty while no page is open, so that none gets an old one."""
        self._revision: object = None
        self._refresh_at = 0.0
        self._health: Health | None = None
        self._health_due_at = 0.0
        self._was_fresh = False
        self._is_stopping = False
        self.has_peer_ended = False

    def __enter__(self) -> Self:
        self._monitor = self._peer.monitor()
        self._thread = threading.Thread(target=self._run, args=(self._monitor,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_stopping = True
        self.refresh()
        self._wake_pages()
        self._thread.join(_STOP_SECONDS)

    @property
    def is_watched(self) -> bool:
        return bool(self._pages)

    def unwatched_seconds(self) -> float:
        """Return for how long no page has been open."""
        return 0 if self._pages else time.monotonic() - self._last_watched

    def refresh(self) -> None:
        """Have the state made anew now, and not at the next tick."""
        self._health_due_at = 0.0
        if self._monitor:
            self._monitor.changed.set()

    def health(self) -> View:
        """Return the bridge's health. Presence is followed only while a page is open, and is unknown otherwise."""
        is_fresh = self.is_watched and self._was_fresh
        current = None if self._peer.ended else self._peer.coordinator.current_health(is_fresh=is_fresh)
        return health.view(self._peer, current, is_fresh=is_fresh)

    async def events(self) -> AsyncIterator[str]:
        """Yield one page's events. Each is the whole state, so a page that has missed some lacks nothing."""
        page = self._add_page()
        sent = ""
        try:
            while not (self._is_stopping or page.is_replaced):
                page.woken.clear()
                current = self._state
                yield _HEARTBEAT if current in (sent, "") else f"event: state\ndata: {current}\n\n"
                sent = current
                with suppress(TimeoutError):
                    await asyncio.wait_for(page.woken.wait(), limits.HEARTBEAT_SECONDS)
            if page.is_replaced:
                yield _REPLACED
        finally:
            # The time is set first, so that no other thread sees no page together with an old time.
            self._last_watched = time.monotonic()
            self._pages.remove(page)

    def _add_page(self) -> _Page:
        page = _Page()
        self._pages.append(page)
        for old in self._pages[:-_MOST_PAGES]:
            old.is_replaced = True
            old.wake()
        self.refresh()
        return page

    def _run(self, monitor: Monitor) -> None:
        with monitor:
            while not self._is_stopping:
                has_news = monitor.changed.wait(_TICK_SECONDS if self._pages else _REFRESH_SECONDS)
                if has_news:
                    monitor.changed.clear()
                try:
                    self._tick(monitor, has_news=has_news)
                except Exception:
                    log.exception("cannot read the journal")
                    time.sleep(_RETRY_SECONDS)

    def _tick(self, monitor: Monitor, *, has_news: bool) -> None:
        is_watched = self.is_watched
        self.has_peer_ended = self._peer.ended is not None
        monitor.follow_presence(is_watched)
        if not is_watched:
            self._state = ""
            return
        revision = self._peer.history.revision()
        if has_news or revision != self._revision or time.monotonic() >= self._refresh_at:
            self._revision = revision
            self._refresh_at = time.monotonic() + _REFRESH_SECONDS
            described = state.describe(self._peer, monitor, self._token, self._current_health(monitor))
            self._publish(views.dumps(described | {"demo": self._is_demo}))

    def _current_health(self, monitor: Monitor) -> Health | None:
        """Look over the peers and the board, though not for each message of a flood."""
        is_fresh = monitor.connection().is_fresh
        if is_fresh != self._was_fresh or time.monotonic() >= self._health_due_at:
            self._was_fresh = is_fresh
            self._health_due_at = time.monotonic() + _REFRESH_SECONDS
            self._health = None if self._peer.ended else self._peer.coordinator.current_health(is_fresh=is_fresh)
        return self._health

    def _publish(self, current: str) -> None:
        if current != self._state:
            self._state = current
            self._wake_pages()

    def _wake_pages(self) -> None:
        for page in list(self._pages):
            page.wake()
