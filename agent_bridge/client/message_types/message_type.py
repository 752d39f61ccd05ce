"""A row in the table of message types, and what a row's check may use to read a body."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

# A check gets the body's JSON value, or None for text, and yields warnings. It never stops a send.
Check = Callable[[Any], Iterable[str]]


class MessageType(NamedTuple):
    name: str
    check: Check | None = None
    may_be_empty: bool = False
    wakes: bool = True
    """Without this, it comes with the recipient's next batch."""
    is_request: bool = True
    """A persistent agent answers it. Answering an answer would set two agents talking for ever."""
    starts_cycle: bool = True
    """Without this, it may follow the final reports without starting another test cycle."""
    ends_cycle: bool = False
    """Once one has gone each way, the thread's test cycle is over."""
    can_be_crossed: bool = True
    """It says something that a later answer could be out of date about."""
    is_for_agents: bool = True
    """A coding agent is taught to send it, so it is offered for a misspelt type."""
    answered_by: tuple[str, ...] = ()
    """With any types here, it asks for a reply. These count as one even if they do not name it with `reply_to`."""


def field(value: Any, key: str) -> Any:
    """Return a field of a JSON object, or None for any other value."""
    return value.get(key) if isinstance(value, dict) else None


def all_have(items: Any, key: str) -> bool:
    """Tell whether this is a list, not empty, of objects that all have a field."""
    return isinstance(items, list) and bool(items) and all(field(item, key) for item in items)
