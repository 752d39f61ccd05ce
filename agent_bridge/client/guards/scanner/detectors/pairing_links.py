"""Where a link's code could stand, in each form that `protocol.links` reads. `pairing_codes` judges what is there."""

import re
import unicodedata
from collections.abc import Iterator
from urllib.parse import unquote

_LONGEST_ADDRESS = 600
# A line break, with the marks of a quoted reply.
_BREAK = rb"(?:[ \t]?[\r\n][\r\n \t>]{0,12}+)"
# Dashes, invisible marks and other spaces in UTF-8.
_WIDE_FILLER = rb"\xc2[\xa0\xad]|\xe2[\x80\x81][\x80-\xbf]|\xe2\x88\x92|\xef\xbb\xbf|\xef\xbc\x8d"
# A wrapper escapes those, and a line may break inside an escape.
_PERCENT = rb"%" + _BREAK + rb"?(?>2" + _BREAK + rb"?5" + _BREAK + rb"?)*+"
_ESCAPED_FILLER = _PERCENT + rb"(?:20|2d|0a|0d|5c|[89a-f][0-9a-f])"
_FILLER = rb"(?>" + rb"|".join([_BREAK, rb"[-_ \\]", _WIDE_FILLER, _ESCAPED_FILLER]) + rb")"
_CODE = rb"((?:[0-9a-z]" + _FILLER + rb"{0,9}+){19}[0-9a-z])(?![0-9a-z])"
_BEFORE_CODE = rb"(?>" + _BREAK + rb"|" + _WIDE_FILLER + rb"){0,3}+"
# One pattern for each way to spell `#`, since a pattern that starts with a literal is much faster. Proofpoint's is `*`.
_PATTERNS = [mark + _BEFORE_CODE + _CODE for mark in (rb"#", _PERCENT + rb"2" + _BREAK + rb"?3", rb"/\*")]
# The flag of a connect line, whose two dashes a chat program may have made into a long one.
_FLAG = rb"code(?<=[-\x90-\x95]code)(?:" + _BREAK + rb"|[ =])(?:[\"']|\xe2\x80[\x98-\x9d])?" + _CODE
_GROUPED = r"(?:[0-9a-z]{5}-?){3}[0-9a-z]{5}"


def candidates(lower: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Yield the start, end and characters of each fragment that follows an address, or of a line's code."""
    for pattern in _PATTERNS:
        for found in re.finditer(pattern, lower):
            if _follows_address(_before(found)):
                yield _candidate(found)
    if b"bridge connect" in lower:
        for found in re.finditer(_FLAG, lower):
            if b"bridge connect" in _before(found):
                yield _candidate(found)


def looks_issued(as_written: bytes, characters: bytes) -> bool:
    """Tell whether a fragment is some bridge's code, and not a page's anchor, a hash or a record's id."""
    if re.search(rb"[ilou]", characters) or characters.isdigit() or len(set(characters)) <= 4:
        return False
    plain = unquote(unquote(re.sub(_BREAK + rb"|\\", b"", as_written).decode(errors="ignore")))
    visible = "".join(_as_ascii(character) for character in plain)
    if not (visible.isupper() or visible.islower()) or not re.fullmatch(_GROUPED, visible.lower()):
        return False
    if "-" not in visible:
        return visible.isupper() and not re.fullmatch(rb"[0-9a-f]+", characters)
    # Anchors are words in lower case, and a code has six digits on average.
    return visible.isupper() or not characters.isalpha()


def _candidate(found: re.Match[bytes]) -> tuple[int, int, bytes]:
    return found.start(1), found.end(1), re.sub(_FILLER, b"", found[1])


def _before(found: re.Match[bytes]) -> bytes:
    return found.string[max(0, found.start() - _LONGEST_ADDRESS) : found.start()]


def _follows_address(before: bytes) -> bool:
    last_word = re.sub(_BREAK, b"", before).rpartition(b" ")[2]
    return re.search(rb"\w[.:]\w|/\W{0,4}\Z|//|%2f", last_word) is not None


def _as_ascii(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Pd" or character in "_\u2212":
        return "-"
    return "" if category in ("Cf", "Cc", "Zs") else character
