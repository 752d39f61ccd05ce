"""The courier at work in the background: one thread holds the poll open, another sends and acknowledges."""

import random
import threading
import time
from collections.abc import Callable

from agent_bridge.protocol.errors import Unreachable

from .courier import Courier
from .transport import Hangup

# Time for a listener that has been woken to print its mail.
ACK_DELAY_SECONDS = 0.5
_FIRST_RETRY_SECONDS = 0.1
# Every try through a tunnel counts against its quota. Those on the LAN are free.
_LONGEST_RETRY_SECONDS = {"nearby": 2.0, "far": 20.0}
# A poll that lasted this long was sound, so its end is no reason to back off further.
_STEADY_SECONDS = 5
_FIRST_CHORE_RETRY_SECONDS = 1.0
_LONGEST_CHORE_RETRY_SECONDS = 300.0


class Rounds:
    def __init__(self, courier: Courier, bell: threading.Event, *, listening: bool, watch: bool = False) -> None:
        """`bell` is set whenever the journal or any of this object's attributes may have changed.

        With `watch` it moves no mail, and only keeps the courier's `presence` and the roster up to date.
        """
        self._courier, self._bell, self._listening, self._watch = courier, bell, listening, watch
        self.connected = False
        self.caught_up = False
        """The relay's backlog has been fetched, or the first try has failed."""
        self.is_current = False
        """The poll that is open has handed over all that the relay had."""
        self.outage: Unreachable | None = None
        self.crash: Exception | None = None
        """What stopped a thread for good, for the caller to raise."""
        self.ack_delay = ACK_DELAY_SECONDS
        """Mail that is about to be read is acknowledged once, as read, and not twice."""
        self._address = courier.home.address
        self._hangup = Hangup()
        self._stopped = threading.Event()
        self._retry_now = threading.Event()
        self._chores = threading.Event()
        jobs = [self._poll] if watch else [self._poll, self._work]
        self._threads = [threading.Thread(target=self._guarded, args=(job,), daemon=True) for job in jobs]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._chores.set()
        self.reconnect()
        # Briefly: a thread that is still connecting will see the flag when it is done.
        deadline = time.monotonic() + 0.2
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def reconnect(self) -> None:
        self._retry_now.set()
        self._hangup()

    def set_listening(self, listening: bool) -> None:
        if listening != self._listening:
            self._listening = listening
            self.reconnect()

    def journal_changed(self) -> None:
        self._chores.set()
        if (address := self._courier.home.address) != self._address:
            self._address = address
            self.reconnect()

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self.crash = error
            self._bell.set()

    def _poll(self) -> None:
        delay = _FIRST_RETRY_SECONDS
        while not self._courier.journal.get("drained"):
            self._retry_now.clear()
            # Before anything that `reconnect` may be called about is read.
            self._hangup = hangup = Hangup()
            if self._stopped.is_set():
                return
            started = time.monotonic()
            try:
                self.is_current = False
                self._hold_poll(hangup)
            except Unreachable as outage:
                if not hangup.requested:
                    self.connected, self.outage, self.caught_up = False, outage, True
                    self._bell.set()
            if time.monotonic() - started > _STEADY_SECONDS and self.caught_up:
                delay = _FIRST_RETRY_SECONDS
            self._retry_now.wait(delay * random.uniform(0.5, 1))
            delay = min(2 * delay, _LONGEST_RETRY_SECONDS["nearby" if self._address.is_nearby else "far"])
        self.caught_up = True
        self._bell.set()

    def _hold_poll(self, hangup: Hangup) -> None:
        with self._courier.poll(listening=self._listening, hangup=hangup, watch=self._watch) as updates:
            self.connected = True
            for update in updates:
                self.outage, self.is_current = None, not update.more
                self.caught_up = self.caught_up or not update.more
                self._chores.set()
                self._bell.set()

    def _work(self) -> None:
        report_at: float | None = None
        retry_at, delay = 0.0, _FIRST_CHORE_RETRY_SECONDS
        while True:
            wake_at = max(retry_at, report_at or 0)
            self._chores.wait(max(0, wake_at - time.monotonic()) if wake_at else None)
            self._chores.clear()
            if self._stopped.is_set():
                return
            if not self.connected:
                report_at, retry_at = None, 0.0
            elif time.monotonic() >= retry_at:
                try:
                    report_at, retry_at, delay = self._do_chores(report_at), 0.0, _FIRST_CHORE_RETRY_SECONDS
                except Unreachable:
                    retry_at = time.monotonic() + delay * random.uniform(0.5, 1)
                    delay = min(2 * delay, _LONGEST_CHORE_RETRY_SECONDS)

    def _do_chores(self, report_at: float | None) -> float | None:
        """Returns when to report, if that is still to do."""
        self._courier.flush()
        if not self._courier.owes_report():
            return None
        report_at = report_at or time.monotonic() + self.ack_delay
        if time.monotonic() < report_at:
            return report_at
        self._courier.report()
        return None


class StandIn:
    """Runs the courier for a process that is not the listener, for as long as there is none."""

    def __init__(self, courier: Courier, bell: threading.Event) -> None:
        self._courier, self._bell = courier, bell
        self._rounds: Rounds | None = None

    def tend(self) -> None:
        """Call it about twice a second. It raises what stopped the courier, and the next call starts afresh."""
        if self._rounds and (crash := self._rounds.crash):
            self.stop()
            raise crash
        if self._courier.home.is_listening():
            self.stop()
        elif self._rounds:
            self._rounds.journal_changed()
        else:
            self._rounds = Rounds(self._courier, self._bell, listening=False)

    def is_sound(self) -> bool:
        """It is not needed, or has taken in all that the relay had."""
        return self._rounds is None or (self._rounds.caught_up and not self._rounds.crash)

    def stop(self) -> None:
        if self._rounds:
            self._rounds.stop()
            self._rounds = None
