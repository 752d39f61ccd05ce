"""The one process for each peer that hands mail to its agent.

Taking mail and confirming it are two calls: what was taken and never confirmed is handed over again.
"""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Self

from agent_bridge.protocol.errors import BridgeError, ListenerRunning
from agent_bridge.system import clock, files
from agent_bridge.system.locks import Lock

from . import history, plain, spending, wording
from .courier import Courier
from .guards import loops, stale
from .records import Message
from .watch import TICK_SECONDS, Watch

DEFAULT_TIMEOUT = 21_600.0
# A listener that was just killed, or a probe, holds the lock for a moment longer.
_LOCK_SECONDS = 1.0
_TAKEOVER_SECONDS = 3.0
_BATCH_CHARACTERS = 16_000_000


class Listener:
    def __init__(
        self,
        courier: Courier,
        *,
        takeover: bool = False,
        expendable: bool = False,
        check: Callable[[Watch], None] = lambda _: None,
    ) -> None:
        """An `expendable` listener is a process with no other job, which a takeover may end if it hangs.

        `check` is called at every tick, and raises to give up.
        """
        self._home, self._check = courier.home, check
        self._card = self._home.path / "listener.json"
        self._eviction = self._home.path / "takeover.json"
        self._token = os.urandom(8).hex()
        self._lock = Lock(self._home.listener_lock)
        self._acquire(takeover)
        try:
            card = {"pid": os.getpid(), "since": clock.now_ms(), "token": self._token, "expendable": expendable}
            # On a full disk, mail that is already here can still be handed over.
            with suppress(BridgeError):
                files.write_json(self._card, card, durable=False)
            self._watch = Watch(courier, self._check_place)
        except BaseException:
            self._lock.release()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._watch.stop()
        self._lock.release()
        self._watch.report()

    def take(self, timeout: float = DEFAULT_TIMEOUT, settle: float = 0) -> list[Message]:
        """Block until there is mail that wakes, and return the unread mail, quiet mail included."""
        return self.take_within(timeout, settle, lambda message: len(message.text) + 1000, _BATCH_CHARACTERS)[0]

    def confirm(self, messages: Iterable[Message]) -> None:
        """Record that these have been handed over."""
        self.confirm_as(messages, lambda message: len(message.text))

    def confirm_as(self, messages: Iterable[Message], cost: Callable[[Message], int]) -> None:
        """Likewise, for a caller that knows how many characters each took."""
        journal, batch = self._home.journal, list(messages)
        with journal.db.transaction():
            spending.note_wake(journal, [m for m in batch if journal.state_of(m.id) == "delivered"], cost)
            journal.mark_read(message.id for message in batch)
            stale.note_read(journal, batch)
            loops.note_wake(journal, batch)
        if self._watch.rounds:
            self._watch.rounds.journal_changed()

    def take_within(
        self, timeout: float, settle: float, cost: Callable[[Message], int], budget: int
    ) -> tuple[list[Message], int]:
        """A batch of at least one message that stops before its cost passes the budget, and how many remain."""
        while True:
            self._watch.await_mail(timeout, settle)
            # A kick can withhold the mail between the two looks.
            if ids := self._watch.unread_ids():
                batch = plain.within(history.load(self._home, ids), cost, budget)
                return batch, len(ids) - len(batch)

    def _check_place(self) -> None:
        if self._eviction.exists() and files.read_json(self._eviction).get("token") == self._token:
            with suppress(OSError):
                self._eviction.unlink()
            raise ListenerRunning("replaced", "Another listener took over.", "This is normal: leave it.")
        self._check(self._watch)

    def _acquire(self, takeover: bool) -> None:
        if self._lock.acquire(0.05 if takeover else _LOCK_SECONDS):
            return
        card = files.read_json(self._card)
        if takeover:
            deadline = time.monotonic() + _TAKEOVER_SECONDS
            while time.monotonic() < deadline:
                card = files.read_json(self._card)
                files.write_json(self._eviction, {"token": card.get("token")}, durable=False)
                if self._lock.acquire(3 * TICK_SECONDS):
                    return
            if card.get("expendable") and isinstance(card.get("pid"), int):
                from agent_bridge.system import processes  # psutil is slow to load, and rarely needed

                processes.end_holder(card["pid"], self._home.listener_lock)
                if self._lock.acquire(_LOCK_SECONDS):
                    return
        since = card.get("since")
        age = f", started {wording.ago(clock.now_ms() - since)}" if isinstance(since, int) else ""
        raise ListenerRunning(
            "listener_running",
            f"Another listener is running (pid {card.get('pid', 'unknown')}{age}).",
            "End that process."
            if takeover
            else f"This is normal: leave it. To replace it: {self._home.command('wait --takeover')}",
        )
