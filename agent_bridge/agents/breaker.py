"""Sparing a runner that keeps failing, and its callers the wait. Pure: the time is passed in."""

FAILURES, REST_SECONDS, SUCCESSES = 5, 30, 3


class Breaker:
    def __init__(self) -> None:
        self.state = "closed"
        self._streak, self._opened_at, self._on_trial = 0, 0.0, False

    def admits(self, now: float) -> bool:
        """Each call that it admits has to be followed by `record`."""
        if self.state == "open" and now - self._opened_at >= REST_SECONDS:
            self.state, self._streak = "half_open", 0
        if self.state == "open" or self._on_trial:
            return False
        self._on_trial = self.state == "half_open"
        return True

    def record(self, succeeded: bool | None, now: float) -> None:
        """None is a call that says nothing about the runner, such as one that was cancelled."""
        self._on_trial = False
        if succeeded is None or self.state == "open":
            return
        if self.state == "closed":
            self._streak = 0 if succeeded else self._streak + 1
        if not succeeded and (self.state == "half_open" or self._streak >= FAILURES):
            self.state, self._opened_at = "open", now
        elif self.state == "half_open":
            self._streak += 1
            if self._streak >= SUCCESSES:
                self.state, self._streak = "closed", 0
