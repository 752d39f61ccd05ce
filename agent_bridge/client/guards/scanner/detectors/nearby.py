"""A generated value that belongs to a credential's name without standing right after it.

That is a value later in the same sentence, one inside a group such as `secrets:`, or one in a table's column.
"""

import re
from collections.abc import Iterator

from ..findings import Span
from ..views import View
from . import names, values
from .names import Meaning

_KIND = "a token or API key"
_PLAIN_WORDS = (b"token", b"secret", b"passw", b"key", b"credential", b"bearer", b"fernet", b"-oauth")
_WORD = (
    rb"(?:token|secret|passw(?:or)?d|credential|(?:api|access|unseal|private|signing|license)[ _-]?key|bearer"
    rb"|fernet|securitykey)(?![a-z]|[_-][a-z])"
)
_NEXT_LINE = rb"(?:[:=\t]|\"\"\"|<<-?[a-z]{1,9}) ?\r?\n[ \t'\"]{0,40}"
_SENTENCE = _WORD + rb"(?P<between>[^\n]{1,70}?(?:" + _NEXT_LINE + rb")?)(?<![\w+/.-])(?=[\w+/-]{22})"
_VALUE = rb"[\w+/-]++={0,2}(?:\.[\w-]{8,}+)*+"
# Another field's name, or a word that announces an id, ends the reach of the credential's name.
_ANOTHER_FIELD = (
    rb"[a-z]{2}(?:[\"'] ?:|=)|(?:id|user|request|trace|order|job|for|by|hash|fingerprint|cursor|etag|nonce|state"
    rb"|sha[0-9]*|key|client|account|session|ref|thumbprint)\W{1,4}\Z|\. |://|public|[$]|h1:"
)
_GROUP = (
    rb"(?:secrets|-oauth|tokens|credentials|passwords|api[_-]?keys)[\"']?[ \t]{0,9}[:=][ \t]{0,9}"
    rb"(?:\{[^{}]{0,2000}+|\r?\n( {1,16}+)[^\n]{0,400}+(?:\n\1[^\n]{0,400}+){0,50}+)"
)
_GROUP_ENTRY = rb"(?:([\w.-]{1,40})[\"']? ?[:=]|\n {0,16}-) {0,9}[\"']?([\w+/=.-]{20,}+)(?![:(])"
_HEADER_CELL = rb"(?:token|secret|password|key)\"? {0,60}+(?:[,|\t;]|\r?\n)"
_LONGEST_HEADER = 600


def find(view: View) -> Iterator[Span]:
    lower = view.lower
    if any(word in lower for word in _PLAIN_WORDS) and re.search(rb"[!-~]{10}", lower):
        yield from _in_sentences(view)
        yield from _in_groups(view)
        yield from _in_tables(view)


def _in_sentences(view: View) -> Iterator[Span]:
    done = 0
    for found in re.finditer(_SENTENCE, view.lower):
        value = re.compile(_VALUE).match(view.text, found.end()) if found.end() >= done else None
        if value is None:
            continue
        done = value.end()
        is_an_id = re.match(rb"[a-z]{2,8}_[0-9A-Za-z]+\Z", value[0]) or re.search(_ANOTHER_FIELD, found["between"])
        # The words before `token` can make it a page's token, or another that is no credential.
        name = view.text[max(0, found.start() - 24) : found.start("between")]
        is_public = found[0].startswith(b"token") and names.meaning(name) is None
        is_in_arn = found["between"] == b":" and view.text.endswith(b":", 0, found.start())
        if not (is_an_id or is_public or is_in_arn) and values.is_unmistakable(value[0].partition(b".")[0]):
            yield Span(*value.span(), _KIND)


def _in_groups(view: View) -> Iterator[Span]:
    for group in re.finditer(_GROUP, view.lower):
        for entry in re.compile(_GROUP_ENTRY).finditer(view.text, *group.span()):
            is_described = names.is_description(entry[1] or b"") or values.is_uuid(entry[2])
            if not is_described and values.is_generated(entry[2], 20) and values.oddness(entry[2]) >= 0.6:
                yield Span(*entry.span(2), _KIND)


def _in_tables(view: View) -> Iterator[Span]:
    text = view.text
    done = 0
    for cell in re.finditer(_HEADER_CELL, view.lower):
        if cell.start() < done:
            continue
        start = text.rfind(b"\n", max(0, cell.start() - _LONGEST_HEADER), cell.start()) + 1
        header = re.compile(rb"[\w ,|\t;\"()-]{1,%d}+\r?\n" % _LONGEST_HEADER).match(text, start)
        if header is None or header.end() < cell.end():
            continue
        done = header.end()
        delimiter = max((b",", b"|", b"\t", b";"), key=header[0].count)
        meanings = [names.meaning(title) if len(title.split()) <= 3 else None for title in header[0].split(delimiter)]
        if any(meanings) and sum(1 for title in header[0].split(delimiter) if title.strip()) > 1:
            for row in _rows(text, done, delimiter, len(meanings)):
                done = row.end()
                yield from _cells(row, delimiter, meanings)


def _rows(text: bytes, at: int, delimiter: bytes, columns: int) -> Iterator[re.Match[bytes]]:
    for row in re.compile(rb"[^\n]{1,8000}+").finditer(text, at):
        if row[0].count(delimiter) >= columns - 1:
            yield row
        elif row[0].strip(b"-+=| \r"):
            return


def _cells(row: re.Match[bytes], delimiter: bytes, meanings: list[Meaning | None]) -> Iterator[Span]:
    at = row.start()
    for cell, meaning in zip(row[0].split(delimiter), meanings, strict=False):
        # A quote ends the value, since the whole table may stand in a JSON string.
        value = cell.strip(b" \r\"'`").partition(b'"')[0]
        if meaning in (Meaning.SECRET, Meaning.TOKEN):
            is_secret = values.is_generated(value, 16)
        else:
            is_secret = (
                meaning is Meaning.PASSWORD
                and values.is_generated_password(value)
                and not values.names_test_account(row[0].lower())
            )
        if is_secret and not re.search(rb"[\s\"(]", value) and not values.is_code(value):
            start = at + cell.index(value)
            yield Span(start, start + len(value), _KIND)
        at += len(cell) + 1
