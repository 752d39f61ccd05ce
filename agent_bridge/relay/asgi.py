"""Reading a request's body and writing a reply's over ASGI, within limits on size and time."""

import asyncio
import time

from starlette.types import Receive, Scope, Send

from agent_bridge.protocol import event_stream, wire
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.request import transfer_seconds
from agent_bridge.protocol.version import PROTOCOL

from .budget import SMALL_BYTES

_PROTOCOL_HEADER = (wire.RELAY_HEADER.encode(), str(PROTOCOL).encode())
_HEADERS = [_PROTOCOL_HEADER, (b"cache-control", b"no-store")]
# nginx holds a stream back unless it is told not to.
_STREAM_HEADERS = [*_HEADERS, (b"content-type", wire.MEDIA_TYPE.encode()), (b"x-accel-buffering", b"no")]
# A proxy that compresses text would collect the events first, unless it is told not to transform them.
_EVENT_HEADERS = [
    _PROTOCOL_HEADER,
    (b"cache-control", b"no-store, no-transform"),
    (b"content-type", event_stream.MEDIA_TYPE.encode()),
    (b"x-accel-buffering", b"no"),
]
# The time allowed for each piece of a request or reply.
_STALL_SECONDS = 60
# The time allowed for a whole request or reply, unless it is so large that the slowest link needs longer.
_TRANSFER_SECONDS = 600
_MOST_LENGTH_DIGITS = 18


class Disconnected(Exception):
    """The caller has hung up, or has stopped reading."""


def take_headers(scope: Scope) -> dict[str, str]:
    """Return a request's headers, and free the server's copy of them."""
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    # Some versions of uvicorn look there for `Connection: close` when they write the reply.
    scope["headers"][:] = [header for header in scope["headers"] if header[0] == b"connection"]
    return headers


def body_length(headers: dict[str, str], limit: int) -> int:
    """Return the most bytes that a request's body may have, or refuse one that declares more than `limit`."""
    declared = headers.get("content-length", str(limit))
    if len(declared) > _MOST_LENGTH_DIGITS or int(declared) > limit:
        raise _too_large(limit)
    return int(declared)


async def read_body(receive: Receive, limit: int) -> bytes:
    """Return a request's body, or refuse one that is longer than `limit` or stops arriving."""
    pieces: list[bytes] = []
    size = 0
    deadline = _transfer_deadline(limit)
    try:
        while True:
            async with asyncio.timeout(min(_STALL_SECONDS, deadline - time.monotonic())):
                message = await receive()
            if message["type"] != "http.request":
                raise Disconnected
            piece = message.get("body", b"")
            pieces.append(piece)
            size += len(piece)
            if size > limit:
                raise _too_large(limit)
            if not message.get("more_body"):
                return b"".join(pieces)
    except TimeoutError:
        raise Invalid("too_slow", "The request's body stopped arriving.") from None


async def respond(send: Send, status: int, body: bytes, media_type: str = "application/json") -> None:
    """Send a whole reply."""
    headers = [*_HEADERS, (b"content-type", media_type.encode()), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await write_body(send, body, more=False)


async def start_stream(send: Send, *, as_events: bool = False) -> None:
    """Send the head of a reply whose body follows in any number of calls to `write_body`."""
    headers = _EVENT_HEADERS if as_events else _STREAM_HEADERS
    await send({"type": "http.response.start", "status": 200, "headers": headers})


async def write_body(send: Send, data: bytes, *, more: bool, as_events: bool = False) -> None:
    """Send data in pieces, so that the server buffers little for a slow reader and drops one that has stopped."""
    piece_bytes = event_stream.PIECE_BYTES if as_events else SMALL_BYTES
    encode = event_stream.encode if as_events else bytes
    if len(data) <= piece_bytes:
        await send({"type": "http.response.body", "body": encode(data), "more_body": more})
        return
    deadline = _transfer_deadline(len(data) * 4 // 3 if as_events else len(data))
    try:
        for start in range(0, len(data), piece_bytes):
            end = start + piece_bytes
            more_body = more or end < len(data)
            # A full socket takes no more until about a third of its buffer has drained, which can be a megabyte.
            stall_seconds = _STALL_SECONDS + transfer_seconds(start // 3)
            async with asyncio.timeout(min(stall_seconds, deadline - time.monotonic())):
                await send({"type": "http.response.body", "body": encode(data[start:end]), "more_body": more_body})
    except TimeoutError:
        raise Disconnected from None


def _transfer_deadline(size: int) -> float:
    return time.monotonic() + max(_TRANSFER_SECONDS, transfer_seconds(size))


def _too_large(limit: int) -> Invalid:
    return Invalid("too_large", f"The request is over the limit of {limit} bytes.")
