"""The dashboard's pulse: it follows the journal, stands in for the listener, and tells the open pages."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Self

from agent_bridge.client import approvals, overview, plain, wording
from agent_bridge.client.courier import Courier
from agent_bridge.client.folder import Home
from agent_bridge.client.guards import loops
from agent_bridge.client.rounds import Rounds, StandIn
from agent_bridge.client.watch import TICK_SECONDS
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Member
from agent_bridge.system import clock
from agent_bridge.tasks.coordinator import bulletins, standing
from agent_bridge.tasks.store import IS_OPEN, Store

from . import cards, conversation
from .cards import View

log = logging.getLogger("agent_bridge.dashboard")

_TEND_SECONDS = 0.5
_RETRY_SECONDS = 5
# A browser opens six connections to one server, and each page holds one. A seventh request would hang.
_MOST_PAGES = 4


class _Page:
    def __init__(self) -> None:
        self.changed, self.loop, self.farewell = asyncio.Event(), asyncio.get_running_loop(), ""

    def wake(self) -> None:
        with suppress(RuntimeError):
            self.loop.call_soon_threadsafe(self.changed.set)


class Live:
    def __init__(self, home: Home, token: str) -> None:
        self._home, self._token, self._bell = home, token, threading.Event()
        self._courier = Courier(home)
        self._stand_in = StandIn(self._courier, self._bell)
        # Only while a page is open, since each poll counts against a tunnel's quota.
        self._lookout: Rounds | None = None
        self._pages: list[_Page] = []
        self._state = self._problem = ""
        self._listening = self._stopping = self.has_ended = False
        self._watched_at = time.monotonic()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._bell.set()
        for page in list(self._pages):
            page.wake()
        self._thread.join(1)

    def nudge(self) -> None:
        self._bell.set()

    @property
    def is_watched(self) -> bool:
        return bool(self._pages)

    def unwatched_seconds(self) -> float:
        return 0 if self._pages else time.monotonic() - self._watched_at

    async def events(self) -> AsyncIterator[str]:
        """Server-sent events. Each is the whole state, so a page that has missed some lacks nothing."""
        self._pages.append(page := _Page())
        for old in self._pages[:-_MOST_PAGES]:
            old.farewell = "event: replaced\ndata: {}\n\n"
            old.wake()
        self.nudge()
        told = ""
        try:
            while not (self._stopping or page.farewell):
                page.changed.clear()
                state = self._state
                yield f"event: state\ndata: {state}\n\n" if state not in (told, "") else ":\n\n"
                told = state
                with suppress(TimeoutError):
                    await asyncio.wait_for(page.changed.wait(), limits.HEARTBEAT_SECONDS)
            yield page.farewell
        finally:
            self._pages.remove(page)
            self._watched_at = time.monotonic()

    def _run(self) -> None:
        next_tend, seen = 0.0, None
        while not self._stopping:
            try:
                if time.monotonic() >= next_tend or (self._pages and not self._lookout):
                    next_tend, seen = time.monotonic() + self._tend(), None
                revision = self._home.journal.db.revision()
                if not self._pages:
                    self._state, seen = "", None
                elif revision != seen or self._bell.is_set():
                    self._bell.clear()
                    seen = revision
                    self._publish(cards.dumps(self._describe(revision)))
            except Exception:
                log.exception("cannot read the journal")
                time.sleep(_RETRY_SECONDS)
            if not self._pages:
                self._bell.clear()
            self._bell.wait(TICK_SECONDS if self._pages else _TEND_SECONDS)
        self._stand_in.stop()
        if self._lookout:
            self._lookout.stop()

    def _tend(self) -> float:
        """Returns how soon to do it again."""
        self._listening, self.has_ended = self._home.is_listening(), bool(self._home.ended)
        if self._lookout and (self._lookout.crash or not self._pages):
            self._lookout.stop()
            self._lookout = None
        if self._lookout:
            self._lookout.journal_changed()
        elif self._pages:
            self._lookout = Rounds(self._courier, self._bell, listening=False, watch=True)
        try:
            if self._home.relay_has_stopped():
                self._stand_in.stop()
            else:
                self._stand_in.tend()
        except BridgeError as error:
            self._problem = str(error)
            return _RETRY_SECONDS
        if self._stand_in.is_sound():
            self._problem = ""
        return _TEND_SECONDS

    def _publish(self, state: str) -> None:
        if state != self._state:
            self._state = state
            for page in list(self._pages):
                page.wake()

    def _describe(self, revision: tuple[int, int]) -> View:
        home, lookout, store = self._home, self._lookout, Store(self._home)
        roster, outage = home.roster(), lookout.outage if lookout else None
        connected = bool(lookout and lookout.connected and lookout.caught_up and not outage and not home.ended)
        return {
            "revision": revision,
            "me": home.peer_id,
            "role": home.role,
            "project": wording.escape(home.folder.project.name),
            "observer": roster.members[home.peer_id].observer,
            "host": home.is_host,
            "ended": home.ended,
            "relay": "connected" if connected else "unreachable" if outage else "connecting",
            "outage": outage and str(outage),
            "problem": self._problem,
            "invite": home.command("code"),
            "listening": self._listening,
            "tasks": store.count(IS_OPEN) if store.last_change() else None,
            "coordinator": standing.of(self._courier, reachable=connected),
            "alerts": sum(finding.alert for finding in bulletins.findings(home)),
            "paused": loops.paused(home.journal),
            "peers": [self._peer(member, known=connected) for member in roster.members.values()],
            "approvals": [conversation.approval(home, self._token, one) for one in approvals.pending(home)],
        }

    def _peer(self, member: Member, *, known: bool) -> View:
        peer, is_me = overview.peer(self._courier, member), member.id == self._home.peer_id
        if member.gone is not None:
            state = "kicked" if member.kicked else "left"
        elif self._home.ended:
            state = "closed" if self._home.ended == "closed" else "unknown"
        elif self._listening if is_me else known and peer.listening:
            state = "listening"
        elif not (known or is_me):
            state = "unknown"
        else:
            is_working = peer.woke_at and clock.now_ms() - clock.to_ms(peer.woke_at) < plain.WORKING_MS
            state = "working" if is_working else "absent"
        return {
            "id": member.id,
            "role": member.role,
            "name": wording.escape(member.name),
            "fingerprint": peer.fingerprint,
            "state": state,
            "since": {"working": peer.woke_at, "listening": None}.get(state, peer.last_seen),
            "tags": [tag for tag in ("observer", "service") if getattr(member, tag)],
            "host": member.id == self._home.roster().host,
        }
