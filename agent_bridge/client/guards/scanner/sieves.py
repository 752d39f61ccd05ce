"""Quick ways to the few places in a long text where a slow pattern could match."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import ahocorasick_rs

# Below this, loading an automaton takes longer than it saves.
_LONG_TEXT_BYTES = 1024
# An automaton returns all its hits at once, and a text can have one at every byte.
_STEP_BYTES = 65_536


class Words:
    """Tells which of many words a text has, in one pass over it."""

    def __init__(self, words: Iterable[bytes]) -> None:
        self._words = list(dict.fromkeys(words))
        self._longest = max(map(len, self._words))

    def found_in(self, text: bytes) -> set[bytes]:
        if len(text) < _LONG_TEXT_BYTES:
            return {word for word in self._words if word in text}
        numbers: set[int] = set()
        for step in range(0, len(text), _STEP_BYTES):
            piece = text[step : step + _STEP_BYTES + self._longest]
            numbers.update(hit[0] for hit in self._automaton.find_matches_as_indexes(piece, overlapping=True))
        return {self._words[number] for number in numbers}

    @cached_property
    def _automaton(self) -> "ahocorasick_rs.BytesAhoCorasick":
        import ahocorasick_rs  # It is loaded on first use, to keep start-up short.

        return ahocorasick_rs.BytesAhoCorasick(self._words)


def matches_at_runs(pattern: bytes, text: bytes, letter: bytes, shortest: int) -> Iterator[re.Match[bytes]]:
    """Yield a pattern's matches that begin where a run of at least `shortest` letters does.

    `letter` is a character class. `re.finditer` would try the pattern at every byte, which takes ten times as long.
    """
    marks = text.translate(_marks(letter))
    run = b"\1" * shortest
    start = marks.find(run)
    while start >= 0:
        if found := re.compile(pattern).match(text, start):
            yield found
        end = marks.find(b"\0", found.end() - 1 if found else start)
        start = marks.find(run, end) if end >= 0 else -1


def runs(text: bytes, letter: bytes, shortest: int) -> Iterator[re.Match[bytes]]:
    """Yield each run of at least `shortest` letters of a character class."""
    return matches_at_runs(letter + b"++", text, letter, shortest)


@cache
def _marks(letter: bytes) -> bytes:
    """Return a table that translates the letters of a character class to 1, and any other byte to 0."""
    letters = b"".join(re.findall(letter, bytes(range(256))))
    return bytes(byte in letters for byte in range(256))
