"""What a search of the history means. The log and the dashboard share it."""

import json
import re
from functools import lru_cache

from agent_bridge.protocol import body

_MOST_TERMS = 50
_TERM = re.compile(r'["“„]([^"“”]+)["”“]|(\S+)')


def terms(search: str) -> list[str]:
    """Return the words and quoted phrases that must all occur, with their case folded."""
    # SQLite cannot take a lone surrogate, which a command line can hold.
    found = _TERM.findall(search.encode(errors="replace").decode().casefold())
    return list(filter(None, (" ".join(phrase.split()) or word.strip('"“”') for phrase, word in found)))[:_MOST_TERMS]


def query(search: str, roles: dict[str, str]) -> str | None:
    """Return the first argument for `matches`, or None if the search asks for nothing. `roles` is by peer id."""
    wanted = terms(search)
    return json.dumps([wanted, roles]) if wanted else None


def matches(asked: str, heading: str, sender: str | None, text: str, attachments: str) -> bool:
    """Tell whether a message has every term. `heading` has its id, type and `#thread`."""
    wanted, roles = _parsed(asked)
    folded = searched_text(roles, heading, sender, text, attachments)
    if any(" " in term for term in wanted):
        folded = " ".join(folded.split())
    return all(term in folded for term in wanted)


def searched_text(roles: dict[str, str], heading: str, sender: str | None, text: str, attachments: str) -> str:
    """Return all of a message that a search looks at, with its case folded."""
    parts = [heading, roles.get(sender or "", ""), text]
    if attachments != "[]":
        parts += [file["name"] for file in json.loads(attachments)]
    # Most JSON writers turn `é` into an escape, so a JSON body is searched both as written and as it reads.
    if "\\" in text and body.is_json(text):
        parts.append(as_read(text))
    return " ".join(parts).casefold()


def as_read(json_text: str) -> str:
    """Return a JSON body without its escapes."""
    written = json.dumps(body.value(json_text), ensure_ascii=False)
    return re.sub(r"\\(.)", lambda escape: "\n" if escape[1] in "nrt" else escape[1], written)


@lru_cache(maxsize=8)
def _parsed(asked: str) -> tuple[list[str], dict[str, str]]:
    wanted, roles = json.loads(asked)
    return wanted, roles
