"""Finding the other places where a secret stands, once one place has shown it to be a secret."""

import binascii
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from os.path import commonprefix

from . import views
from .detectors import values
from .findings import Span
from .views import View

KIND = "a copy of a secret"

_SHORTEST = 5
# A shorter value is a copy only as a whole word.
_SHORTEST_INSIDE_A_WORD = 8
# A longer value is looked for in pieces, which bounds how far the search can read ahead in vain.
_LONGEST = 256
_SHORTEST_IN_BASE64 = 11
_ENCODED_BYTES = 30
# An automaton takes many bytes for each byte of its patterns, so of many patterns it gets only the starts.
_AUTOMATON_BYTES = 200_000
_SHORTEST_START = 8
# Building one takes far more memory than keeping it, so many starts are shared among several.
_STARTS_AT_ONCE = 8192
# An automaton returns all its hits at once, and a text can have one at every byte.
_STEP_BYTES = 65_536
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


class Copies:
    """Searches for any number of values in one pass."""

    def __init__(self, secrets: Iterable[bytes]) -> None:
        import ahocorasick_rs  # It is loaded on first use, to keep start-up short.

        self._plain: set[bytes] = set()
        # Most patterns are encoded ones, and a list of them takes a fraction of a set's memory.
        self._patterns: list[bytes] = []
        for value in filter(_is_distinctive, secrets):
            for spelling in _spellings(value):
                self._plain.update(_pieces(spelling))
            self._patterns.extend(set(_inside_base64(value)))
        self._patterns.extend(self._plain)
        self._patterns.sort()
        start_bytes = max(_SHORTEST_START, _AUTOMATON_BYTES // max(1, len(self._patterns)))
        starts = (start for start, _ in groupby(pattern[:start_bytes] for pattern in self._patterns))
        self._automata = []
        while batch := list(islice(starts, _STARTS_AT_ONCE)):
            automaton = ahocorasick_rs.BytesAhoCorasick(
                batch, implementation=ahocorasick_rs.Implementation.ContiguousNFA
            )
            self._automata.append(automaton)

    def find(self, view: View) -> tuple[list[Span], list[Span]]:
        """Return the plain copies, and the runs of base64 that hold one."""
        text = view.text
        plain = []
        encoded: list[Span] = []
        for start, end in self._matches(text):
            if text[start:end] in self._plain:
                in_a_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
                if end - start >= _SHORTEST_INSIDE_A_WORD or not in_a_word:
                    plain.append(Span(start, end, KIND))
            elif not encoded or end > encoded[-1].end:
                rest = re.compile(rb"[\w+/-]*+={0,2}").match(text, end)
                encoded.append(Span(start, rest.end() if rest else end, KIND))
        return plain, encoded

    def _matches(self, text: bytes) -> Iterator[tuple[int, int]]:
        """Yield where the patterns stand, in order and apart. Of several at one place, the longest counts."""
        end = 0
        for step in range(0, len(text), _STEP_BYTES):
            piece = text[step : step + _STEP_BYTES + _LONGEST]
            hits = (hit for one in self._automata for hit in one.find_matches_as_indexes(piece, overlapping=True))
            for start in sorted({step + at for _, at, _ in hits if at < _STEP_BYTES}):
                if start >= end and (pattern := self._longest_prefix(text[start : start + _LONGEST])):
                    end = start + len(pattern)
                    yield start, end

    def _longest_prefix(self, text: bytes) -> bytes | None:
        """Return the longest pattern with which the text begins."""
        while place := bisect_right(self._patterns, text):
            nearest = self._patterns[place - 1]
            if text.startswith(nearest):
                return nearest
            # Any pattern that begins the text sorts before `nearest`, and so begins that too.
            text = commonprefix([text, nearest]) or b""  # noqa: RUF071  # these are no paths
        return None


def _is_distinctive(value: bytes) -> bool:
    """Tell whether the value is unlikely to stand in unrelated text, as a short word or number would."""
    if len(value) < _SHORTEST_INSIDE_A_WORD:
        return len(value) >= _SHORTEST and not value.isalpha() and not value.isdigit()
    return len(set(value)) > 2


def _spellings(value: bytes) -> set[bytes]:
    spellings = {value, value.replace(b" ", b"+")}
    if len(value) > 16:
        spellings.add(value.rstrip(b"="))
    spellings.add(binascii.b2a_base64(value, newline=False) if len(value) < _SHORTEST_IN_BASE64 else value)
    spellings.update(_decoded_passwords(value))
    if re.fullmatch(rb'[^\s"]*', value) and re.search(rb"[%\\&]", value):
        spellings.add(views.readings(value)[-1].text.strip(b"\n"))
    return set(filter(_is_distinctive, spellings))


def _decoded_passwords(value: bytes) -> list[bytes]:
    """Return what a value in base64 stands for, as in a Kubernetes Secret or a Docker login."""
    if len(value) % 4 or not re.fullmatch(rb"[A-Za-z0-9+/]{6,400}={0,2}", value):
        return []
    decoded = binascii.a2b_base64(value).removesuffix(b"\n")
    if not re.fullmatch(rb"[!-~]+", decoded):
        return []
    candidates = (decoded, decoded.partition(b":")[2])
    return [one for one in candidates if values.is_generated(one, 8) or values.is_chosen(one)]


def _pieces(value: bytes) -> Iterator[bytes]:
    count = -(-len(value) // _LONGEST)
    for index in range(count):
        yield value[len(value) * index // count : len(value) * (index + 1) // count]


def _inside_base64(value: bytes) -> Iterator[bytes]:
    """Yield how the value begins in base64, at each of the three places that it can have in a group of bytes."""
    for skipped in range(3) if len(value) >= _SHORTEST_IN_BASE64 else ():
        start = value[skipped : skipped + _ENCODED_BYTES]
        encoded = binascii.b2a_base64(start[: len(start) // 3 * 3], newline=False)
        yield encoded
        yield encoded.translate(_URL_SAFE)
