"""One try at handing a large envelope to the relay, over a link that may be slow.

A socket or a buffering proxy takes the bytes long before the relay has them, so silence does not mean failure. The
request runs in a thread of its own, while the caller's asks the relay from time to time whether the message has come.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

from agent_bridge.protocol.errors import Unreachable
from agent_bridge.protocol.wire import Update
from agent_bridge.system import backoff

from .transport import Hangup, NoAnswer

# The pause between questions doubles, since a tunnel counts requests.
_FIRST_PAUSE_SECONDS = 2
_LONGEST_PAUSE_SECONDS = 15
# A connection that ends sooner than this was refused. It was not given up on for being slow.
_PROMPT_SECONDS = 1
_LEAST_OUTAGE_SECONDS = 30
_SLOW_BYTES_A_SECOND = 25_000


def slow_link_seconds(size: int) -> float:
    """Return how long this many bytes take on a poor mobile link."""
    return size / _SLOW_BYTES_A_SECOND


def upload(request: Callable[[Hangup], Update], size: int, is_settled: Callable[[], bool]) -> Update | None:
    """Run `request` and return its answer, or None if `is_settled` found first that none is needed.

    Raises what the request raised, or what `is_settled` did once the relay has been out of reach for long.
    """
    hangup = Hangup()
    answer = Future[Update]()
    started = time.monotonic()
    ended = started

    def run() -> None:
        nonlocal ended
        try:
            answer.set_result(request(hangup))
        except Exception as error:
            ended = time.monotonic()
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    inquiry = _Inquiry(is_settled, size)
    try:
        while not wait([answer], inquiry.next_pause()).done:
            if inquiry.ask():
                return None
    finally:
        hangup()
    # A proxy that has stopped waiting for the answer may still be passing the request on.
    if isinstance(answer.exception(), NoAnswer) and hangup.body_sent and ended - started > _PROMPT_SECONDS:
        while time.monotonic() < ended + slow_link_seconds(size):
            time.sleep(inquiry.next_pause())
            if inquiry.ask():
                return None
    return answer.result()


class _Inquiry:
    """Asks after one upload, and bears with questions that the upload itself crowds out."""

    def __init__(self, is_settled: Callable[[], bool], size: int) -> None:
        self._is_settled = is_settled
        self._longest_outage = max(_LEAST_OUTAGE_SECONDS, slow_link_seconds(size))
        self._answered_at = time.monotonic()
        self._questions = 0

    def next_pause(self) -> float:
        return backoff.pause_after(self._questions + 1, first=_FIRST_PAUSE_SECONDS, longest=_LONGEST_PAUSE_SECONDS)

    def ask(self) -> bool:
        """Return whether the relay is known to have the message."""
        self._questions += 1
        try:
            is_settled = self._is_settled()
        except Unreachable:
            if time.monotonic() - self._answered_at > self._longest_outage:
                raise
            return False
        self._answered_at = time.monotonic()
        return is_settled
