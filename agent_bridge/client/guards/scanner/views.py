"""Text with its escapes undone, and the way back from a place in it to the bytes as they were sent.

Detectors read these views, so none of them has to know how JSON, a URL or HTML spells a character. A span maps back
to whole escapes, so masking it cannot leave half of one.
"""

import re
from array import array
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import accumulate

_MOST_LAYERS = 6
_ESCAPE = (
    rb"(\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[\"'\\/nrtbf=:])"
    rb"|\x1b\[[0-9;]{0,30}m"
    rb"|&(?:quot|amp|lt|gt|apos|#[0-9]{1,5}|#[xX][0-9a-fA-F]{1,4});)"
)
_PERCENT_ESCAPE = rb"(%[0-9a-fA-F]{2})"
_WORD_WITH_PERCENT = rb'(?<![^\s"])([^\s"%]*+%[^\s"]*+)'
_BETWEEN_ITEMS = rb"([\"'](?:,\s{0,40}+| a[0-9]{1,2}=)[\"'])"
_LETTERS = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"f": b"\f"}
_ENTITIES = {b"&quot;": b'"', b"&amp;": b"&", b"&lt;": b"<", b"&gt;": b">", b"&apos;": b"'"}


class View:
    """Bytes as they were sent. Each subclass is a reading of another view."""

    def __init__(self, text: bytes) -> None:
        self.text = text

    @cached_property
    def lower(self) -> bytes:
        return self.text.lower()

    def source(self, start: int, end: int) -> tuple[int, int]:
        """Return where a span that is not empty lies in the bytes as they were sent."""
        return start, end

    def width(self, at: int) -> int:
        """Return how many bytes spelled one byte of the view. A quote is wider, the deeper it is nested."""
        start, end = self.source(at, at + 1)
        return end - start


class _Replaced(View):
    """A view in which every second piece of its parent is replaced."""

    def __init__(self, parent: View, pieces: list[bytes], replace: Callable[[bytes], bytes]) -> None:
        self._parent = parent
        self._parent_starts = array("I", accumulate(map(len, pieces), initial=0))
        pieces[1::2] = map(replace, pieces[1::2])
        self._starts = array("I", accumulate(map(len, pieces), initial=0))
        super().__init__(b"".join(pieces))

    def source(self, start: int, end: int) -> tuple[int, int]:
        return self._parent.source(self._in_parent(start)[0], self._in_parent(end - 1)[1])

    def _in_parent(self, at: int) -> tuple[int, int]:
        # A line break that a view adds after the last word leads to the end of the text, which is in the last piece.
        piece = bisect_right(self._starts, at, hi=len(self._starts) - 1) - 1
        if piece % 2:
            return self._parent_starts[piece], self._parent_starts[piece + 1]
        start = self._parent_starts[piece] + at - self._starts[piece]
        return start, start + 1


def readings(data: bytes) -> list[View]:
    """Return the text without backslash escapes, colour codes and entities, and then its percent-encoded words."""
    plain = _undo(View(data), _ESCAPE)
    if not re.search(_PERCENT_ESCAPE, plain.text):
        return [plain]
    # Percent escapes get a view of their own, because `%26` in a value is not the `&` that ends it.
    words = _Replaced(plain, [b"", *re.split(_WORD_WITH_PERCENT, plain.text)], lambda between: b"\n")
    return [plain, _undo(_undo(words, _PERCENT_ESCAPE), _ESCAPE)]


def without_any_escapes(data: bytes) -> View:
    """Return the whole text as the last of its `readings` has its percent-encoded words."""
    return without_percent(_undo(View(data), _ESCAPE))


def without_percent(plain: View) -> View:
    """Return a text whose other escapes are undone without its percent escapes too."""
    decoded = _undo(plain, _PERCENT_ESCAPE)
    return plain if decoded is plain else _undo(decoded, _ESCAPE)


def as_command_line(text: bytes) -> View:
    """Return the text with a space between the items of each list, so that `["mysql", "-p…"]` reads as a command."""
    return _Replaced(View(text), re.split(_BETWEEN_ITEMS, text), lambda between: b" ")


def _undo(view: View, escape: bytes) -> View:
    for _ in range(_MOST_LAYERS):
        pieces = re.split(escape, view.text)
        if len(pieces) == 1:
            break
        view = _Replaced(view, pieces, _meaning)
    return view


@lru_cache(maxsize=4096)
def _meaning(escape: bytes) -> bytes:
    if escape.startswith(b"\x1b"):
        return b""
    if escape.startswith((b"%", b"\\x")):
        return bytes([int(escape[-2:], 16)])
    if escape.startswith(b"\\u"):
        units = bytes.fromhex(escape.replace(b"\\u", b"").decode())
        return units.decode("utf-16-be", "replace").encode()
    if escape.startswith(b"&#"):
        digits = escape[2:-1].lower()
        number = int(digits[1:], 16) if digits.startswith(b"x") else int(digits)
        return chr(number).encode(errors="replace")
    return _ENTITIES.get(escape) or _LETTERS.get(escape[1:], escape[1:])
