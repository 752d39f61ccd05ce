"""Waiting for the replies to one's own messages beside a running listener, which leaves them alone."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar

from agent_bridge.client.guards import stale
from agent_bridge.client.storage import history
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.rows import StoredMessage
from agent_bridge.client.sync import courier
from agent_bridge.client.sync.engine import SyncEngine
from agent_bridge.client.sync.subscription import Demand, Subscription
from agent_bridge.protocol.errors import BridgeError, TimedOut
from agent_bridge.records import Message
from agent_bridge.system import cancellation, clock, files, locks, sandbox

T = TypeVar("T")

_FIRST_TICK_SECONDS = 0.002
_TICK_SECONDS = 0.02
_CHECK_SECONDS = 0.5
_REPORT_SECONDS = 1.5
# Every change of the journal has every claim look at it. Beyond a few claims, each rests so that all stay cheap.
_FEW_CLAIMS = 16
_REST_SECONDS_PER_CLAIM = 0.003

_open_claims: set[str] = set()


def live_claims(peer_dir: PeerDir) -> list[str]:
    """Return the tokens of the claims whose holders are alive, in any process."""
    return [path.stem for path in _folder(peer_dir).glob("*.lock") if locks.is_held(path)]


class Claim:
    """Keeps the replies to messages that carry its `token` from the listener. Only one thread may call it.

    It holds for as long as its lock does, so a claimant that dies gives its replies back to the listener.
    """

    def __init__(self, engine: SyncEngine, check: Callable[[], None] | None = None) -> None:
        """`check` is called about twice a second as it waits, and may raise to give up."""
        # A call that has been cancelled already sends nothing.
        cancellation.check()
        self._engine = engine
        self._peer_dir = engine.peer_dir
        self._check = check
        self.token = os.urandom(16).hex()
        self._lock = locks.Lock(files.make_folder(_folder(self._peer_dir)) / f"{self.token}.lock")
        self._lock.acquire(timeout=5)
        self._changed = threading.Event()
        self._subscription: Subscription | None = None
        self._next_check = 0.0

    def __enter__(self) -> Self:
        _open_claims.add(self.token)
        return self

    def __exit__(self, *_: object) -> None:
        _open_claims.discard(self.token)
        if self._subscription:
            self._subscription.close()
        self._lock.release()
        with suppress(OSError):
            self._lock.path.unlink()
        # A listener would send the read receipts by itself.
        if not self._peer_dir.is_listening():
            with suppress(BridgeError):
                self._engine.report(_REPORT_SECONDS)

    def until(self, look: Callable[[], T], timeout: float, tick: float = _TICK_SECONDS) -> T | None:
        """Block until `look`, which reads the journal, finds something. Mail is fetched meanwhile."""
        clock.check_seconds(timeout)
        started = time.monotonic()
        seen_revision = None
        while True:
            revision = self._peer_dir.journal.revision()
            found = look() if revision != seen_revision else None
            if found:
                return found
            seen_revision = revision
            self.keep_fetching()
            waited = time.monotonic() - started
            if waited >= timeout:
                return None
            # Another process may write the reply and cannot set our Event, so poll, and at first often.
            self._changed.wait(min(tick, _FIRST_TICK_SECONDS + waited / 20))
            if len(_open_claims) > _FEW_CLAIMS:
                time.sleep(min(len(_open_claims) * _REST_SECONDS_PER_CLAIM, timeout - waited))
            self._changed.clear()

    def replies(self, timeout: float) -> list[Message]:
        """Block until there are new replies, mark them read, and return them."""
        found = self.until(self.unread_replies, timeout)
        if not found:
            fix = f"See who is listening: {self._peer_dir.command('status')}"
            raise TimedOut("timeout", "No reply came in time.", fix)
        messages = [history.to_message(self._peer_dir, self._peer_dir.roster(), reply) for reply in found]
        self.mark_read(found)
        return messages

    def unread_replies(self) -> list[StoredMessage]:
        return self._peer_dir.journal.inbox.claimed_replies(self.token)

    def mark_read(self, replies: Sequence[StoredMessage]) -> None:
        journal = self._peer_dir.journal
        if replies:
            with journal.transaction():
                journal.inbox.mark_read(reply.id for reply in replies)
                stale.note_read(journal, replies)

    def keep_fetching(self) -> None:
        """See that some process is fetching this peer's mail, and raise if none can."""
        cancellation.check()
        if time.monotonic() < self._next_check:
            return
        if self._check:
            self._check()
        peer_dir = self._peer_dir
        if peer_dir.state.is_drained:
            peer_dir.require_membership()
        if sandbox.blocks_network(peer_dir.context.env) and not peer_dir.has_courier():
            raise courier.sandboxed(peer_dir.context, peer_dir)
        if self._subscription is None:
            self._subscription = self._engine.subscribe(Demand.FALLBACK, changed=self._changed)
        self._subscription.raise_fault()
        self._next_check = time.monotonic() + _CHECK_SECONDS


def _folder(peer_dir: PeerDir) -> Path:
    return peer_dir.path / "claims"
