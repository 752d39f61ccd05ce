"""What the engine needs of a connection to a relay, and how a request can fail. `http` is the real one."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Protocol

from agent_bridge.protocol import limits
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.errors import Unreachable
from agent_bridge.protocol.wire import Update

SYNC_SECONDS = 10
# This timeout is for commands that work offline, and should not keep anyone waiting to find out that they are.
GLANCE_SECONDS = 3
# A stream whose heartbeat is this late counts as cut. That is no outage unless the next poll fails too.
STREAM_SILENCE_SECONDS = 1.5 * limits.HEARTBEAT_SECONDS

# This is told how many bytes have passed, and how many there are. What it raises ends the request.
Progress = Callable[[int, int], None]


class Refused(Unreachable):
    """The relay's own refusal. It is unsigned, so by itself it ends nothing."""

    relay_time: int | None = None


class NoAnswer(Unreachable):
    """The request went out and no answer came in time, so the relay may have acted on it, or may yet."""


class ConnectionLost(NoAnswer):
    """The connection closed before the answer came. A kept connection that had gone stale looks the same."""


class Hangup:
    """Lets one thread end another's request."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self.requested = False
        self.is_tunnelling = False
        """The request that is going out only asks a proxy for a tunnel."""
        self.body_sent = False
        """The socket has taken the whole request, which says nothing of how far it has got."""

    def __call__(self) -> None:
        with self._lock:
            self.requested = True
            if self._socket:
                with suppress(OSError):
                    # This is the plain socket's method, as a TLS socket's would pull its state from under the reader.
                    socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def attach(self, connection: socket.socket | None) -> None:
        with self._lock:
            self._socket = connection
        if self.requested:
            self()


class Transport(Protocol):
    """A connection to one relay. Any thread may call it. Every failure is an `Unreachable`."""

    @property
    def address(self) -> Address: ...

    def check_health(self, timeout: float) -> int:
        """Check that a relay answers here, and return its time."""

    def request(
        self,
        operation: str,
        body: bytes,
        headers: Mapping[str, str],
        timeout: float,
        hangup: Hangup | None = None,
        progress: Progress | None = None,
    ) -> Update:
        """Make one request. `timeout` limits each silence, not the whole. `hangup` needs an unused transport.

        `progress` follows the body of a `send`, and the reply to anything else.
        """

    def stream(
        self,
        body: bytes,
        headers: Mapping[str, str],
        hangup: Hangup,
        progress: Progress | None = None,
        silence: float | None = None,
    ) -> AbstractContextManager[Iterator[Update | None]]:
        """Open a poll. The block is entered once the relay has answered, and a heartbeat comes as None.

        `silence` is how long to wait for any part of a reply that a proxy holds back. Without it the reply has to
        begin at once, and may then pause for `STREAM_SILENCE_SECONDS`.
        """

    def close(self) -> None: ...


# A connector makes a transport. Its second argument gives the advice for an outage, and is called only in one.
Connector = Callable[[Address, Callable[[], str]], Transport]


def request_unsigned(transport: Transport, operation: str, body: bytes) -> Update:
    """Make a request that carries no signature, and so can be repeated as it is if the connection is lost."""
    with suppress(ConnectionLost):
        return transport.request(operation, body, {}, SYNC_SECONDS)
    return transport.request(operation, body, {}, SYNC_SECONDS)
