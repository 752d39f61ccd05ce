"""A poll that is held open for the relay's sake, on a path that passes none of it on."""

import threading
from collections.abc import Callable
from contextlib import suppress

from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.wire import Call
from agent_bridge.system import backoff
from agent_bridge.system.scheduling import Clock, Job, Pause

from .path import SHORTEST_CUT_SECONDS
from .poll_timing import FIRST_UPDATE_SECONDS
from .relay_client import RelayClient
from .transport import Hangup

_FIRST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 300.0


class UnreadPoll:
    """Keeps a peer *listening* at an older relay, which counts only an open poll, while syncs fetch the mail.

    It stores and acknowledges nothing. Any thread may call `close`.
    """

    def __init__(self, relay: RelayClient, call: Call, clock: Clock, on_streaming: Callable[[], None]) -> None:
        """`on_streaming` is called if an update comes promptly after all."""
        self._relay = relay
        self._call = call
        self._clock = clock
        self._on_streaming = on_streaming
        self._hangup = Hangup()
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()
        self._hangup()

    def run(self) -> Job:
        failures = 0
        while not self._closed.is_set():
            started = self._clock.monotonic()
            with suppress(BridgeError), self._relay.poll(self._call, self._hangup, None, limits.POLL_SECONDS) as frames:
                for update in frames:
                    if update and not update.more and self._clock.monotonic() - started < FIRST_UPDATE_SECONDS:
                        self._on_streaming()
                    yield Pause(0, self._closed)
            failures = 1 if self._clock.monotonic() - started > SHORTEST_CUT_SECONDS else failures + 1
            pause = backoff.pause_after(failures, first=_FIRST_RETRY_SECONDS, longest=_LONGEST_RETRY_SECONDS)
            yield Pause(pause, self._closed)
