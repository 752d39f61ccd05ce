"""Bodies that the other side cites by an id: bugs, test data and proposals."""

import re
from collections.abc import Iterator
from typing import Any

from .message_type import Check, field

# Such as B1, or mobile/B1 to say whose.
_PLAIN_ID = re.compile(r"(?:[\w.-]+/)?[A-Za-z]*[-_]?\d+[a-z]?")


def needs_id(name: str, *, example: str) -> Check:
    def check(value: Any) -> Iterator[str]:
        if not all(field(item, "id") for item in bugs_in(value) or [value]):
            yield f'This {name} has no "id" (such as {example}) for the other side to cite.'

    return check


def lists_ids(*keys: str) -> Check:
    def check(value: Any) -> Iterator[str]:
        for key in keys:
            given = field(value, key)
            for text in given if isinstance(given, list) else [given]:
                if isinstance(text, str) and len(split(text)) > 1:
                    yield f'"{key}" has several ids in one string, which an older peer may take for one. Use a list.'
                    break

    return check


def is_plain_id(text: str) -> bool:
    return _PLAIN_ID.fullmatch(text) is not None


def split(text: str) -> list[str]:
    """Return the ids in a text. `S1, S2` is two and so is `S1 S2`, but `Log in` is one."""
    ids = []
    for piece in filter(None, map(str.strip, re.split("[,;]", text))):
        words = piece.split()
        ids += words if all(map(is_plain_id, words)) else [piece]
    return ids


def bugs_in(value: Any) -> list[Any]:
    """Return the items of a `bug_report` that has several bugs, and nothing for one that is a single bug."""
    listed = value if isinstance(value, list) else field(value, "bugs")
    has_objects = isinstance(listed, list) and any(isinstance(item, dict) for item in listed)
    return listed if has_objects and not field(value, "id") else []


def is_only_own_bugs(value: Any) -> bool:
    """Tell whether a `bug_report` is all about its sender's own code, and so asks nobody for a fix."""
    return field(value, "own") is True or all(field(item, "own") is True for item in bugs_in(value) or [value])


def ids_in(value: Any) -> set[str]:
    """Return the ids that a body has, or says that it has fixed, without their owners and their case."""
    bugs = bugs_in(value) or field(value, "bugs") or field(value, "bug")
    named = [value, *(bugs if isinstance(bugs, list) else [bugs])]
    texts = [field(one, "id") or one for one in named]
    return {one.rpartition("/")[2].casefold() for text in texts if isinstance(text, str) for one in split(text)}


def is_only_files(value: Any) -> bool:
    """Tell whether a `declined` refuses only some files of a message, whose request then still stands."""
    return bool(field(value, "files"))
