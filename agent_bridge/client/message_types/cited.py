"""Bodies that the other side cites by one id: bugs and test data."""

from collections.abc import Iterator
from typing import Any

from .message_type import Check, field


def needs_id(name: str, *, example: str) -> Check:
    def check(value: Any) -> Iterator[str]:
        if not field(value, "id"):
            yield f'This {name} has no "id" (such as {example}) for the other side to cite.'

    return check
