"""JSON with comments, as Gemini CLI and OpenCode read it, and carrying a user's comments over when it is rewritten."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

_STRING = r'"(?:\\.|[^"\\])*"'
_COMMENT = r"//[^\r\n]*|/\*(?s:.*?)\*/"
_TOKEN = re.compile(rf'{_STRING}|{_COMMENT}|[][{{}},:]|[^][{{}},:"/\s]+')
_STRING_OR_COMMENT = re.compile(f"{_STRING}|({_COMMENT})")
_STRING_OR_LAST_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[]}}])")


class _Place(NamedTuple):
    """The start or the end of the value at a path of keys and indexes."""

    path: tuple[str | int, ...]
    is_end: bool = False


class _Token(NamedTuple):
    text: str
    line: int
    place: _Place | None
    """None for a comment."""


def without_comments(text: str) -> str:
    """Return plain JSON. Comments and trailing commas become spaces, so an error's line and column hold."""
    return _STRING_OR_LAST_COMMA.sub(_blank, _STRING_OR_COMMENT.sub(_blank, text))


def with_comments_of(former: str, rewritten: str) -> str:
    """Put each comment of a text beside the same value in its indented rewrite, or else where that value was."""
    line_of = {token.place: token.line for token in reversed(list(_tokens(rewritten)))}
    lines = rewritten.split("\n")
    above: defaultdict[int, str] = defaultdict(str)
    for comment, place, is_trailing in _comments(former):
        is_in_place = place in line_of
        while place not in line_of:
            place = _Place(place.path[:-1], is_end=True)
        number = line_of[place]
        # Whatever followed a `//` comment on its line would become part of it.
        if is_trailing and is_in_place and without_comments(lines[number]) == lines[number]:
            lines[number] += f" {comment}"
        else:
            indentation = lines[number].removesuffix(lines[number].lstrip())
            above[number] += f"{indentation}{comment}\n"
    return "\n".join(above[number] + line for number, line in enumerate(lines))


def _blank(found: re.Match[str]) -> str:
    return re.sub(r"\S", " ", found[0]) if found[1] else found[0]


def _comments(text: str) -> Iterator[tuple[str, _Place, bool]]:
    """Yield each comment, the place that it belongs to, and whether it follows that on its line."""
    last: _Token | None = None
    waiting: list[str] = []
    for token in _tokens(text.replace("\r\n", "\n")):
        if token.place:
            yield from ((comment, token.place, False) for comment in waiting)
            waiting = []
            last = token
        elif last and last.place and last.line == token.line:
            yield token.text, last.place, True
        else:
            waiting.append(token.text)
    yield from ((comment, _Place((), is_end=True), False) for comment in waiting)


def _tokens(text: str) -> Iterator[_Token]:
    """Yield the comments, keys, values and brackets of a text that can be parsed."""
    # An array's step is an index. An object's is its current key, or None until that has been read.
    steps: list[str | int | None] = []
    line = 0
    counted_to = 0
    for found in _TOKEN.finditer(text):
        token = found[0]
        line += text.count("\n", counted_to, found.start())
        counted_to = found.start()
        if token.startswith("/"):
            yield _Token(token, line, None)
        elif token == ",":
            steps[-1] = steps[-1] + 1 if isinstance(steps[-1], int) else None
        elif token != ":":
            is_end = token in ("]", "}")
            if is_end:
                steps.pop()
            elif steps and steps[-1] is None:
                steps[-1] = json.loads(token)
            yield _Token(token, line, _Place(tuple(step for step in steps if step is not None), is_end))
            if token in ("[", "{"):
                steps.append(0 if token == "[" else None)
