"""Finding the other places where a secret stands, once one place has shown it to be a secret."""

import binascii
import re
from collections.abc import Iterable, Iterator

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
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


class Copies:
    """Searches for any number of values in one pass."""

    def __init__(self, secrets: Iterable[bytes]) -> None:
        import ahocorasick_rs  # It is loaded on first use, to keep start-up short.

        plain: set[bytes] = set()
        encoded: set[bytes] = set()
        for value in filter(_is_distinctive, secrets):
            for spelling in _spellings(value):
                plain.update(_pieces(spelling))
            encoded.update(_inside_base64(value))
        self._plain_count = len(plain)
        self._automaton = ahocorasick_rs.BytesAhoCorasick(
            [*sorted(plain), *sorted(encoded)],
            matchkind=ahocorasick_rs.MatchKind.LeftmostLongest,
            implementation=ahocorasick_rs.Implementation.NoncontiguousNFA,
        )

    def find(self, view: View) -> tuple[list[Span], list[Span]]:
        """Return the plain copies, and the runs of base64 that hold one."""
        text = view.text
        plain = []
        encoded: list[Span] = []
        for index, start, end in self._automaton.find_matches_as_indexes(text):
            if index < self._plain_count:
                in_a_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
                if end - start >= _SHORTEST_INSIDE_A_WORD or not in_a_word:
                    plain.append(Span(start, end, KIND))
            elif not encoded or end > encoded[-1].end:
                rest = re.compile(rb"[\w+/-]*+={0,2}").match(text, end)
                encoded.append(Span(start, rest.end() if rest else end, KIND))
        return plain, encoded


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
