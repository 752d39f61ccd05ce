"""gzip, bzip2 and xz files, each of which holds one member."""

import bz2
import lzma
import re
import zlib
from collections.abc import Callable
from typing import NamedTuple, Protocol

from agent_bridge.protocol.limits import MIB

from .unpacked import DAMAGED, Budget, Member, Unpacked, Unsearchable, worth_searching

_CHUNK_BYTES = 16_384
_GZIP_WINDOW = 31
_GZIP_EXTRA = 4
_GZIP_TEXT_FLAGS = (8, 16)


class Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int, /) -> bytes: ...


class _Format(NamedTuple):
    magic: bytes
    decompressor: Callable[[], Decompressor]
    compress: Callable[[bytes], bytes]


_GZIP = _Format(
    b"\x1f\x8b", lambda: zlib.decompressobj(_GZIP_WINDOW), lambda data: zlib.compress(data, 9, _GZIP_WINDOW)
)
_BZIP2 = _Format(b"BZh", bz2.BZ2Decompressor, bz2.compress)
_XZ = _Format(b"\xfd7zXZ", lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=512 * MIB), lzma.compress)


def unpack(name: str, data: bytes, budget: Budget) -> Unpacked:
    """Join the file's streams. Its member has the file's own name without the ending."""
    form = next(form for form in (_GZIP, _BZIP2, _XZ) if data.startswith(form.magic))
    contents = []
    leftovers = []
    at = 0
    while data.startswith(form.magic, at):
        budget.count_member()
        start = at
        content, at = decompress(form.decompressor(), data, start, budget)
        if at < 0:
            raise Unsearchable(DAMAGED)
        contents.append(content)
        if form is _GZIP:
            leftovers.append(_gzip_header_fields(data[start:at]))
    leftovers.append(data[at:].lstrip(b"\0"))
    inner_name = re.sub(r"\.(?:gz|bz2|xz)\Z", "", name.rpartition("/")[2])
    member = Member(inner_name, b"".join(contents))
    return Unpacked([member], worth_searching(leftovers), lambda members: form.compress(members[0].data))


def decompress(decompressor: Decompressor, data: bytes, at: int, budget: Budget) -> tuple[bytes, int]:
    """Return the content of the stream that starts at `at`, and where it ends, or -1 if the data ends first."""
    pieces = []
    while at < len(data) and not decompressor.eof:
        chunk = data[at : at + _CHUNK_BYTES]
        at += len(chunk)
        try:
            pieces.append(decompressor.decompress(chunk, budget.bytes_left + 1))
        except (OSError, zlib.error, lzma.LZMAError) as error:
            raise Unsearchable(DAMAGED) from error
        budget.spend(len(pieces[-1]))
    return b"".join(pieces), at - len(decompressor.unused_data) if decompressor.eof else -1


def _gzip_header_fields(stream: bytes) -> bytes:
    """Return the extra field, the original name and the comment of a stream that is known to be sound."""
    flags = stream[3]
    end = 10
    if flags & _GZIP_EXTRA:
        end += 2 + int.from_bytes(stream[10:12], "little")
    for flag in _GZIP_TEXT_FLAGS:
        if flags & flag:
            end = stream.index(b"\0", end) + 1
    return stream[10:end]
