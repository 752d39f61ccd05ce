"""Waiting for the replies to one's own messages beside a running listener, which leaves them alone."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar

from agent_bridge.protocol.errors import BridgeError, TimedOut
from agent_bridge.system import files, locks, sandbox

from . import history, ring_link
from .courier import Courier
from .folder import Home
from .guards import stale
from .records import Message
from .rounds import StandIn

T = TypeVar("T")

# True of a row in `messages` that answers a message under one of the given claims, and is from an addressee.
CLAIMED = (
    "EXISTS (SELECT 1 FROM messages AS parent JOIN deliveries USING (id) WHERE parent.id = messages.reply_to"
    " AND deliveries.peer = messages.sender AND instr(?, parent.claim))"
)
_FIRST_TICK_SECONDS, _TICK_SECONDS = 0.002, 0.02
_LISTENER_CHECK_SECONDS = 0.5


def live(home: Home) -> list[str]:
    return [path.stem for path in _folder(home).glob("*.lock") if locks.is_held(path)]


def _folder(home: Home) -> Path:
    return home.path / "claims"


class Claim:
    """Holds for as long as its lock does, so a claimant that dies gives its replies back to the listener."""

    def __init__(self, courier: Courier, check: Callable[[], None] = lambda: None) -> None:
        """`check` is called about twice a second as it waits, and may raise to give up."""
        self._check = check
        self._courier, self._home = courier, courier.home
        self.token = os.urandom(16).hex()
        self._lock = locks.Lock(files.make_folder(_folder(self._home)) / f"{self.token}.lock")
        self._lock.acquire(patience=5)
        self._bell = threading.Event()
        self._stand_in = StandIn(courier, self._bell)
        self._next_check = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stand_in.stop()
        self._lock.release()
        with suppress(OSError):
            self._lock.path.unlink()
        # A listener does this by itself.
        if not self._home.is_listening():
            with suppress(BridgeError):
                self._courier.report(timeout=1.5)

    def until(self, look: Callable[[], T], timeout: float, tick: float = _TICK_SECONDS) -> T | None:
        """Block until `look`, which reads the journal, finds something, with mail being fetched meanwhile."""
        started, seen = time.monotonic(), None
        deadline = started + timeout
        while True:
            if (revision := self._home.journal.db.revision()) != seen and (found := look()):
                return found
            seen = revision
            if time.monotonic() >= self._next_check:
                self._check()
                self._stand_in_for_the_listener()
                self._next_check = time.monotonic() + _LISTENER_CHECK_SECONDS
            if time.monotonic() >= deadline:
                return None
            # Another process may be the courier, and cannot ring. A quick answer should not wait for a slow tick.
            self._bell.wait(min(tick, _FIRST_TICK_SECONDS + (time.monotonic() - started) / 20))
            self._bell.clear()

    def replies(self, timeout: float) -> list[Message]:
        """Block until there are new replies. They are marked read."""
        journal = self._home.journal
        sql = (
            "SELECT reply.id FROM messages AS parent JOIN deliveries USING (id)"
            " JOIN messages AS reply ON reply.reply_to = parent.id AND reply.sender = deliveries.peer"
            " WHERE parent.claim = ? AND reply.direction = 'in' AND reply.state = 'delivered' ORDER BY reply.rank"
        )
        if not (found := self.until(lambda: journal.db.column(sql, self.token), timeout)):
            raise TimedOut("timeout", "No reply came in time.", f"See who is listening: {self._home.command('status')}")
        replies = list(history.load(self._home, found))
        with journal.db.transaction():
            journal.mark_read(found)
            stale.note_read(journal, replies)
        return replies

    def _stand_in_for_the_listener(self) -> None:
        if self._home.journal.get("drained"):
            self._home.require_membership()
        if not sandbox.blocks_network():
            self._stand_in.tend()
        elif not self._home.is_listening():
            raise ring_link.sandboxed(self._home)
