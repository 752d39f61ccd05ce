"""Token formats from the default rules of gitleaks (https://github.com/gitleaks/gitleaks, MIT licence).

`gitleaks.json` is made from those rules by `scripts/convert_gitleaks.py`, and carries their version and licence. They
are written for RE2, which matches in linear time. The list is read only for a text with something like a token in it,
and a rule is compiled only for a text with one of its keywords.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from .. import sieves
from ..findings import Span
from ..views import View
from . import values

if TYPE_CHECKING:
    import ahocorasick_rs  # It is loaded on first use, to keep start-up short.
    import re2

_TOKEN_LETTER = rb"[\w+/=.~-]"
_SHORTEST_TOKEN = 16
_BASE64_CONTEXT = 24


class _Rule(NamedTuple):
    kind: str
    regex: str
    keywords: list[str]
    entropy: float
    allowed: list[str]
    """Patterns of values that are known not to be secrets."""
    by_name: bool
    """The rule knows a token by the vendor's name before it, and not by a prefix of its own."""


class _List(NamedTuple):
    rule_of_keyword: list[int]
    keywords: "ahocorasick_rs.BytesAhoCorasick"
    rules: list[_Rule]


def find(view: View) -> Iterator[Span]:
    if not any(_may_be_token(word[0]) for word in sieves.runs(view.text, _TOKEN_LETTER, _SHORTEST_TOKEN)):
        return
    listed = _load()
    hits = listed.keywords.find_matches_as_indexes(view.lower, overlapping=True)
    for index in sorted({listed.rule_of_keyword[keyword] for keyword, _, _ in hits}):
        rule = listed.rules[index]
        for found in _compiled(rule.regex).finditer(view.text):
            start, end = found.span(1)
            if _is_secret(rule, view.text, found.start(), start, end):
                yield Span(start, end, rule.kind)


def _may_be_token(word: bytes) -> bool:
    return len(word) > 60 or values.oddness(word) >= 0.3 or re.search(rb"[0-9]{10}", word) is not None


def _is_secret(rule: _Rule, text: bytes, match_start: int, start: int, end: int) -> bool:
    value = text[start:end]
    if _entropy(value) <= rule.entropy or values.is_template(value) or not _may_be_token(value):
        return False
    if any(_compiled(pattern).search(value) for pattern in rule.allowed):
        return False
    if rule.by_name:
        is_an_id = re.search(rb"(?i)(?:id|hash|sha|commit|version|trace|release)\W*\Z", text[match_start:start])
        in_a_word = text[match_start - 1 : match_start].islower() and text[match_start : match_start + 1].islower()
        return not is_an_id and not in_a_word and values.is_generated(value, 12)
    # A short prefix turns up by chance in a long run of base64, or in the middle of a name.
    if re.fullmatch(rb"[0-9A-Za-z+/=]+", value):
        sides = (text[max(0, start - _BASE64_CONTEXT) : start], text[end : end + _BASE64_CONTEXT])
        in_base64 = any(re.fullmatch(rb"[0-9A-Za-z+/\r\n]{%d}" % _BASE64_CONTEXT, side) for side in sides)
        return not in_base64 and not text[start - 1 : start].isalnum()
    return not values.is_code(value) or values.is_generated(value, 16)


def _entropy(value: bytes) -> float:
    """Return the Shannon entropy in bits for each character, rounded so that no platform's last digit matters."""
    shares = [count / len(value) for count in Counter(value).values()]
    return round(-math.fsum(share * math.log2(share) for share in shares), 9)


@cache
def _load() -> _List:
    import ahocorasick_rs  # It is loaded on first use, to keep start-up short.

    rules = [_Rule(**rule) for rule in json.loads(Path(__file__).with_name("gitleaks.json").read_bytes())["rules"]]
    keywords = [keyword.encode() for rule in rules for keyword in rule.keywords]
    rule_of_keyword = [index for index, rule in enumerate(rules) for _ in rule.keywords]
    return _List(rule_of_keyword, ahocorasick_rs.BytesAhoCorasick(keywords), rules)


@cache
def _compiled(pattern: str) -> "re2._Regexp[bytes]":
    import re2  # It is loaded on first use, to keep start-up short.

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # type: ignore[attr-defined]  # the stubs lack it
    options.log_errors = False
    return re2.compile(pattern.encode(), options)
