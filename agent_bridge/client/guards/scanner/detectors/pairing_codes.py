"""Pairing codes. A voucher has the same form, so a code is one that the roster knows, or one in a link or a connect
line.

The roster has only each code's locator, so every candidate must be hashed. That is done for the usual form always, and
for every form that `Code.parse` takes while some code could still admit a peer.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache

from agent_bridge.protocol import codes

from ..findings import OwnSecrets, Span
from ..views import View
from . import pairing_links

_KIND = "a pairing code"
_LIKELY_KIND = "what looks like a link's pairing code"
_CHARACTERS = 20
_USUAL_FORM = rb"(?<![0-9a-z])(?=((?:[0-9a-z]{5}(?:[ _-]|\xe2\x80[\x90-\x95])?){3}[0-9a-z]{5})(?![0-9a-z]))"
_CONNECT_LINE = rb"bridge connect [^\n]{0,200}?--code[ =][\"']?((?:[0-9a-z][ _-]?){19}[0-9a-z])(?![0-9a-z])"
_WIDE_CHARACTER = rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}"
# Text in which a code could stand: its letters, ASCII filler, and whatever is not ASCII.
_STRETCH = rb"(?>[0-9a-tv-z\0- \x7f_-]++|" + _WIDE_CHARACTER + rb")++"
_WORD = rb"[0-9a-z]++|" + _WIDE_CHARACTER
_FILLER_CATEGORIES = ("Pd", "Zs", "Cc", "Cf")
# These became format characters in Unicode 15, which Python 3.11 does not know.
_NEWER_FILLER = range(0x13439, 0x13440)
# For this many candidates of a send, a code is found even if other letters touch it. Then it must begin and end a word.
_UNALIGNED_CANDIDATES = 50_000


class PairingCodes:
    """Searches the texts of one send."""

    def __init__(self, own: OwnSecrets) -> None:
        self._own = own
        self._unaligned_left = _UNALIGNED_CANDIDATES

    def find(self, view: View) -> Iterator[Span]:
        lower = view.lower
        found = {}
        likely = {}
        if b"bridge connect " in lower:
            for line in re.finditer(_CONNECT_LINE, lower):
                if _is_usual(view.text[line.start(1) : line.end(1)]):
                    found[line.start(1)] = line.end(1)
        for start, end, typed in pairing_links.candidates(lower):
            if _locator(typed) in self._own.locators:
                found[start] = end
            elif pairing_links.looks_issued(view.text[start:end], typed):
                likely[start] = end
        if self._own.locators:
            for usual in re.finditer(_USUAL_FORM, lower):
                typed = view.text[usual.start(1) : usual.end(1)]
                if _is_usual(typed) and _locator(typed) in self._own.locators:
                    found[usual.start(1)] = usual.end(1)
        if self._own.open_locators:
            for stretch in re.finditer(_STRETCH, lower):
                if stretch.end() - stretch.start() >= 12:
                    found.update(self._in_any_form(lower, stretch))
        for start, end in found.items():
            yield Span(start, end, _KIND, never=True)
        # Another bridge's link cannot be told from a voucher's, so the user may let it go.
        for start, end in likely.items():
            if start not in found:
                yield Span(start, end, _LIKELY_KIND)

    def _in_any_form(self, lower: bytes, stretch: re.Match[bytes]) -> Iterator[tuple[int, int]]:
        words = []
        offsets = [0]
        pieces = []
        for word in re.compile(_WORD).finditer(lower, *stretch.span()):
            piece = word[0] if word[0].isascii() else _folded(word[0])
            if piece:
                words.append(word)
                pieces.append(piece)
                offsets.append(offsets[-1] + len(piece))
        letters = b"".join(pieces)
        for at in self._candidates(offsets):
            candidate = letters[at : at + _CHARACTERS]
            if candidate.isalnum() and _locator(candidate) in self._own.open_locators:
                yield _place(words, offsets, at)[0], _place(words, offsets, at + _CHARACTERS - 1)[1]

    def _candidates(self, offsets: list[int]) -> range | list[int]:
        everywhere = range(offsets[-1] - _CHARACTERS + 1)
        if len(everywhere) <= self._unaligned_left:
            self._unaligned_left -= len(everywhere)
            return everywhere
        boundaries = set(offsets)
        return [at for at in offsets if at + _CHARACTERS in boundaries]


def _is_usual(typed: bytes) -> bool:
    """Rule out numbers, four words of prose, and `XXXXX-XXXXX-XXXXX-XXXXX`."""
    letters = typed.replace(b" ", b"")
    return not letters.isdigit() and (letters.isupper() or not letters.isalpha()) and len(set(letters)) > 4


@lru_cache(maxsize=65_536)
def _locator(typed: bytes) -> str:
    return codes.locator_of(typed.decode("ascii", "ignore"))


@lru_cache(maxsize=4096)
def _folded(character: bytes) -> bytes:
    """Return what `Code.parse` reads a character as: nothing for filler, and `?` for what no code has."""
    folded = unicodedata.normalize("NFKC", character.decode(errors="replace")).lower()
    kept = "".join(one for one in folded if not _is_filler(one)).encode()
    return kept if kept.isalnum() or not kept else b"?"


def _is_filler(character: str) -> bool:
    is_listed = character in "_\u2212" or ord(character) in _NEWER_FILLER
    return is_listed or unicodedata.category(character) in _FILLER_CATEGORIES


def _place(words: list[re.Match[bytes]], offsets: list[int], at: int) -> tuple[int, int]:
    """Return the span of the character that gave one letter."""
    index = bisect_right(offsets, at) - 1
    word = words[index]
    if not word[0].isascii():
        return word.span()
    start = word.start() + at - offsets[index]
    return start, start + 1
