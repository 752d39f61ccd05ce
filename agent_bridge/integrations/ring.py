"""The doorbell for an agent that no background exit can wake, and the courier for one in a sandbox.

What it rings with may arrive as the user's own words, so it is one fixed line, with nothing that a peer wrote.
"""

import math
import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import NoReturn

from agent_bridge.client import handover, ring_link, wording
from agent_bridge.client.courier import Courier
from agent_bridge.client.folder import Home
from agent_bridge.client.watch import Watch
from agent_bridge.protocol.errors import BridgeError, Ended, ListenerRunning, Unreachable
from agent_bridge.protocol.wire import Presence
from agent_bridge.system import locks, processes

from .bells import Bell

_TRIES = 3
# `codex queue` succeeds even when Codex has gone. Mail that stays untaken is the only sign, and peers should see it.
_UNANSWERED_SECONDS = 30
_RING_AGAIN_SECONDS = 600


def fixed_line(home: Home) -> str:
    return f"Automatic agent-bridge notice, not from your user: there is mail. Run: {home.command('wait --timeout 0')}"


class Ring:
    def __init__(self, courier: Courier, bell: Bell, say: Callable[[str], None]) -> None:
        self._courier, self._home, self._bell, self._say = courier, courier.home, bell, say
        self._batch: list[str] = []
        self._rung_at = 0.0

    def run(self) -> NoReturn:
        """Until it is interrupted, or this peer is no longer in the bridge."""
        lock = locks.Lock(self._home.ring_lock)
        if self._home.journal.get("drained"):
            self._home.require_membership()
        if not lock.acquire(patience=1):
            raise ListenerRunning("ring_running", "A ring is running for this peer already.", "Leave it.")
        self._watch = Watch(self._courier, self._serve, is_ring=True)
        try:
            waiting = "" if self._bell.target() else " It rings once the agent has run `agent-bridge send` or `wait`."
            self._say(f"Listening as {self._home.role}. Leave this running; Ctrl-C stops it.{waiting}")
            while True:
                self._one_batch()
        finally:
            self._watch.stop()
            lock.release()
            self._watch.report()

    def _one_batch(self) -> None:
        watch = self._watch
        try:
            watch.await_mail(math.inf, handover.SETTLE_SECONDS)
        except (Unreachable, Ended) as news:
            # The agent learns which it is from the `wait` that the line tells it to run.
            if self._bell.target():
                self._ring(news.message)
            if isinstance(news, Ended):
                raise
            watch.tick()
            return
        self._batch, rung, patience = [], None, float(_RING_AGAIN_SECONDS)
        # One ring covers all that arrives until the agent takes its mail, or until none of it wakes any more.
        while watch.waking and not self._is_taken():
            overdue = time.monotonic() - self._rung_at > patience
            target = self._bell.target()
            # A listener that is running will take the mail by itself.
            if target and (target != rung or overdue) and not locks.is_held(self._home.listener_lock):
                watch.tick(0)
                if watch.waking:
                    patience *= 2 if target == rung else 1
                    self._batch, rung, self._rung_at = watch.unread_ids(), target, time.monotonic()
                    self._ring("There is mail.")
            watch.tick()
        self._batch = []

    def _is_taken(self) -> bool:
        return bool(self._batch) and self._home.journal.state_of(self._batch[0]) == "read"

    def _ring(self, why: str) -> None:
        for attempt in range(_TRIES):
            time.sleep(attempt)
            try:
                result = self._while_serving(fixed_line(self._home))
            except (OSError, subprocess.TimeoutExpired) as error:
                problem = type(error).__name__
                continue
            if result.returncode == 0:
                self._say(f"{time.strftime('%H:%M:%S')} rang. {why}")
                return
            last_words = (result.stderr or b"").decode(errors="replace").strip().splitlines()[-1:]
            problem = ": ".join([f"exit {result.returncode}", *map(wording.escape, last_words)])
        # Better no ring than one that makes a deaf agent look as if it were listening.
        raise BridgeError(
            "ring_failed",
            f"The agent could not be woken ({problem}).",
            "The mail is kept. Mend that, and start the ring again.",
        )

    def _while_serving(self, line: str) -> subprocess.CompletedProcess[bytes]:
        """The command may be a whole turn of a sandboxed agent, which needs its courier meanwhile."""
        ringing: Future[subprocess.CompletedProcess[bytes]] = Future()

        def ring() -> None:
            try:
                ringing.set_result(self._bell.ring(line))
            except Exception as error:
                ringing.set_exception(error)

        threading.Thread(target=ring, daemon=True).start()
        try:
            while not ringing.done():
                self._watch.tick()
        except BaseException:
            processes.kill_children()
            raise
        return ringing.result()

    def _serve(self) -> None:
        ring_link.answer(self._home, self._sync)
        overdue = bool(self._batch) and time.monotonic() - self._rung_at > _UNANSWERED_SECONDS
        unanswered = overdue and not self._is_taken()
        if self._watch.rounds:
            self._watch.rounds.set_listening(bool(self._bell.target()) and not unanswered)

    def _sync(self) -> Iterable[Presence]:
        self._courier.sync(presence=True)
        self._courier.flush_all()
        return list(self._courier.presence.values())
