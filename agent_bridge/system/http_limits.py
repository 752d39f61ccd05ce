"""Limits on what one HTTP connection may cost, in memory and in time, before any application has judged it.

uvicorn's httptools protocol buffers a request's head without limit, and times out only a connection that is silent
straight after a reply. Here a connection has a deadline whenever it is the client's turn:

    waiting for a request's head   HEAD_SECONDS for all of it
    reading its body               STALL_SECONDS, which the body's bytes earn back at SLOWEST_BYTES_PER_SECOND
    waiting for the application    none, so that polls and streams last as long as they like
    with a reply still to send     STALL_SECONDS in which the client takes none of it
"""

import asyncio
import math
import time
from typing import Any, NoReturn, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from agent_bridge.protocol.limits import KIB, MIB

# A browser sends the dashboard the cookies of every other program on localhost.
HEAD_BYTES = 64 * KIB
HEADER_COUNT = 128
PIPELINED_REQUESTS = 16
# Most clients send a whole body before they read the refusal, so it is read and thrown away, up to this much.
DISCARDED_BYTES = 64 * MIB
HEAD_SECONDS = 15.0
# This is longer than the relay's own 60 s, so that the relay can say `too_slow` first.
STALL_SECONDS = 65.0
SLOWEST_BYTES_PER_SECOND = 500

# The size and line ends around one chunk of a body.
_CHUNK_FRAMING_BYTES = 12
_MOST_JOINED_BYTES = 64 * KIB


class _HeadWithBody:
    """A reply's transport that holds the head back for the first piece of the body, which saves a packet and a wake.

    A head that nothing follows at once is sent when the event loop comes round.
    """

    __slots__ = ("_cycle", "_head", "_transport")

    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle = cycle
        self._transport = cycle.transport
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
            asyncio.get_running_loop().call_soon(self._send_head)
        elif len(data) > _MOST_JOINED_BYTES:
            self._send_head()
            self._transport.write(data)
        else:
            self._head += data
            self._send_head()

    def close(self) -> None:
        self._send_head()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def _send_head(self) -> None:
        """Send what is held, and step out of the way of the rest of the reply."""
        head = self._head
        self._head = None
        self._cycle.transport = self._transport
        if head and not self._transport.is_closing():
            self._transport.write(head)


class LimitedProtocol(HttpToolsProtocol):
    """Owns one connection's limits and deadlines.

    Only the event loop's thread calls it, and the server calls `drop_if_late` every second.
    """

    # A relay holds thousands of these, and more attributes in the instance's dict would double that dict.
    __slots__ = ("_discarded", "_overhead", "_read_deadline", "_refusal", "_unanswered", "_unsent", "_write_deadline")

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # The bytes of this request that are not body: its line, headers, chunk extensions and trailers.
        self._overhead = 0
        self._discarded = 0
        self._unanswered: list[RequestResponseCycle] = []
        self._refusal: str | None = None
        self._read_deadline = time.monotonic() + HEAD_SECONDS
        self._write_deadline = math.inf
        self._unsent = 0

    def drop_if_late(self, now: float) -> None:
        """End the connection if the client has missed its deadline."""
        unsent = self.transport.get_write_buffer_size()
        if not unsent:
            self._write_deadline = math.inf
        elif unsent < self._unsent or self._write_deadline == math.inf:
            self._write_deadline = now + STALL_SECONDS
        self._unsent = unsent
        if unsent or self.flow.read_paused:
            # The client is still taking a reply, or it is the server that has stopped reading.
            self._read_deadline = max(self._read_deadline, now + HEAD_SECONDS)
        if now > self._read_deadline or now > self._write_deadline:
            # `close` would wait for ever for a client that does not read.
            self.transport.abort()

    def data_received(self, data: bytes) -> None:
        # Feed the parser in pieces, so that it is never given more of a head than the limit.
        while data and not self.transport.is_closing():
            piece = data[: HEAD_BYTES - self._overhead]
            data = data[len(piece) :]
            self._overhead += len(piece)
            super().data_received(piece)
            if self._overhead >= HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response(f"The request's headers are over the limit of {HEAD_BYTES // KIB} KiB.")

    def connection_lost(self, exc: Exception | None) -> None:
        # uvicorn tells only the newest request, so a poll with another queued behind it would go on.
        for cycle in self._unanswered:
            cycle.disconnected = True
            # A `_HeadWithBody` that was never used would keep the request in memory until the collector runs.
            cycle.transport = self.transport
            cycle.message_event.set()
        self._unanswered.clear()
        super().connection_lost(exc)

    def resume_writing(self) -> None:
        self._write_deadline = math.inf
        super().resume_writing()

    def send_400_response(self, msg: str) -> None:
        super().send_400_response(self._refusal or msg)

    def on_message_begin(self) -> None:
        if len(self._unanswered) >= PIPELINED_REQUESTS:
            self._refuse(f"More than {PIPELINED_REQUESTS} requests are waiting on this connection.")
        self._read_deadline = min(self._read_deadline, time.monotonic() + HEAD_SECONDS)
        super().on_message_begin()

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(self.headers) >= HEADER_COUNT:
            self._refuse(f"The request has more than {HEADER_COUNT} headers.")
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self.cycle.transport = cast(asyncio.Transport, _HeadWithBody(self.cycle))
        self._unanswered.append(self.cycle)
        self._read_deadline = time.monotonic() + STALL_SECONDS

    def on_body(self, body: bytes) -> None:
        self._overhead = max(0, self._overhead - len(body) - _CHUNK_FRAMING_BYTES)
        earned = len(body) / SLOWEST_BYTES_PER_SECOND
        self._read_deadline = min(self._read_deadline + earned, time.monotonic() + STALL_SECONDS)
        if self.cycle.response_complete:
            self._discarded += len(body)
            if self._discarded > DISCARDED_BYTES:
                self._refuse("The request has been answered already.")
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._overhead = 0
        self._discarded = 0
        self._read_deadline = math.inf if self._unanswered else time.monotonic() + HEAD_SECONDS
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._unanswered = [cycle for cycle in self._unanswered if not cycle.response_complete]
        if not self._unanswered:
            self._read_deadline = time.monotonic() + HEAD_SECONDS
        super().on_response_complete()

    def _refuse(self, reason: str) -> NoReturn:
        """Stop the parser from inside one of its callbacks. uvicorn then answers 400 and closes."""
        self._refusal = reason
        raise ValueError(reason)
