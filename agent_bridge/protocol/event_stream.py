"""A poll's stream as server-sent events, which some proxies pass on at once while they hold back every other reply.

The events only wrap the stream of frames. Each has one `data` line with the next bytes in base64, so a large frame
takes many events, and neither end needs more memory for it than without them.
"""

import binascii
from collections.abc import Iterable, Iterator

from . import limits
from .errors import malformed

MEDIA_TYPE = "text/event-stream"
PIECE_BYTES = 48 * limits.KIB
# A reader sees progress only as an event ends, so with long events a slow link would look idle.
_EVENT_BYTES = 3 * limits.KIB
_LONGEST_LINE_BYTES = 2 * PIECE_BYTES


def encode(piece: bytes) -> bytes:
    """Return the events that carry a piece of the stream."""
    parts = (piece[start : start + _EVENT_BYTES] for start in range(0, len(piece), _EVENT_BYTES))
    return b"".join(b"data: " + binascii.b2a_base64(part) + b"\n" for part in parts)


def decode(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the bytes that the events carry, however they were chunked. Comments and other fields are skipped."""
    unfinished = b""
    for chunk in chunks:
        *lines, rest = chunk.replace(b"\r", b"\n").split(b"\n")
        for line in lines:
            name, _, value = (unfinished + line).partition(b":")
            unfinished = b""
            if name == b"data":
                yield _from_base64(value.strip())
        unfinished += rest
        if len(unfinished) > _LONGEST_LINE_BYTES:
            raise malformed("an event over the size limit")


def _from_base64(text: bytes) -> bytes:
    try:
        return binascii.a2b_base64(text, strict_mode=True)
    except binascii.Error:
        raise malformed("an event that is not base64") from None
