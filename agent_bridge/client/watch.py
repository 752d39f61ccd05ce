"""Waiting until the journal holds mail that wakes, with the courier running meanwhile.

It watches the journal, not the network, so whatever puts mail there ends the wait.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from agent_bridge.protocol.errors import BridgeError, TimedOut
from agent_bridge.system import clock, sandbox

from . import claims, tuning, wording
from .courier import GLANCE_SECONDS, Courier
from .guards import loops
from .rounds import ACK_DELAY_SECONDS, Rounds
from .schema import UNREAD

# With the courier's signal for what comes from the relay, this costs a fraction of a percent of a core.
TICK_SECONDS = 0.1
# How long waiting mail is held back to hear of a kick.
_ROSTER_CHECK_SECONDS = 1.0
# Even with no time to wait, the relay gets one chance to answer.
_FIRST_CONTACT_SECONDS = 6.0
# A longer gap between ticks means that the machine slept.
_SLEEP_GAP_SECONDS = 5.0
_RING_CHECK_SECONDS = 1.0
_REPORT_SECONDS = 1.5
_MOST_IN_A_BATCH = 10_000


class Watch:
    def __init__(self, courier: Courier, check: Callable[[], None], *, is_ring: bool = False) -> None:
        """`check` is called at every tick, and raises to end the wait."""
        self._courier, self._home, self._check, self._is_ring = courier, courier.home, check, is_ring
        self._outage_limit, self._wake_limit = tuning.outage_seconds(), tuning.wake_limit()
        self._bell = threading.Event()
        self.rounds: Rounds | None = None
        """None while a ring is the courier, or in a sandbox."""
        self.waking: str | None = None
        """The oldest unread message that wakes."""
        self.revision: object = None
        self._ended = self._drained = self._outage_reported = self._claimed_mail = False
        self._last_tick = time.time()
        self._next_ring_check = self._awake_without_relay = 0.0
        self._ack_delay = ACK_DELAY_SECONDS
        courier.intake.retry_set_aside()
        self._choose_courier()

    def stop(self) -> None:
        if self.rounds:
            self.rounds.stop()

    def report(self) -> None:
        """After `stop`. What does not get through now goes with the next command."""
        if self.rounds and self.rounds.connected:
            with suppress(BridgeError):
                self._courier.report(_REPORT_SECONDS)
                self._courier.flush_all(_REPORT_SECONDS)

    def await_mail(self, timeout: float, settle: float) -> None:
        started, self._last_tick = time.monotonic(), time.time()
        self._ack_delay = min(settle, 5) + ACK_DELAY_SECONDS
        self.tick(0)
        while self.rounds and not self.rounds.caught_up and not self.rounds.crash:
            limit = _ROSTER_CHECK_SECONDS if self.waking else max(timeout, _FIRST_CONTACT_SECONDS)
            if time.monotonic() - started >= limit:
                break
            self.tick()
        self.tick(0)
        while not self.waking:
            self._check_for_an_end(timeout if time.monotonic() - started >= timeout else None)
            if self.waking:
                return
            self.tick()
            settled = time.monotonic() + settle
            while self.waking and not self._ended and (left := settled - time.monotonic()) > 0:
                self.tick(min(left, TICK_SECONDS))

    def tick(self, patience: float = TICK_SECONDS) -> None:
        self._bell.wait(patience)
        self._bell.clear()
        self._home.require_folder()
        self._choose_courier()
        self._count_time()
        journal = self._home.journal
        revision = journal.db.revision()
        changed, self.revision = revision != self.revision, revision
        if changed and self.rounds:
            self.rounds.journal_changed()
        # A claimant's death and a message's expiry change what wakes, and leave the journal as it is.
        if changed or self._claimed_mail or self.waking:
            # These before the mail, so that an end is never seen without the mail that came with it.
            self._drained, self._ended = bool(journal.get("drained")), bool(self._home.ended)
            self._outage_reported = bool(journal.get("outage_reported"))
            self.waking = self._first_waking()
        self._check()

    def is_quiet(self) -> bool:
        """No mail wakes, and none is being held back."""
        return not self._first_waking() and not loops.paused(self._home.journal)

    def unread_ids(self) -> list[str]:
        return self._select("1", most=_MOST_IN_A_BATCH)

    def _first_waking(self) -> str | None:
        # After a close there is no later batch for quiet mail to come with.
        last_chance = self._drained and self._home.ended == "closed" and not self._home.is_host
        wakes = "(wakes OR origin = 'peer' AND NOT retracted)" if last_chance else "wakes"
        waking, now = f"{wakes} AND (expires_at IS NULL OR expires_at > ?)", clock.now_ms()
        if not self._select(waking, now):
            return None
        for thread in loops.at_limit(self._home.journal, self._wake_limit):
            if self._select(f"{waking} AND origin = 'peer' AND NOT derived AND ifnull(thread, '') = ?", now, thread):
                loops.pause(self._home, thread, self._wake_limit)
        return next(iter(self._select(waking, now)), None)

    def _select(self, condition: str, *values: object, most: int = 1) -> list[str]:
        """Of the unread mail that is neither paused nor awaited by a claimant."""
        live = claims.live(self._home)
        self._claimed_mail = bool(live)
        if live:
            condition, values = f"{condition} AND NOT {claims.CLAIMED}", (*values, " ".join(live))
        sql = f"SELECT id FROM messages WHERE {UNREAD} AND NOT {loops.PAUSED} AND {condition}"
        return self._home.journal.db.column(f"{sql} ORDER BY rank, position LIMIT ?", *values, most)

    def _choose_courier(self) -> None:
        if time.monotonic() >= self._next_ring_check:
            self._next_ring_check = time.monotonic() + _RING_CHECK_SECONDS
            ours = self._is_ring or not (sandbox.blocks_network() or self._home.has_ring())
            if ours and not self.rounds:
                self.rounds = Rounds(self._courier, self._bell, listening=not self._is_ring)
            elif self.rounds and not ours:
                self.rounds.stop()
                self.rounds = None
        if self.rounds:
            self.rounds.ack_delay = self._ack_delay

    def _check_for_an_end(self, timed_out_after: float | None) -> None:
        home, rounds, timed_out = self._home, self.rounds, timed_out_after is not None
        if rounds and rounds.crash:
            raise rounds.crash
        outage = rounds.outage if rounds else None
        if self._ended and (self._drained or (outage and home.relay_has_stopped())):
            home.require_membership()
        long_outage = self._awake_without_relay >= self._outage_limit and not self._outage_reported
        if outage and (timed_out or long_outage):
            with suppress(BridgeError):
                home.journal.set("outage_reported", 1)
            raise outage
        if rounds and timed_out and not rounds.connected:
            raise self._courier.no_answer()
        if not rounds and (timed_out or (sandbox.blocks_network() and not home.has_ring())):
            # Silence means no mail only if the relay can be reached.
            self._courier.sync(timeout=GLANCE_SECONDS)
            self.tick(0)
            if self._drained and not self.waking:
                home.require_membership()
        if timed_out_after is not None and not self.waking:
            fix = f"This is normal. Listen again: {home.command('wait')}"
            raise TimedOut("timeout", f"No mail in {wording.span(timed_out_after * 1000)}.", fix)

    def _count_time(self) -> None:
        now = time.time()
        gap, self._last_tick = now - self._last_tick, now
        if self.rounds and gap > _SLEEP_GAP_SECONDS:
            # The connection is probably dead, and the network needs a moment to come back.
            self._awake_without_relay = 0
            self.rounds.reconnect()
        elif self.rounds and self.rounds.outage:
            self._awake_without_relay += max(0, gap)
        else:
            self._awake_without_relay = 0
