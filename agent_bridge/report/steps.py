"""What every part of the fold shares: a step that a peer took, and small ways of putting text together."""

from datetime import datetime
from typing import NamedTuple, TypeVar

from agent_bridge.presentation import wording
from agent_bridge.records import Attachment, Message

from . import bodies

Written = TypeVar("Written", bodies.Scenario, bodies.Bug)

# A text of the report is cut to this length. The journal keeps every body whole, and `log` shows it.
LINE_CHARACTERS = 2000


class Step(NamedTuple):
    """One thing that a peer did, and the message in which it said so."""

    what: str
    text: str
    by: str
    at: datetime
    message: str
    files: tuple[Attachment, ...]


def step(what: str, text: str, message: Message) -> Step:
    short = wording.cut(text, LINE_CHARACTERS)
    return Step(what, short, message.sender.role, message.sent_at, message.id, message.attachments)


def titled(name: str, title: str) -> str:
    """Return an id followed by its title. Either may be empty."""
    return f"{name} {title}".strip()


def join_parts(*parts: str) -> str:
    """Return the parts that are not empty, with a semicolon after each that does not end a sentence."""
    given = [part for part in parts if part]
    leading = [part if part.endswith((".", "!", "?")) else f"{part};" for part in given[:-1]]
    return " ".join(leading + given[-1:])


def amended(old: Written, new: Written) -> Written:
    """Return `old` with the fields that `new` fills in, since a repeat often gives only what has changed."""
    given = {name: value for name, value in new._asdict().items() if value}
    return old._replace(**given)
