"""Bodies that the other side cites by one id: bugs and test data."""

from collections.abc import Iterator
from typing import Any

from .message_type import Check, field


def needs_id(name: str, *, example: str) -> Check:
    def check(value: Any) -> Iterator[str]:
        if not field(value, "id"):
            yield f'This {name} has no "id" (such as {example}) for the other side to cite.'

    return check


def ids_in(value: Any) -> set[str]:
    """Return the ids of bugs or test data that a body has, or says that it has fixed."""
    bugs = field(value, "bugs")
    named = [field(value, "id"), *(bugs if isinstance(bugs, list) else [bugs])]
    return {one for one in named if isinstance(one, str)}
