"""Cutting a stream into overlapping windows, so that every secret lies whole, with its context, in one of them."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from agent_bridge.protocol.limits import KIB, MIB

Read = Callable[[int], bytes]
"""Returns up to this many bytes, and none only at the end."""

CORE_BYTES = MIB
CONTEXT_BYTES = 32 * KIB
# A window grows by up to this much to hold a run of base64 whole, since it may be an archive.
LONGEST_RUN_BYTES = 3 * MIB
_IN_RUN = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_+/=\\-\r\n"
_NOT_IN_RUN = rb"[^\w+/=\\\r\n-]"


class Window(NamedTuple):
    data: bytes
    core: range
    """The part of `data` that is no other window's core."""
    offset: int
    """Where `data` begins in the stream."""
    cut_run: bytes
    """The start of a run of base64 that is too long for the window, if it ends in one."""


def windows(read: Read) -> Iterator[Window]:
    buffer = _Buffer(read)
    offset = 0
    core_start = 0
    while buffer.fill(core_start + 1) > core_start:
        core_end = _cut(buffer, core_start + CORE_BYTES)
        is_run_cut = core_end >= core_start + CORE_BYTES + LONGEST_RUN_BYTES
        end = buffer.fill(core_end + CONTEXT_BYTES)
        data = buffer.data[:end]
        run_start = _start_of_run(data, core_end) if is_run_cut else core_end
        yield Window(data, range(core_start, core_end), offset, data[run_start : run_start + 64] if is_run_cut else b"")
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


def _start_of_run(data: bytes, inside: int) -> int:
    return len(data[:inside].rstrip(_IN_RUN))


def _aligned(data: bytes, at: int) -> int:
    """Return a place at or just before `at` from which a run of base64 still decodes."""
    if not data[at : at + 1].strip(_IN_RUN):
        line_start = data.rfind(b"\n", max(0, at - KIB), at) + 1
        return line_start or at - (at - _start_of_run(data, at)) % 4
    return at
