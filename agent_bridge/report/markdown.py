"""Markdown in which a stranger's text is only ever text: no HTML, link, image, emphasis or table cell comes of it."""

import re
from collections.abc import Iterable, Sequence

from agent_bridge.presentation import wording

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "`": "&#96;"}
# An underscore inside a word means nothing, and ids are full of them.
_MARKUP = re.compile(r"[&<>`\\|*\[\]~$]|(?<![^\W_])_|_(?![^\W_])")
_WORD = re.compile(r"""([^\s|`\\<>\[\]()"]+)""")
# Renderers make links of bare addresses and of `#12`, however they are escaped, and only a code span stops them.
_ADDRESS = re.compile(r"//|@|(?:#|\bGH-)\d|[^\s.]\.[^\W\d_]{2}|www\.|mailto:|xmpp:", re.IGNORECASE)


def text(raw: str) -> str:
    """Return a stranger's text on one line, escaped for anywhere but the start of a line."""
    one_line = " ".join(raw.split())
    pieces = _WORD.split(wording.escape(one_line))
    return "".join(map(_escape_piece, pieces))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table with every cell escaped, or nothing if there are no rows."""
    lines = [_table_row(map(text, row)) for row in rows]
    if not lines:
        return ""
    rule = "|" + "---|" * len(headings)
    return "\n".join([_table_row(headings), rule, *lines])


def bullets(items: Iterable[str]) -> str:
    """Return a list with every item escaped. Each item has to start with a word of ours."""
    return "\n".join(f"- {text(item)}" for item in items)


def block(raw: str) -> str:
    """Return a stranger's text with its lines kept, behind a fence that it cannot close."""
    lines = "\n".join(wording.escape(line.expandtabs(4)) for line in raw.splitlines())
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", lines))])
    return f"{fence}text\n{lines}\n{fence}"


def _table_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def _escape_piece(piece: str) -> str:
    if _ADDRESS.search(piece):
        return _code_span(piece)
    return _MARKUP.sub(_escape_markup, piece)


def _code_span(word: str) -> str:
    """Return an address as code, with any punctuation at its end left outside."""
    address = word.rstrip(";:,.")
    return f"`{address}`{word[len(address) :]}"


def _escape_markup(found: re.Match[str]) -> str:
    return _ENTITIES.get(found[0], "\\" + found[0])
