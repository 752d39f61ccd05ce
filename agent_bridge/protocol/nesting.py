"""How deeply JSON text nests, found in linear time and without parsing it.

The depth at which `json` gives up depends on the Python version, the recursion limit and the caller's own stack.
So a stranger's text is measured here first, and the parser only ever sees a bounded depth.
"""

import re
from collections.abc import Iterator
from itertools import accumulate

# The closing quote is optional so that an open string is passed once, not once for each quote in it.
# The group is atomic because Python before 3.11.5 ends a possessive repeat of a plain group in the wrong place.
STRING = r'"[^"\\]*+(?>\\.[^"\\]*+)*+"?'
_NOT_BRACKETS = re.compile(rf'{STRING}|[^"\[\]{{}}]+', re.DOTALL)
_STRING_OR_BRACKET = re.compile(rf"{STRING}|([\[\]{{}}])", re.DOTALL)
_STEP = {"[": 1, "{": 1, "]": -1, "}": -1}


def exceeds(text: str, limit: int) -> bool:
    """Return whether brackets outside strings nest more than `limit` deep."""
    if text.count("[") + text.count("{") <= limit:
        return False
    brackets = _NOT_BRACKETS.sub("", text)
    return max(accumulate(map(_STEP.__getitem__, brackets)), default=0) > limit


def prefix(text: str, limit: int) -> str:
    """Return the text up to and including the first bracket that opens more than `limit` deep."""
    for at, level in _brackets(text):
        if level > limit:
            return text[: at + 1]
    return text


def layers(text: str, limit: int) -> list[str]:
    """Split JSON into documents that each nest at most `limit` deep, with the outermost last.

    A value that is moved to a layer of its own leaves `null` behind. The text is JSON exactly when every layer is.
    """
    finished: list[str] = []
    unfinished: list[list[str]] = [[]]
    start = 0
    for at, level in _brackets(text):
        if level <= limit or (level - 1) % limit:
            continue
        if text[at] in "[{":
            unfinished[-1].append(text[start:at])
            unfinished.append([])
            start = at
        else:
            finished.append("".join(unfinished.pop()) + text[start : at + 1])
            unfinished[-1].append("null")
            start = at + 1
    unfinished[-1].append(text[start:])
    return finished + ["".join(pieces) for pieces in reversed(unfinished)]


def prune(text: str, limit: int) -> str:
    """Return JSON with `null` in place of each object or array that lies more than `limit` deep."""
    return layers(text, limit)[-1] if exceeds(text, limit) else text


def _brackets(text: str) -> Iterator[tuple[int, int]]:
    """Yield the place of each bracket outside strings, and the level of the value that it opens or closes."""
    depth = 0
    for found in _STRING_OR_BRACKET.finditer(text):
        if found[1]:
            before = depth
            depth += _STEP[found[1]]
            yield found.start(), max(before, depth)
