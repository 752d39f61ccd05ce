"""The body of `test_progress`."""

from collections.abc import Iterator
from typing import Any

from . import cited
from .message_type import all_have, field

STATUSES = ("pass", "fail", "blocked", "skipped")


def check(value: Any) -> Iterator[str]:
    results = field(value, "results")
    is_only_about_bugs = not results and (field(value, "verified") or field(value, "reopened"))
    yield from cited.lists_ids("verified", "reopened")(value)
    if not (is_only_about_bugs or all_have(results, "scenario")):
        yield 'Each of a test_progress\'s "results" needs a "scenario" id (such as S1).'
    if isinstance(results, list) and any(field(result, "status") not in STATUSES for result in results):
        yield f"A result has an unknown status. Use one of: {', '.join(STATUSES)}."
