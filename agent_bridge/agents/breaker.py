"""A circuit breaker, which spares a runner that keeps failing, and its callers the wait.

| State | Admits | Becomes |
|---|---|---|
| closed | every call | open, after `FAILURES` failures in a row |
| open | no call | half open, after `REST_SECONDS` |
| half open | one call at a time | closed, after `SUCCESSES` successes; open, after one failure |
"""

from .records import BreakerState, RunStatus

FAILURES = 5
REST_SECONDS = 30
SUCCESSES = 3
# The other statuses say nothing about the runner.
_RUNNER_SUCCEEDED = {RunStatus.DONE: True, RunStatus.FAILED: False, RunStatus.TIMEOUT: False}
# These errors are the request's doing, and do not count against the runner.
_REQUEST_ERRORS = ("hop_limit", "answer_too_large", "no_runner", "budget_spent", "file_unavailable", "branch_in_use")


def runner_succeeded(status: RunStatus, error: str | None) -> bool | None:
    """Return what the end of a run says about its runner, or None if it says nothing."""
    return None if error in _REQUEST_ERRORS else _RUNNER_SUCCEEDED.get(status)


class Breaker:
    """The breaker of one agent's runner.

    It owns the state and its counters, and reads no clock: times are passed in, in seconds. It has no lock, so threads
    that share one must hold their own.
    """

    def __init__(self) -> None:
        self.state = BreakerState.CLOSED
        self._failures = 0
        self._successes = 0
        self._opened_at = 0.0
        self._is_trial_running = False

    def admits(self, now: float) -> bool:
        """Return whether a call may go ahead. Each call that is admitted must be followed by `record`."""
        if self.state is BreakerState.OPEN and now - self._opened_at >= REST_SECONDS:
            self._enter(BreakerState.HALF_OPEN)
        if self.state is BreakerState.OPEN or self._is_trial_running:
            return False
        self._is_trial_running = self.state is BreakerState.HALF_OPEN
        return True

    def rest_left(self, now: float) -> float:
        """Return for how many more seconds it admits no call."""
        return max(0, self._opened_at + REST_SECONDS - now) if self.state is BreakerState.OPEN else 0

    def record(self, succeeded: bool | None, now: float) -> None:
        """Record how a call ended. None is for one that says nothing about the runner, such as a cancelled call."""
        self._is_trial_running = False
        if succeeded is None or self.state is BreakerState.OPEN:
            return
        if succeeded:
            self._record_success()
        else:
            self._record_failure(now)

    def _record_success(self) -> None:
        self._failures = 0
        self._successes += 1
        if self.state is BreakerState.HALF_OPEN and self._successes >= SUCCESSES:
            self._enter(BreakerState.CLOSED)

    def _record_failure(self, now: float) -> None:
        self._failures += 1
        if self.state is BreakerState.HALF_OPEN or self._failures >= FAILURES:
            self._enter(BreakerState.OPEN)
            self._opened_at = now

    def _enter(self, state: BreakerState) -> None:
        self.state = state
        self._failures = 0
        self._successes = 0
