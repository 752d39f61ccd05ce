"""The table of message types. To add one, give it a row, and a module if its body has a shape to check.

Any other type is sent too, and behaves as `MessageType`'s defaults say.
"""

from collections.abc import Iterator
from difflib import get_close_matches

from agent_bridge.protocol import body

from . import cited, environment, progress, scenarios
from .cited import is_plain_id as is_plain_id
from .message_type import MessageType

TYPES = (
    MessageType("hello", may_be_empty=True, is_request=False, starts_cycle=False, can_be_crossed=False),
    MessageType("question", answered_by=("answer", "declined")),
    MessageType("answer", is_request=False, starts_cycle=False),
    MessageType("declined", is_request=False, starts_cycle=False),
    MessageType("ack", may_be_empty=True, is_request=False, starts_cycle=False, can_be_crossed=False, wakes=False),
    MessageType("test_scenarios", check=scenarios.check, answered_by=("test_progress", "bug_report")),
    MessageType("data_request", check=cited.needs_id("data_request", example="D1"), answered_by=("data_ready",)),
    MessageType("data_ready", check=cited.needs_id("data_ready", example="D1")),
    MessageType("test_progress", check=progress.check),
    MessageType("bug_report", check=cited.needs_id("bug_report", example="B1"), answered_by=("fix_ready",)),
    MessageType("fix_ready", check=cited.lists_ids("bugs", "retest"), answered_by=("test_progress", "bug_report")),
    MessageType("environment", check=environment.check, is_request=False, starts_cycle=False),
    MessageType("proposal", check=cited.needs_id("proposal", example="P1"), answered_by=("accepted", "declined")),
    MessageType("accepted", may_be_empty=True, is_request=False, starts_cycle=False),
    MessageType("pull_request"),
    MessageType("final_report", is_request=False, starts_cycle=False, ends_cycle=True, answered_by=("final_report",)),
    MessageType("user_note"),
    MessageType("user_approval"),
    MessageType("run_failed", is_request=False, is_for_agents=False),
    MessageType(
        "task_files", is_request=False, starts_cycle=False, can_be_crossed=False, is_for_agents=False, wakes=False
    ),
    MessageType("wake_check", starts_cycle=False, can_be_crossed=False, is_for_agents=False),
)

_BY_NAME = {row.name: row for row in TYPES}
_LONG_BODY_CHARACTERS = 6000


def named(name: str) -> MessageType:
    return _BY_NAME.get(name) or MessageType(name)


def is_built_in(name: str) -> bool:
    return name in _BY_NAME


def for_agents() -> list[str]:
    """Return the names of the types that a coding agent is taught to send."""
    return [row.name for row in TYPES if row.is_for_agents]


def warnings(name: str, text: str, *, has_files: bool = False) -> Iterator[str]:
    """Yield what the sender should know about a body that the other side may not be able to use."""
    row = named(name)
    is_json = body.is_json(text)
    if not (text.strip() or has_files or row.may_be_empty):
        yield f"This {name} has no body. If a shell dropped it, send it again with --body-file."
    if len(text) > _LONG_BODY_CHARACTERS:
        yield f"The body has {len(text):,} characters. Above {_LONG_BODY_CHARACTERS:,}, attach the bulk with --file."
    if not is_json and _is_meant_as_json(text):
        yield f"The body looks like JSON and is not ({body.syntax_error(text)}), so it went as text."
    if name not in for_agents():
        for close in get_close_matches(name, for_agents(), n=1, cutoff=0.7):
            yield f"{name} is not a known type. Did you mean {close}?"
    if row.check:
        yield from row.check(body.value(text) if is_json else None)


def _is_meant_as_json(text: str) -> bool:
    # `[WARN] disk is low` starts with a bracket and is plainly text.
    stripped = text.strip()
    return stripped.startswith(("{", "[{", '["')) or (stripped.startswith("[") and stripped.endswith("]"))
