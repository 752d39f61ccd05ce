"""Cutting a stream into overlapping windows, so that every secret lies whole, with its context, in one of them."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from agent_bridge.protocol.limits import KIB, MIB

from .. import embedded, views

Read = Callable[[int], bytes]
"""Returns up to this many bytes, and none only at the end."""

CORE_BYTES = MIB
CONTEXT_BYTES = 32 * KIB
# A window grows by up to this much to hold a run of base64 whole, since it may be an archive.
LONGEST_RUN_BYTES = 3 * MIB
# Besides base64's own letters, these are those of the escapes with which JSON, XML and URLs spell them.
_IN_RUN = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_+/=\\-\r\n&#;%"
# A blank that is not indentation, however the line break before it is spelled.
BLANK_IN_LINE = rb"[ \t](?<![\n \t;].)(?<!\\[nt].)"
# A percent escape of something that no run has. One that is cut short may be any.
_OTHER_PERCENT_ESCAPE = rb"%(?!(?>25)*+(?i:2[0bf]|3d|0[9ad]|.?\Z))"
_NOT_IN_RUN = b"|".join((rb"[^\w+/=\\\r\n&#;% \t-]", BLANK_IN_LINE, _OTHER_PERCENT_ESCAPE))
# A run that is cut inside an escape seems to end a line earlier, which is at most this far.
LINE_BYTES = KIB
_GROUP_LETTERS = 4


class Window(NamedTuple):
    data: bytes
    core: range
    """The part of `data` that is no other window's core."""
    offset: int
    """Where `data` begins in the stream."""
    is_last: bool
    """The stream ends where `data` does."""


def windows(read: Read) -> Iterator[Window]:
    buffer = _Buffer(read)
    offset = 0
    core_start = 0
    while buffer.fill(core_start + 1) > core_start:
        core_end = _cut(buffer, core_start + CORE_BYTES)
        end = buffer.fill(core_end + CONTEXT_BYTES)
        data = buffer.data[:end]
        yield Window(data, range(core_start, core_end), offset, is_last=buffer.fill(end + 1) == end)
        next_start = _aligned(data, max(0, core_end - CONTEXT_BYTES))
        buffer.data = buffer.data[next_start:]
        offset += next_start
        core_start = core_end - next_start


class _Buffer:
    def __init__(self, read: Read) -> None:
        self._read = read
        self.data = b""

    def fill(self, size: int) -> int:
        """Read until there are `size` bytes or the stream ends, and return how many of them there are."""
        while len(self.data) < size and (more := self._read(size - len(self.data) + 2 * CONTEXT_BYTES)):
            self.data += more
        return min(size, len(self.data))


def _cut(buffer: _Buffer, earliest: int) -> int:
    """Return the first place from `earliest` on that is not inside a run of base64."""
    for reach in (KIB, LONGEST_RUN_BYTES):
        end = buffer.fill(earliest + reach)
        if found := re.compile(_NOT_IN_RUN).search(buffer.data, earliest, end):
            return found.start()
    return end


def _aligned(data: bytes, at: int) -> int:
    """Return a place at or just before `at` from which a run of base64 still decodes."""
    if data[at : at + 1].strip(_IN_RUN):
        return at
    if line_start := data.rfind(b"\n", max(0, at - LINE_BYTES), at) + 1:
        return line_start
    # These bytes may hold words and escapes too, as in `body=…`, so only their view shows where the base64 begins.
    earliest = len(data[:at].rstrip(_IN_RUN))
    view = views.without_any_escapes(data[earliest:at])
    start, end = max(embedded.base64_spans(view), default=(0, 0))
    if not end or end < len(view.text) - LINE_BYTES:
        return max(earliest, at - LINE_BYTES)
    last_group = end - _GROUP_LETTERS
    place = view.text.rfind(b"\n", max(start, end - LINE_BYTES), last_group) + 1 or last_group
    letters_before = len(embedded.letters_in(view.text[start:place]))
    place += -letters_before % _GROUP_LETTERS
    return earliest + view.source(place, place + 1)[0]
