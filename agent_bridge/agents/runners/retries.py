"""Trying again after a `Transient` error."""

import time
from collections.abc import Callable
from functools import partial

from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt, wait_chain, wait_random

from .turn import Transient

_WAITS = (wait_random(0.35, 0.5), wait_random(1.4, 2), wait_random(4.2, 6))
_SLEEP_STEP_SECONDS = 0.05


def retrying(check: Callable[[], None], before_sleep: Callable[[RetryCallState], None] | None = None) -> Retrying:
    """Return a caller that tries three more times. `check` is called while it waits, and may raise to end that."""
    return Retrying(
        retry=retry_if_exception_type(Transient),
        stop=stop_after_attempt(len(_WAITS) + 1),
        wait=_seconds_to_wait,
        sleep=partial(_sleep, check),
        before_sleep=before_sleep,
        reraise=True,
    )


def _seconds_to_wait(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, Transient)
    return max(wait_chain(*_WAITS)(state), error.retry_after)


def _sleep(check: Callable[[], None], seconds: float) -> None:
    wake_at = time.monotonic() + seconds
    while time.monotonic() < wake_at:
        check()
        time.sleep(_SLEEP_STEP_SECONDS)
