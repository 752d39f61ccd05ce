"""The body of `environment`, the notice that an environment is being deployed or reset, or is ready again."""

from collections.abc import Iterator
from typing import Any

from .message_type import field

STATES = ("deploying", "resetting", "ready")


def check(value: Any) -> Iterator[str]:
    if field(value, "state") not in STATES:
        yield f'An environment notice needs a "state". Use one of: {", ".join(STATES)}.'
