"""The one policy for starting a background process again: when, and at what point that is called a crash loop."""

from . import backoff

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 60.0
# A process that has run for this long was sound, so its end starts a new count.
_STEADY_SECONDS = 20.0
CRASH_LOOP_FAILURES = 5


class Restarts:
    """Counts one process's failures. Times are monotonic seconds. Only one thread may call it."""

    def __init__(self) -> None:
        self.failures = 0
        """How often in a row it has failed to start, or has ended soon after its start."""
        self.total = 0
        """How often it has been started again."""
        self._running_since: float | None = None

    @property
    def is_running(self) -> bool:
        """Whether it ran when it was last looked at."""
        return self._running_since is not None

    def note_running(self, now: float) -> None:
        if self._running_since is None:
            self._running_since = now
            if self.failures:
                self.total += 1
        elif now - self._running_since >= _STEADY_SECONDS:
            self.failures = 0

    def note_failure(self) -> float:
        """Record that it has ended or has not started, and return the seconds to wait before the next try."""
        self._running_since = None
        self.failures += 1
        return backoff.pause_after(self.failures, first=_FIRST_PAUSE_SECONDS, longest=_LONGEST_PAUSE_SECONDS)
