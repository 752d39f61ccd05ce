"""Time and background jobs, behind an interface that a simulation can replace.

A job is a generator. It does one step of work, and yields the `Pause` that it wants before the next. In the program,
each job has a thread. A simulation steps the same jobs one at a time, in an order of its own, and never sleeps.
"""

import threading
import time
from collections.abc import Generator
from typing import NamedTuple, Protocol

from . import clock


class Pause(NamedTuple):
    """How long a job wants to wait before its next step."""

    seconds: float | None
    """None waits for the event alone."""
    or_until: threading.Event


Job = Generator[Pause, None, None]


class RunningJob(Protocol):
    """A job that has been started."""

    def join(self, timeout: float) -> None:
        """Wait for the job to end, for `timeout` seconds at most."""


class Clock(Protocol):
    """The source of time, and what runs jobs in it. Any thread may call it."""

    def now_ms(self) -> int:
        """Return the wall-clock time, which goes on while the machine sleeps."""

    def monotonic(self) -> float:
        """Return seconds that never go back."""

    def start(self, job: Job) -> RunningJob:
        """Run a job in the background."""


class SystemClock:
    """Real time, with a daemon thread for each job."""

    def now_ms(self) -> int:
        return clock.now_ms()

    def monotonic(self) -> float:
        return time.monotonic()

    def start(self, job: Job) -> RunningJob:
        thread = threading.Thread(target=_run, args=(job,), daemon=True)
        thread.start()
        return thread


SYSTEM_CLOCK: Clock = SystemClock()


def _run(job: Job) -> None:
    for pause in job:
        pause.or_until.wait(pause.seconds)
