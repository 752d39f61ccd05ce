"""The formats that the start of a file does not give away."""

import re

from agent_bridge.protocol.limits import KIB

from ..detectors import key_stores, state_folders
from .containers import Stream

_HEAD_BYTES = 64
# A zip ends in its directory and a comment of up to 64 KiB.
_TAIL_BYTES = 128 * KIB
# On disk 0, with the same number of members twice. A program that reads zips has the first four bytes alone.
_ZIP_END_RECORD = rb"(?s)PK\x05\x06\0{4}(?!\0\0)(..)\1"


class Watched:
    """A stream that notes what it turns out to be while it is read."""

    def __init__(self, source: Stream, head: bytes) -> None:
        self.is_database = False
        self.is_key_store = False
        self._source = source
        self._head = head[:_HEAD_BYTES]
        self._tail = b""

    @property
    def ends_in_zip(self) -> bool:
        return re.search(_ZIP_END_RECORD, self._tail) is not None

    def read(self, size: int) -> bytes:
        data = self._source.read(size)
        # Each of these is known by its first bytes together with a mark that may stand anywhere.
        sample = b"".join((self._head, self._tail, data))
        self.is_database |= state_folders.is_database(sample)
        self.is_key_store |= key_stores.is_key_store(sample)
        self._tail = sample[max(len(self._head), len(sample) - _TAIL_BYTES) :]
        return data
