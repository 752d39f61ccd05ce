"""The JSON-RPC calls that are under way, each in a thread of its own."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from agent_bridge.gateways.refusals import REFUSED
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import cancellation

from . import protocol
from .protocol import Reply

# Each call holds a thread for as long as an agent thinks.
CALLS_AT_ONCE = 200
_FINISH_SECONDS = 30
_TAKE_BACK_SECONDS = 5


class Calls:
    """Owns the threads of the calls that are under way, notifications included. Any thread may call it."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._running = 0
        self._is_closed = False
        self._is_overdue = False

    def start(self, call: Callable[[], Reply], request_id: object) -> Future[Reply]:
        """Start a call, and return its reply to come. That is a refusal if it is shutting down or has too many."""
        reply = Future[Reply]()
        # A running future cannot be cancelled, so a caller that hangs up does not keep the result from being set.
        reply.set_running_or_notify_cancel()
        try:
            self.admit()
        except BridgeError as refusal:
            reply.set_result(protocol.error(REFUSED, request_id, refusal.message))
        else:
            threading.Thread(target=self._run, args=(call, reply), daemon=True).start()
        return reply

    def admit(self) -> None:
        """Count one more call as under way until `release`. Raises if it is shutting down or has too many."""
        with self._changed:
            if self._is_closed:
                raise BridgeError("shutting_down", "It is shutting down.")
            if self._running >= CALLS_AT_ONCE:
                raise BridgeError("too_many_calls", "Too many calls at once.")
            self._running += 1

    def release(self) -> None:
        with self._changed:
            self._running -= 1
            self._changed.notify_all()

    def check(self) -> None:
        """Raise if the calls' time to finish is up. A call that waits for a peer runs this meanwhile."""
        if self._is_overdue:
            raise BridgeError("cancelled", "It shut down before the call was done.")

    def finish(self, timeout: float = _FINISH_SECONDS) -> None:
        """Take no more calls, and give those under way time to end. The rest are taken back, and their callers told."""
        with self._changed:
            self._is_closed = True
            self._changed.wait_for(self._is_idle, timeout)
            self._is_overdue = True
            self._changed.wait_for(self._is_idle, _TAKE_BACK_SECONDS)

    def _is_idle(self) -> bool:
        return self._running == 0

    def _run(self, call: Callable[[], Reply], reply: Future[Reply]) -> None:
        try:
            with cancellation.checked_by(self.check):
                reply.set_result(call())
        finally:
            self.release()
