"""A limit on how often something may happen."""

import time


class TokenBucket:
    """Allows `burst` events at once, and `per_second` in the long run. It has no lock, so one thread must own it."""

    def __init__(self, burst: float, per_second: float) -> None:
        self._burst = burst
        self._per_second = per_second
        self._tokens = burst
        self._refilled_at = time.monotonic()

    def spend(self) -> bool:
        """Take a token if there is one, and return whether there was."""
        now = time.monotonic()
        earned = (now - self._refilled_at) * self._per_second
        self._tokens = min(self._burst, self._tokens + earned)
        self._refilled_at = now
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True
