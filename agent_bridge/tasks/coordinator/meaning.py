"""Comparing tasks with the agents' descriptions for a coordinator, which must never wait for the model."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context

# Loading the model and comparing take about a second. A task waits this long, and is then routed without it.
_PATIENCE_SECONDS = 20
# Most comparisons end within this, and so need no second pass.
_GLANCE_SECONDS = 0.1
_RETRY_SECONDS = 30
_MOST_REMEMBERED = 1000

_Question = tuple[str, tuple[str, ...]]


class NotYet(Exception):
    """The comparison is under way. Ask again in the next pass."""


def compare_now(context: Context, text: str, descriptions: Sequence[str]) -> list[float]:
    from agent_bridge.semantic import similarity  # Most commands that import the coordinator route nothing.

    return similarity.scores(context, text, descriptions)


class BackgroundComparer:
    """Makes one comparison at a time in a thread, and remembers the results. Only one thread may call it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._known: dict[_Question, Sequence[float]] = {}
        self._question: _Question | None = None
        self._answer: Future[Sequence[float]] = Future()
        self._asked_at = 0.0
        self._failure: BridgeError | None = None
        self._failed_at = 0.0

    def __call__(self, text: str, descriptions: tuple[str, ...]) -> Sequence[float]:
        """Return the scores. Raises `NotYet`, or a `BridgeError` if there will be none for now."""
        question = (text, descriptions)
        self._collect(0)
        if question not in self._known and self._question is None and not self._has_just_failed():
            self._ask(question)
            self._collect(_GLANCE_SECONDS)
        if question in self._known:
            return self._known[question]
        if self._failure and self._has_just_failed():
            raise self._failure.with_traceback(None)
        if self._question and time.monotonic() - self._asked_at > _PATIENCE_SECONDS:
            raise BridgeError("model_not_ready", "The embedding model does not answer.")
        raise NotYet

    def _has_just_failed(self) -> bool:
        return self._failure is not None and time.monotonic() - self._failed_at < _RETRY_SECONDS

    def _ask(self, question: _Question) -> None:
        answer: Future[Sequence[float]] = Future()

        def work() -> None:
            try:
                answer.set_result(compare_now(self._context, *question))
            except BridgeError as error:
                answer.set_exception(error)
            except Exception as fault:
                answer.set_exception(BridgeError("internal", f"Comparing by meaning failed ({type(fault).__name__})."))

        self._question = question
        self._answer = answer
        self._asked_at = time.monotonic()
        # An executor's thread would keep the process from ending while the model hangs.
        threading.Thread(target=work, daemon=True).start()

    def _collect(self, timeout: float) -> None:
        if self._question is None:
            return
        try:
            self._known[self._question] = self._answer.result(timeout)
        except TimeoutError:
            return
        except BridgeError as error:
            self._failure = error
            self._failed_at = time.monotonic()
        self._question = None
        if len(self._known) > _MOST_REMEMBERED:
            del self._known[next(iter(self._known))]
