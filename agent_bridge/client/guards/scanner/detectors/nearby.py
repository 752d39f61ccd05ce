"""A generated value that belongs to a credential's name without standing right after it.

That is a value later in the same sentence or on a line below, one inside a group such as `secrets:`, one in a table's
column, or a password with symbols near any word about logging in.
"""

import re
from collections.abc import Iterator

from .. import sieves
from ..findings import Span
from ..views import View
from . import names, tokens, values
from .names import Meaning

_KIND = "a token or API key"
_PLAIN_WORDS = (b"token", b"secret", b"passw", b"key", b"credential", b"bearer", b"fernet", b"-oauth")
_WORD = (
    rb"(?:token|secret|passw(?:or)?d|credential|(?:api|access|unseal|private|signing|license)[ _-]?key|bearer"
    rb"|fernet|securitykey)(?![a-z]|[_-][a-z])"
)
_NEXT_LINE = rb"(?:[:=\t]|\"\"\"|<<-?[a-z]{1,9}) ?\r?\n[ \t'\"]{0,40}"
_SENTENCE = _WORD + rb"(?P<between>[^\n]{1,70}?(?:" + _NEXT_LINE + rb")?)(?<![\w+/.-])(?=[\w+/-]{22})"
_VALUE = rb"[\w+/-]++={0,2}(?>\.[\w-]{8,}+)*+"
# Another field's name, or a word that announces an id, ends the reach of the credential's name.
_ANOTHER_FIELD = (
    rb"[a-z]{2}(?:[\"'] ?:|=)|(?:id|user|request|trace|order|job|for|by|hash|fingerprint|cursor|etag|nonce|state"
    rb"|sha[0-9]*|key|client|account|session|ref|thumbprint)\W{1,4}\Z|\. |://|public|[$]|h1:|\(\[\Z"
)
_GROUP = (
    rb"(?:secrets|-oauth|tokens|credentials|passwords|api[_-]?keys)[\"']?[ \t]{0,9}[:=][ \t]{0,9}"
    rb"(?:\{[^{}]{0,2000}+|\r?\n( {1,16}+)[^\n]{0,400}+(?>\n\1[^\n]{0,400}+){0,50}+)"
)
_LISTED_CODES = rb"(?:recovery|backup) codes?:?((?:\s{1,20}+[\w-]{8,100}+){1,20})"
_COPY_BLOCK = rb"copy [\w.\"]{1,100} \(([^\n()]{1,600})\) from stdin;\r?\n"
_GROUP_ENTRY = rb"(?:([\w.-]{1,40})[\"']? ?[:=]|\n {0,16}-) {0,9}[\"']?([\w+/=.-]{20,}+)(?![:(])"
_HEADER_CELL = rb"(?:token|secret|password|key)\"? {0,60}+(?:[,|\t;]|\r?\n)"
_QUOTED_CELL = rb'(?<![^\n,;|\t])"[^"]{1,1000}+"(?![^\r\n,;|\t])'
_LONGEST_HEADER = 600
_PASSWORD_LETTER = rb"[\w!#%*@^&$~+?-]"
_SHORTEST_PASSWORD = 12
_PASSWORD = _PASSWORD_LETTER + b"{%d,64}+" % _SHORTEST_PASSWORD
_PASSWORD_ALONE = rb"(?<=[\"'`])%s(?=[\"'`])|(?<![^\s:=>\[])%s(?=[;,.]?(?:[\s\"<\]]|\Z))" % (_PASSWORD, _PASSWORD)
_SYMBOL_IN_WORD = rb"[!#%*@^&](?<=\w.)[\w!#%*@^&$~+?-]"
_LOGIN_WORDS = (
    rb"pass|pwd|secret|login|logon|cred|auth|admin|user|root|connect|sql|smtp|ldap|redis|ftp|pgbouncer|keychain"
)
_LOGIN_BYTES = 120
# A sentence or a name that announces a value, which then has a line to itself.
_ANNOUNCED = (
    rb"(?:passw(?:or)?d|secret(?:_key)?|token|api[ _]key)(?:[ '\"][^\n]{0,70}:|:|(?<=_key))"
    rb"[ \t]{0,9}(?:\r?\n[ \t`]{0,20}+){1,3}"
    rb"[\"']?([\w+/=-]{16,200}+)[\"'`]{0,3}(?=\r?\n|\"|\Z)"
    # What a shell or a debugger prints for a command that names a credential.
    rb"|(?:[$%>]|pdb\)) (?=[^\n]{0,160}?(?:passw|secret|token|[_.-]key))[^\n]{1,200}+\n"
    rb"(?:=> )?[\"']?([\w+/=.!#%*@^&~-]{14,400}+)"
    rb"[\"']?(?=\r?\n|\"|\Z)"
    rb"|password for '[^'\n]{1,100}': (\S{16,200}+)"
)


def find(view: View) -> Iterator[Span]:
    lower = view.lower
    if any(word in lower for word in _PLAIN_WORDS) and re.search(rb"[!-~]{10}", lower):
        yield from _in_sentences(view)
        yield from _in_groups(view)
        yield from _in_tables(view)
        yield from _announced(view)
    if b" from stdin;" in lower:
        yield from _in_dumps(view)
    if b"recovery code" in lower or b"backup code" in lower:
        yield from _listed_codes(view)
    if re.search(_SYMBOL_IN_WORD, lower):
        yield from _passwords_near_logins(view)


def _passwords_near_logins(view: View) -> Iterator[Span]:
    for found in sieves.matches_at_runs(_PASSWORD_ALONE, view.text, _PASSWORD_LETTER, _SHORTEST_PASSWORD):
        if found[0].isalnum() or not values.is_unmistakable_password(found[0]):
            continue
        context = view.lower[max(0, found.start() - _LOGIN_BYTES) : found.end() + _LOGIN_BYTES]
        wider = view.lower[max(0, found.start() - 2 * _LOGIN_BYTES) : found.end() + 2 * _LOGIN_BYTES]
        is_for_tests = values.names_test_account(wider) or re.search(rb"(?:e2e|test|qa|demo)\w{0,12}pass", context)
        is_a_hash = b"hash" in view.lower[max(0, found.start() - 12) : found.start()]
        if re.search(_LOGIN_WORDS, context) and not is_for_tests and not is_a_hash and b"\0" not in context:
            yield Span(*found.span(), "a password")


def _announced(view: View) -> Iterator[Span]:
    for found in re.finditer(_ANNOUNCED, view.lower):
        start, end = found.span(found.lastindex or 0)
        value = view.text[start:end]
        sentence = view.lower[max(0, found.start() - 24) : start]
        is_an_id = re.search(
            rb"\b(?:ids?|hash|sha\w*|fingerprint|digest|commit|public|page|next|md5|failed|user)\b", sentence
        )
        is_an_id = is_an_id or re.search(rb"\b(?:git|docker|sha\w*sum|md5sum|uuidgen)\b", sentence)
        if (
            not is_an_id
            and not values.is_uuid(value)
            and values.is_generated(value, 14)
            and values.oddness(value) >= 0.6
        ):
            yield Span(start, end, _KIND)


def _in_sentences(view: View) -> Iterator[Span]:
    done = 0
    for found in re.finditer(_SENTENCE, view.lower):
        value = re.compile(_VALUE).match(view.text, found.end()) if found.end() >= done else None
        if value is None:
            continue
        done = value.end()
        if tokens.is_cut_short(view.text, *value.span()):
            continue
        is_an_id = re.match(rb"[a-z]{2,8}_[0-9A-Za-z]+\Z", value[0]) or re.search(_ANOTHER_FIELD, found["between"])
        # The words before `token` can make it a page's token, or another that is no credential.
        name = view.text[max(0, found.start() - 24) : found.start("between")]
        is_public = found[0].startswith(b"token") and names.meaning(name) is None
        is_in_arn = found["between"] == b":" and view.text.endswith(b":", 0, found.start())
        if not (is_an_id or is_public or is_in_arn) and values.is_unmistakable(value[0].partition(b".")[0]):
            yield Span(*value.span(), _KIND)


def _listed_codes(view: View) -> Iterator[Span]:
    for codes in re.finditer(_LISTED_CODES, view.lower):
        for code in re.compile(rb"\S+").finditer(view.text, *codes.span(1)):
            if values.is_generated(code[0], 8):
                yield Span(*code.span(), "a recovery code")


def _in_dumps(view: View) -> Iterator[Span]:
    """Yield the secrets in the rows of a PostgreSQL dump."""
    done = 0
    for header in re.finditer(_COPY_BLOCK, view.lower):
        meanings = [names.meaning(title) for title in header[1].split(b",")]
        if header.start() >= done and len(meanings) > 1 and any(meanings):
            for row in _rows(view.text, header.end(), b"\t", len(meanings)):
                done = row.end()
                yield from _cells(row, b"\t", meanings)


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
    for row in re.compile(rb"(?>%s|[^\n]){1,8000}+" % _QUOTED_CELL).finditer(text, at):
        if row[0].count(delimiter) >= columns - 1:
            yield row
        elif row[0].strip(b"-+=| \r"):
            return


def _cells(row: re.Match[bytes], delimiter: bytes, meanings: list[Meaning | None]) -> Iterator[Span]:
    at = row.start()
    # A delimiter inside quotes ends no cell. A space takes its place, so that positions stay as they are.
    plain = re.sub(_QUOTED_CELL, lambda quoted: quoted[0].replace(delimiter, b" "), row[0])
    for cell, meaning in zip(plain.split(delimiter), meanings, strict=False):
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
