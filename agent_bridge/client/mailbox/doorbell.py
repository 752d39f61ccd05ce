"""Deciding when to ring a coding agent whose hooks show what its turn is doing.

A ring is one fixed line, after which the agent takes its mail itself. So a ring that is lost costs no mail, and it is
given again once the turn that should have taken the mail has ended.
"""

import math
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.sync.engine import SyncEngine
from agent_bridge.client.sync.subscription import Demand
from agent_bridge.protocol.errors import Ended, ListenerRunning, Unreachable
from agent_bridge.states import Turn
from agent_bridge.system import clock, files, locks

from . import batches, own_presence, replies
from .watcher import MailWatcher

# A user who has just pressed Esc needs a moment, and a model that fails each time must not be rung without end.
_FIRST_PAUSE_MS = 4000
_PAUSE_GROWTH = 3
_LONGEST_PAUSE_MS = 600_000
# A ring that has started no turn by now was not heard.
_UNANSWERED_MS = 10_000
_BUSY_TURNS = (Turn.RUNNING, Turn.PROMPTING)
_LOCK_SECONDS = 0.05
_STEP_SECONDS = 0.25


def fixed_line(peer_dir: PeerDir) -> str:
    command = peer_dir.command("wait --timeout 0")
    return f"Automatic agent-bridge notice, not from your user: there is mail. Run: {command}"


def count(peer_dir: PeerDir) -> int:
    """Return how many doorbells are open, the spare ones included."""
    return sum(map(locks.is_held, _folder(peer_dir).glob("*.lock")))


class Doorbell:
    """Owns a peer's ring lock, and tells its caller when to ring. It takes no mail. Only one thread may call it."""

    def __init__(self, engine: SyncEngine, check: Callable[[], None], *, lock_timeout: float) -> None:
        """`check` is called at every tick, and raises to give up. `lock_timeout` is how long another may go on."""
        self._peer_dir = engine.peer_dir
        self._journal = engine.peer_dir.journal
        self._state = engine.peer_dir.journal.wake_state
        self._check = check
        with ExitStack() as stack:
            self._stand_in_line(stack)
            stack.callback(self._await_lock(lock_timeout).release)
            self._watcher = MailWatcher(engine, Demand.RING, self._on_tick)
            stack.callback(self._watcher.stop)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def await_ring(self, timeout: float = math.inf) -> bool:
        """Return when the agent should be rung. False means that this peer is out of the bridge, so it is the last."""
        watcher = self._watcher
        while True:
            try:
                watcher.await_mail(timeout, batches.SETTLE_SECONDS)
            except Unreachable:
                # The agent learns of it from the `wait` that the line tells it to run.
                return True
            except Ended:
                return False
            while watcher.waking:
                if self._is_due():
                    self._note_ring()
                    return True
                watcher.tick(_STEP_SECONDS)

    def _stand_in_line(self, stack: ExitStack) -> None:
        place = locks.Lock(files.make_folder(_folder(self._peer_dir)) / f"{os.urandom(8).hex()}.lock")
        place.acquire(timeout=1)
        stack.callback(_remove, place.path)
        stack.callback(place.release)

    def _await_lock(self, seconds: float) -> locks.Lock:
        lock = locks.Lock(self._peer_dir.ring_lock)
        deadline = time.monotonic() + seconds
        while not lock.acquire(_LOCK_SECONDS if time.monotonic() >= deadline else 0):
            if time.monotonic() >= deadline:
                raise ListenerRunning("ring_running", "A ring is running for this peer already.", "Leave it.")
            self._peer_dir.require_folder()
            self._check()
            time.sleep(_STEP_SECONDS)
        return lock

    def _is_due(self) -> bool:
        state = self._state
        # A listener that is running takes the mail by itself, and one that has just ended may have done so.
        if locks.is_held(self._peer_dir.listener_lock):
            return False
        self._watcher.tick(0)
        if not self._watcher.waking:
            return False
        if not own_presence.is_ring_outstanding(self._journal):
            return True
        if state.turn in _BUSY_TURNS:
            return False
        pause = min(_FIRST_PAUSE_MS * _PAUSE_GROWTH ** min(state.rings - 1, 10), _LONGEST_PAUSE_MS)
        is_turn_over = state.turn_at > state.rung_at
        last_sign = state.turn_at if is_turn_over else state.rung_at + _UNANSWERED_MS
        return bool(clock.now_ms() > last_sign + pause)

    def _note_ring(self) -> None:
        state = self._state
        now = clock.now_ms()
        with self._journal.transaction():
            state.rings = state.rings + 1 if own_presence.is_ring_outstanding(self._journal) else 1
            state.rung_for = self._watcher.waking
            state.rung_at = now
            senders = self._journal.inbox.waiting_senders(replies.live_claims(self._peer_dir), now)
            own_presence.note_heard(self._peer_dir, senders)

    def _on_tick(self) -> None:
        self._check()
        state = self._state
        watcher = self._watcher
        watcher.is_agent_ready = state.turn is not Turn.PROMPTING
        is_ignored = False
        if watcher.waking and state.turn not in _BUSY_TURNS and own_presence.is_ring_outstanding(self._journal):
            now = clock.now_ms()
            if state.ring_ignored_at <= state.turn_at < state.rung_at < now - _UNANSWERED_MS:
                state.ring_ignored_at = now
            is_ignored = state.rings > 1 or state.ring_ignored_at > state.turn_at
        watcher.is_agent_answering = not is_ignored


def _folder(peer_dir: PeerDir) -> Path:
    return peer_dir.path / "doorbells"


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
