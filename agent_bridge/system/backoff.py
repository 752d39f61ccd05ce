"""Growing pauses between tries, for loops that wait in their own way and so cannot be a `tenacity.Retrying`."""

from tenacity import RetryCallState, Retrying, wait_exponential, wait_random_exponential


def pause_after(failures: int, *, first: float, longest: float) -> float:
    """Return the seconds to wait after this many failures in a row.

    The pause doubles from `first` up to `longest`. Half of it is random, so that peers do not all return at once.
    """
    fixed_half = wait_exponential(multiplier=first / 2, max=longest / 2)
    random_half = wait_random_exponential(multiplier=first / 2, max=longest / 2)
    state = RetryCallState(Retrying(), fn=None, args=(), kwargs={})
    state.attempt_number = failures
    return (fixed_half + random_half)(state)
