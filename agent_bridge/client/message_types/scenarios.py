"""The body of `test_scenarios`."""

from collections.abc import Iterator
from typing import Any

from .message_type import all_have, field


def check(value: Any) -> Iterator[str]:
    if not all_have(field(value, "scenarios"), "id"):
        yield 'Each of a test_scenarios\' "scenarios" needs an "id" (such as S1) for the other side to cite.'
