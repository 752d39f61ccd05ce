"""The ring: it wakes an agent that no background exit can wake. With no daemon, it is also a sandbox's courier.

What it wakes with may arrive as the user's own words, so that is one fixed line, with nothing that a peer wrote.
"""

import math
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import NoReturn, Protocol

from agent_bridge.client.sync import courier
from agent_bridge.client.sync.subscription import Demand
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError, Ended, ListenerRunning, Unreachable
from agent_bridge.states import MessageState
from agent_bridge.system import locks, processes

from . import batches
from .doorbell import fixed_line
from .mailbox import Mailbox
from .watcher import MailWatcher

_TRIES = 3
# `codex queue` succeeds even when Codex has gone. Mail that stays untaken is the only sign, and peers should see it.
_UNANSWERED_SECONDS = 30
_RING_AGAIN_SECONDS = 600.0


class Waker(Protocol):
    """A command that wakes an agent from outside."""

    def target(self) -> str | None:
        """Return whom it would wake, or None if that is not known yet."""

    def wake(self, line: str) -> subprocess.CompletedProcess[bytes]:
        """Give the agent a line of text."""


class Ring:
    """Owns a peer's ring lock and its mail poll. It takes no mail: the agent does that, once it is woken.

    Only one thread may call it.
    """

    def __init__(self, mailbox: Mailbox, waker: Waker, say: Callable[[str], None]) -> None:
        """`say` shows a line to the person who started the ring."""
        self._engine = mailbox.engine
        self._peer_dir = mailbox.peer_dir
        self._waker = waker
        self._say = say
        self._rung_for: str | None = None
        """The id of the first message that the agent was last woken for."""
        self._rung_at = 0.0

    def run(self) -> NoReturn:
        """Run until interrupted, or until this peer is no longer in the bridge."""
        if self._peer_dir.state.is_drained:
            self._peer_dir.require_membership()
        lock = locks.Lock(self._peer_dir.ring_lock)
        if not lock.acquire(timeout=1):
            raise ListenerRunning("ring_running", "A ring is running for this peer already.", "Leave it.")
        has_target = bool(self._waker.target())
        self._watcher = MailWatcher(self._engine, Demand.RING, self._on_tick)
        self._watcher.is_agent_answering = has_target
        try:
            waiting = "" if has_target else " It rings once the agent has run `agent-bridge send` or `wait`."
            self._say(f"Listening as {self._peer_dir.role}. Leave this running; Ctrl-C stops it.{waiting}")
            while True:
                self._await_batch()
        finally:
            self._watcher.stop()
            lock.release()
            self._watcher.report()

    def _await_batch(self) -> None:
        try:
            self._watcher.await_mail(math.inf, batches.SETTLE_SECONDS)
        except (Unreachable, Ended) as news:
            # The agent learns which it is from the `wait` that the line tells it to run.
            if self._waker.target():
                self._ring(news.message)
            if isinstance(news, Ended):
                raise
            self._watcher.tick()
        else:
            self._ring_until_taken()

    def _ring_until_taken(self) -> None:
        """One ring covers all that arrives until the agent takes its mail, or until none of it wakes any more."""
        watcher = self._watcher
        last_target = None
        interval = _RING_AGAIN_SECONDS
        while watcher.waking and not self._is_taken():
            target = self._waker.target()
            is_due = target != last_target or time.monotonic() - self._rung_at > interval
            if target and is_due and self._needs_waking():
                if target == last_target:
                    interval *= 2
                last_target = target
                self._rung_for = next(iter(watcher.unread_ids()), None)
                self._rung_at = time.monotonic()
                self._ring("There is mail.")
            watcher.tick()
        self._rung_for = None

    def _needs_waking(self) -> bool:
        # A listener that is running will take the mail by itself, and one that has just ended may have done so.
        if locks.is_held(self._peer_dir.listener_lock):
            return False
        self._watcher.tick(0)
        return self._watcher.waking is not None

    def _is_taken(self) -> bool:
        messages = self._peer_dir.journal.messages
        return self._rung_for is not None and messages.state_of(self._rung_for) is MessageState.READ

    def _ring(self, why: str) -> None:
        for attempt in range(_TRIES):
            time.sleep(attempt)
            problem = self._try_to_wake()
            if problem is None:
                self._say(f"{time.strftime('%H:%M:%S')} rang. {why}")
                return
        # No ring is better than one that makes a deaf agent look as if it were listening.
        fix = "The mail is kept. Mend that, and start the ring again."
        raise BridgeError("ring_failed", f"The agent could not be woken ({problem}).", fix)

    def _try_to_wake(self) -> str | None:
        """Run the waker's command, and return what went wrong."""
        try:
            result = self._wake_while_serving(fixed_line(self._peer_dir))
        except (OSError, subprocess.TimeoutExpired) as error:
            return type(error).__name__
        if result.returncode == 0:
            return None
        last_words = (result.stderr or b"").decode(errors="replace").strip().splitlines()[-1:]
        return ": ".join([f"exit {result.returncode}", *map(wording.escape, last_words)])

    def _wake_while_serving(self, line: str) -> subprocess.CompletedProcess[bytes]:
        """The command may be a whole turn of a sandboxed agent, whose requests must be answered meanwhile."""
        outcome: Future[subprocess.CompletedProcess[bytes]] = Future()

        def wake() -> None:
            try:
                outcome.set_result(self._waker.wake(line))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=wake, daemon=True).start()
        try:
            while not outcome.done():
                self._watcher.tick()
        except BaseException:
            processes.kill_children()
            raise
        return outcome.result()

    def _on_tick(self) -> None:
        if courier.has_questions(self._peer_dir) and not self._peer_dir.has_daemon():
            self._engine.serve_sandbox()
        is_overdue = self._rung_for is not None and time.monotonic() - self._rung_at > _UNANSWERED_SECONDS
        is_unanswered = is_overdue and not self._is_taken()
        self._watcher.is_agent_answering = bool(self._waker.target()) and not is_unanswered
