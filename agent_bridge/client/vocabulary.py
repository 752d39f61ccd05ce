"""The message types that agents share, and warnings for bodies that the other side could not cite."""

from collections.abc import Iterator
from typing import Any

from agent_bridge.protocol import body

KNOWN_TYPES = (
    *("hello", "question", "answer", "declined", "ack", "test_scenarios", "data_request", "data_ready"),
    *("test_progress", "bug_report", "fix_ready", "pull_request", "final_report", "user_note", "user_approval"),
)
# A persistent agent takes every other type as a request. Answering these would set two agents talking for ever.
NO_REQUESTS = ("answer", "declined", "ack", "hello", "final_report", "run_failed")
_MAY_BE_EMPTY = ("ack", "hello")
STATUSES = ("pass", "fail", "blocked", "skipped")
_EXAMPLE_IDS = {"data_request": "D1", "data_ready": "D1", "bug_report": "B1"}
_LONG_BODY_CHARACTERS = 6000


def warnings(kind: str, text: str, *, has_files: bool = False) -> Iterator[str]:
    is_json = body.is_json(text)
    if not (text.strip() or has_files or kind in _MAY_BE_EMPTY):
        yield f"This {kind} has no body. If a shell dropped it, send it again with --body-file."
    if len(text) > _LONG_BODY_CHARACTERS:
        yield f"The body has {len(text):,} characters. Above {_LONG_BODY_CHARACTERS:,}, attach the bulk with --file."
    if not is_json and _meant_as_json(text):
        yield f"The body looks like JSON and is not ({body.syntax_error(text)}), so it went as text."
    if kind not in KNOWN_TYPES:
        from difflib import get_close_matches

        for close in get_close_matches(kind, KNOWN_TYPES, n=1, cutoff=0.7):
            yield f"{kind} is not a known type. Did you mean {close}?"
    value = body.value(text) if is_json else None
    if kind in _EXAMPLE_IDS and not _field(value, "id"):
        yield f'This {kind} has no "id" (such as {_EXAMPLE_IDS[kind]}) for the other side to cite.'
    elif kind == "test_scenarios" and not _all_have(_field(value, "scenarios"), "id"):
        yield 'Each of a test_scenarios\' "scenarios" needs an "id" (such as S1) for the other side to cite.'
    elif kind == "test_progress":
        results = _field(value, "results")
        if not _all_have(results, "scenario"):
            yield 'Each of a test_progress\'s "results" needs a "scenario" id (such as S1).'
        if isinstance(results, list) and any(_field(result, "status") not in STATUSES for result in results):
            yield f"A result has an unknown status. Use one of: {', '.join(STATUSES)}."


def _meant_as_json(text: str) -> bool:
    """`[WARN] disk is low` starts with a bracket and is plainly text."""
    stripped = text.strip()
    return stripped.startswith(("{", "[{", '["')) or (stripped.startswith("[") and stripped.endswith("]"))


def _field(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None


def _all_have(items: Any, key: str) -> bool:
    return isinstance(items, list) and bool(items) and all(_field(item, key) for item in items)
