"""Length-prefixed parts, base32, and JSON objects read one checked field at a time."""

import binascii
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from . import limits, nesting
from .errors import Invalid, malformed

CROCKFORD = "0123456789abcdefghjkmnpqrstvwxyz"
HASH = re.compile(r"[0-9a-f]{64}")
HEX_128 = re.compile(r"[0-9a-f]{32}")
PEER_ID = re.compile(rf"peer_[{CROCKFORD}]{{26}}")
MESSAGE_ID = re.compile(rf"msg_[{CROCKFORD}]{{20}}")

# Every integer on the wire fits a double, so that a JavaScript client reads it exactly.
_LARGEST_INTEGER = 2**53 - 1
_MOST_PARTS = 4096
# Python's default limit, held to whatever this process is set to, so that all peers refuse the same numbers.
_MOST_DIGITS = 4300
# No roster entry, message's fields or task event is larger, and reading in layers is slow.
_MOST_LAYERED_BYTES = 256 * limits.KIB
_ENCODER = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False)


def pack(parts: Iterable[bytes]) -> bytes:
    """Join parts, each after its length in four bytes."""
    pieces: list[bytes] = []
    for part in parts:
        pieces += (len(part).to_bytes(4, "big"), part)
    return b"".join(pieces)


def unpack(data: bytes) -> list[bytes]:
    """Split what `pack` joined. There must be at least one part."""
    parts: list[bytes] = []
    size = len(data)
    at = 0
    while at < size:
        start = at + 4
        at = start + int.from_bytes(data[at:start], "big")
        if at > size or len(parts) == _MOST_PARTS:
            raise malformed("a part runs past the end, or there are too many")
        parts.append(data[start:at])
    if not parts:
        raise malformed("it is empty")
    return parts


def base32(data: bytes, characters: int) -> str:
    """Encode the leading bits of `data`, five to a character, with zeros past its end."""
    bits = int.from_bytes(data + b"\0", "big")
    top = 8 * len(data) + 8
    return "".join([CROCKFORD[bits >> shift & 31] for shift in range(top - 5, top - 5 * characters - 1, -5)])


def base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def from_base64(text: str, size: int) -> bytes:
    """Decode strict base64 that holds exactly `size` bytes."""
    try:
        data = binascii.a2b_base64(text, strict_mode=True)
    except ValueError:
        raise malformed("bad base64") from None
    if len(data) != size:
        raise malformed(f"{len(data)} bytes where {size} belong")
    # Even in strict mode, Python 3.11 takes padding after a whole group and 3.13 does not.
    if len(text) != len(base64(data)):
        raise malformed("bad base64")
    return data


def dump(fields: Mapping[str, object]) -> bytes:
    """Return compact JSON, without the fields that are None."""
    present = {key: value for key, value in fields.items() if value is not None}
    return _ENCODER.encode(present).encode()


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Parsers disagree on which repeat wins, so one signature could mean two things.
    fields = dict(pairs)
    if len(fields) != len(pairs):
        raise ValueError("repeated key")
    return fields


def _integer(digits: str) -> int:
    """Convert a JSON integer. One too long for any field becomes a short one that is out of range too."""
    if len(digits) <= 20:
        return int(digits)
    if len(digits.removeprefix("-")) > _MOST_DIGITS:
        raise ValueError("too many digits")
    return _LARGEST_INTEGER + 1


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_int=_integer)


class Fields:
    """A JSON object from a stranger. A null counts as absent. Errors never quote the stranger's text."""

    __slots__ = ("_value", "is_too_deep")

    def __init__(self, value: object, *, is_too_deep: bool = False) -> None:
        if not isinstance(value, dict):
            raise malformed("not a JSON object")
        self._value: dict[str, object] = value
        self.is_too_deep = is_too_deep

    @classmethod
    def parse(cls, data: bytes) -> "Fields":
        """Read a JSON object. The result depends on the bytes alone, never on the Python that runs this.

        What lies more than `limits.JSON_DEPTH` deep must still be JSON, but is read as absent, and `is_too_deep` is
        then set. Refusing it would lock a peer out of a roster or a journal that already holds such a value.
        """
        try:
            text = data.decode()
            if not nesting.exceeds(text, limits.JSON_DEPTH):
                return cls(_DECODER.decode(text))
            if len(data) > _MOST_LAYERED_BYTES:
                raise malformed(f"JSON nested deeper than the limit of {limits.JSON_DEPTH}")
            values = [_DECODER.decode(layer) for layer in nesting.layers(text, limits.JSON_DEPTH)]
            return cls(values[-1], is_too_deep=True)
        except ValueError:
            raise malformed("not JSON") from None

    def __contains__(self, key: str) -> bool:
        return self._value.get(key) is not None

    def text(self, key: str, pattern: re.Pattern[str] | None = None) -> str:
        return _text(key, self._value.get(key), pattern)

    def optional_text(self, key: str, pattern: re.Pattern[str] | None = None) -> str | None:
        value = self._value.get(key)
        return None if value is None else _text(key, value, pattern)

    def texts(self, key: str, pattern: re.Pattern[str] | None = None) -> tuple[str, ...]:
        return tuple([_text(key, item, pattern) for item in self._list(key)])

    def integer(self, key: str, most: int = _LARGEST_INTEGER) -> int:
        value = self._value.get(key)
        if type(value) is not int:
            raise _wrong_type(key)
        if not 0 <= value <= most:
            raise malformed(f"`{key}` is out of range")
        return value

    def optional_integer(self, key: str, most: int = _LARGEST_INTEGER) -> int | None:
        return None if self._value.get(key) is None else self.integer(key, most)

    def flag(self, key: str) -> bool:
        value = self._value.get(key)
        if value is not None and type(value) is not bool:
            raise _wrong_type(key)
        return value is True

    def binary(self, key: str, size: int) -> bytes:
        return from_base64(self.text(key), size)

    def nested(self, key: str) -> "Fields":
        return Fields(self._value.get(key))

    def objects(self, key: str) -> list["Fields"]:
        return [Fields(item) for item in self._list(key)]

    def _list(self, key: str) -> list[object]:
        value = self._value.get(key)
        if value is None:
            return []
        if type(value) is not list:
            raise _wrong_type(key)
        return value


def _wrong_type(key: str) -> Invalid:
    return malformed(f"`{key}` is missing or of the wrong type")


def _text(key: str, value: object, pattern: re.Pattern[str] | None) -> str:
    if type(value) is not str:
        raise _wrong_type(key)
    if not (value.isascii() or is_unicode(value)) or (pattern and not pattern.fullmatch(value)):
        raise malformed(f"`{key}` has a value that it may not have")
    return value


def is_unicode(text: str) -> bool:
    """Return False for text with a lone surrogate, which JSON and argv can hold and UTF-8 cannot."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
