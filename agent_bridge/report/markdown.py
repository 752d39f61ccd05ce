"""Markdown in which a stranger's text is only ever text: no HTML, link, image, emphasis or table cell comes of it."""

import re
from collections.abc import Iterable, Sequence

from agent_bridge.client import wording

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "`": "&#96;"}
# An underscore inside a word means nothing, and ids are full of them.
_MARKUP = re.compile(r"[&<>`\\|*\[\]~$]|(?<![^\W_])_|_(?![^\W_])")
_WORD = re.compile(r"""([^\s|`\\<>\[\]()"]+)""")
# Renderers make links of bare addresses, however they are escaped, and only a code span stops them.
_ADDRESS = re.compile(r"//|@|[^\s.]\.[^\W\d_]{2}|www\.|mailto:|xmpp:", re.IGNORECASE)


def text(raw: str) -> str:
    """For anywhere but the start of a line."""
    pieces = _WORD.split(wording.escape(" ".join(raw.split())))
    return "".join(_code(piece) if _ADDRESS.search(piece) else _MARKUP.sub(_defused, piece) for piece in pieces)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Every cell is escaped. With no rows it is empty."""
    lines = [f"| {' | '.join(map(text, row))} |" for row in rows]
    return "\n".join([f"| {' | '.join(headings)} |", "|" + "---|" * len(headings), *lines]) if lines else ""


def bullets(items: Iterable[str]) -> str:
    """Every item is escaped, and has to start with a word of ours."""
    return "\n".join(f"- {text(item)}" for item in items)


def _code(word: str) -> str:
    address = word.rstrip(";:,.")
    return f"`{address}`{word[len(address) :]}"


def _defused(found: re.Match[str]) -> str:
    return _ENTITIES.get(found[0], "\\" + found[0])
