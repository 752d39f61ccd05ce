"""The one process for each peer that hands mail to its agent.

It watches the journal, not the network, so whatever puts mail there wakes it. Taking mail and confirming
it are two calls: what was taken and never confirmed is handed over again.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Self

from agent_bridge.protocol.errors import BridgeError, ListenerRunning, TimedOut
from agent_bridge.system import clock, files
from agent_bridge.system.locks import Lock

from . import claims, history, plain, tuning, wording
from .courier import Courier
from .records import Message
from .rounds import Rounds
from .schema import UNREAD

DEFAULT_TIMEOUT = 21_600.0
# With the courier's signal for what comes from the relay, this costs a fraction of a percent of a core.
TICK_SECONDS = 0.1
# A listener that was just killed, or a probe, holds the lock for a moment longer.
_LOCK_SECONDS = 1.0
_TAKEOVER_SECONDS = 3.0
# How long waiting mail is held back to hear of a kick.
_ROSTER_CHECK_SECONDS = 1.0
# Even with no time to wait, the relay gets one chance to answer.
_FIRST_CONTACT_SECONDS = 6.0
# A longer gap between ticks means that the machine slept.
_SLEEP_GAP_SECONDS = 5.0
_REPORT_SECONDS = 1.5
_BATCH_CHARACTERS = 16_000_000


class Listener:
    def __init__(self, courier: Courier, *, takeover: bool = False, expendable: bool = False) -> None:
        """An `expendable` listener is a process with no other job, which a takeover may end if it hangs."""
        self._courier, self._home = courier, courier.home
        self._card = self._home.path / "listener.json"
        self._eviction = self._home.path / "takeover.json"
        self._token = os.urandom(8).hex()
        self._outage_limit = tuning.outage_seconds()
        self._lock = Lock(self._home.listener_lock)
        self._acquire(takeover)
        try:
            card = {"pid": os.getpid(), "since": clock.now_ms(), "token": self._token, "expendable": expendable}
            # On a full disk, mail that is already here can still be handed over.
            with suppress(BridgeError):
                files.write_json(self._card, card, durable=False)
            courier.intake.retry_set_aside()
            self._bell = threading.Event()
            self._rounds = Rounds(courier, self._bell, listening=True)
        except BaseException:
            self._lock.release()
            raise
        self._revision: object = None
        self._waking = self._ended = self._drained = self._outage_reported = False
        self._claimed_mail = False
        self._last_tick = time.time()
        self._awake_without_relay = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._rounds.stop()
        self._lock.release()
        if self._rounds.connected:
            # What does not get through now goes with the next command.
            with suppress(BridgeError):
                self._courier.report(_REPORT_SECONDS)
                self._courier.flush_all()

    def take(self, timeout: float = DEFAULT_TIMEOUT, settle: float = 0) -> list[Message]:
        """Block until there is mail that wakes, and return the unread mail, quiet mail included."""
        return self.take_within(timeout, settle, lambda message: len(message.text) + 1000, _BATCH_CHARACTERS)

    def confirm(self, messages: Iterable[Message]) -> None:
        """Record that these have been handed over."""
        self._home.journal.mark_read(message.id for message in messages)
        self._rounds.journal_changed()

    def take_within(self, timeout: float, settle: float, cost: Callable[[Message], int], budget: int) -> list[Message]:
        """A batch of at least one message, which stops before its cost passes the budget."""
        self._rounds.ack_delay = min(settle, 5) + 0.5
        self._await_mail(timeout, settle)
        return plain.within(history.load(self._home, self._unread_ids()), cost, budget)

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

    def _await_mail(self, timeout: float, settle: float) -> None:
        rounds, started = self._rounds, time.monotonic()
        self._last_tick = time.time()
        self._tick(0)
        while not rounds.caught_up and not rounds.crash:
            limit = _ROSTER_CHECK_SECONDS if self._waking else max(timeout, _FIRST_CONTACT_SECONDS)
            if time.monotonic() - started >= limit:
                break
            self._tick()
        self._tick(0)
        while not self._waking:
            self._check_for_an_end(timed_out=time.monotonic() - started >= timeout, timeout=timeout)
            self._tick()
            settled = time.monotonic() + settle
            while self._waking and not self._home.ended and (left := settled - time.monotonic()) > 0:
                self._tick(min(left, TICK_SECONDS))

    def _check_for_an_end(self, *, timed_out: bool, timeout: float) -> None:
        home, rounds = self._home, self._rounds
        if rounds.crash:
            raise rounds.crash
        if self._ended and (self._drained or rounds.outage or timed_out):
            home.require_membership()
        outage = rounds.outage
        long_outage = self._awake_without_relay >= self._outage_limit and not self._outage_reported
        if outage and (timed_out or long_outage):
            with suppress(BridgeError):
                home.journal.set("outage_reported", 1)
            raise outage
        if timed_out and not rounds.connected:
            raise self._courier.no_answer()
        if timed_out:
            fix = f"This is normal. Listen again: {home.command('wait')}"
            raise TimedOut("timeout", f"No mail in {wording.span(timeout * 1000)}.", fix)

    def _tick(self, patience: float = TICK_SECONDS) -> None:
        self._bell.wait(patience)
        self._bell.clear()
        if self._eviction.exists() and files.read_json(self._eviction).get("token") == self._token:
            with suppress(OSError):
                self._eviction.unlink()
            raise ListenerRunning("replaced", "Another listener took over.", "This is normal: leave it.")
        self._count_time()
        journal = self._home.journal
        revision = journal.db.revision()
        # A claimant's death and a message's expiry change what wakes, and leave the journal as it is.
        if revision != self._revision or self._claimed_mail or self._waking:
            if revision != self._revision:
                self._rounds.journal_changed()
            self._revision = revision
            # These before the mail, so that an end is never seen without the mail that came with it.
            self._drained, self._ended = bool(journal.get("drained")), bool(self._home.ended)
            self._outage_reported = bool(journal.get("outage_reported"))
            self._waking = bool(self._unread_ids(waking_only=True))

    def _count_time(self) -> None:
        now = time.time()
        gap, self._last_tick = now - self._last_tick, now
        if gap > _SLEEP_GAP_SECONDS:
            # The connection is probably dead, and the network needs a moment to come back.
            self._awake_without_relay = 0
            self._rounds.reconnect()
        elif self._rounds.outage:
            self._awake_without_relay += max(0, gap)
        else:
            self._awake_without_relay = 0

    def _unread_ids(self, *, waking_only: bool = False) -> list[str]:
        """Without the replies that their claimant is waiting for."""
        db, live = self._home.journal.db, claims.live(self._home)
        condition = f"{UNREAD} AND NOT {claims.CLAIMED}" if live else UNREAD
        values: list[object] = [" ".join(live)] if live else []
        self._claimed_mail = bool(live)
        if waking_only:
            condition += " AND wakes AND (expires_at IS NULL OR expires_at > ?)"
            values.append(clock.now_ms())
        sql = f"SELECT id FROM messages WHERE {condition} ORDER BY rank, position LIMIT ?"
        return db.column(sql, *values, 1 if waking_only else 10_000)
