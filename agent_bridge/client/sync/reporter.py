"""The job that sends and acknowledges while a mail poll is open, since a poll only listens."""

import threading
from collections.abc import Callable

from agent_bridge.protocol.errors import Unreachable
from agent_bridge.system import backoff
from agent_bridge.system.scheduling import Clock, Job, Pause

from .exchange import Exchange
from .faults import RETRY_SECONDS, Faults
from .outbound import Outbound

# This is the time for a listener that has been woken to print its mail.
ACK_DELAY_SECONDS = 0.5
_FIRST_RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 300.0


class Reporter:
    """Flushes the outbox at once, and acknowledges after `ack_delay`. Any thread may call it.

    With the delay, mail that is about to be read is acknowledged once, as read, and not twice.
    """

    def __init__(
        self, exchange: Exchange, outbound: Outbound, clock: Clock, faults: Faults, is_connected: Callable[[], bool]
    ) -> None:
        self._exchange = exchange
        self._outbound = outbound
        self._clock = clock
        self._faults = faults
        self._is_connected = is_connected
        self._may_have_work = threading.Event()
        self._is_stopped = False
        self._failures = 0
        self._retry_at: float | None = None
        self._report_at: float | None = None
        self.ack_delay = ACK_DELAY_SECONDS

    def run(self) -> Job:
        while True:
            self._may_have_work.clear()
            if self._is_stopped:
                self._faults.clear(self)
                return
            self._step()
            yield Pause(self._seconds_until_due(), self._may_have_work)

    def wake(self) -> None:
        self._may_have_work.set()

    def retry_now(self) -> None:
        self._retry_at = None
        self.wake()

    def stop(self) -> None:
        self._is_stopped = True
        self.wake()

    def _step(self) -> None:
        if not self._is_connected():
            # The poller will wake this job when the relay is back.
            self._retry_at = None
            self._report_at = None
            return
        if self._retry_at is not None and self._clock.monotonic() < self._retry_at:
            return
        try:
            self._outbound.flush()
            self._report_if_due()
        except Unreachable:
            self._failures += 1
            pause = backoff.pause_after(self._failures, first=_FIRST_RETRY_SECONDS, longest=_LONGEST_RETRY_SECONDS)
            self._retry_at = self._clock.monotonic() + pause
        except Exception as fault:
            self._faults.record(self, fault)
            self._retry_at = self._clock.monotonic() + RETRY_SECONDS
        else:
            self._faults.clear(self)
            self._failures = 0
            self._retry_at = None

    def _report_if_due(self) -> None:
        if not self._exchange.owes_report():
            self._report_at = None
            return
        if self._report_at is None:
            self._report_at = self._clock.monotonic() + self.ack_delay
        if self._clock.monotonic() >= self._report_at:
            self._exchange.report()
            self._report_at = None

    def _seconds_until_due(self) -> float | None:
        due_at = self._report_at if self._retry_at is None else self._retry_at
        return None if due_at is None else max(0, due_at - self._clock.monotonic())
