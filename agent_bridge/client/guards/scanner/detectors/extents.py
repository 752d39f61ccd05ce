"""How far a secret reaches beyond the part by which a detector knew it.

Once that part is masked, the rest has no name beside it, and no later search would find it.
"""

import re
from collections.abc import Iterator

from ..findings import Span
from ..views import View
from . import values

_LOOK_BACK_BYTES = 300
# The rest of a word: more letters, an escaped character, or a quote as a shell, SQL or YAML spells it inside a string.
_REST_OF_WORD = (
    rb"(?:[0-9A-Za-z]++|(?:(?<=\\) |\\[ !#$&()*;<>?|]|'\"'\"'|'{2,3}|(?<=\w)['`](?=\w))[^\s\"'`\\,;]++"
    rb"|\\\r?\n(?=[\w+/=-]{8})(?!-)[\w+/=-]++)*+"
)
_URL_LOGIN_START = rb"://[^\s/]{0,200}:\Z"
# An `@` that is followed by no likely host, and then by another `@`.
_REST_OF_URL_PASSWORD = rb"@(?![\w-]{1,63}(?:[.:]\w|/@))[^\s\"'`,=]{1,200}(?=@[\w\[])"
_QUOTED_LOGIN_START = rb" (?:-u|--user)[ =]?([\"'])[^\s:\"']{0,100}:\Z"
# A line can also begin with the JSON string that it stands in.
_SETTING_START = rb"(?:\A|[\n\"])([ \t]*+)(?:- )?[\w.-]{1,64} ?[:=] (?:[\"']|([|>][+-]?[0-9]?\r?\n[ \t]++))?\Z"


def remainder(view: View, span: Span) -> Iterator[Span]:
    """Yield the spans that belong to the same secret."""
    text = view.text
    before = text[max(0, span.start - _LOOK_BACK_BYTES) : span.start]
    end = _end_of(_REST_OF_WORD, text, span.end)
    if re.search(_URL_LOGIN_START, before):
        end = _end_of(_REST_OF_URL_PASSWORD, text, end)
    elif quoted := re.search(_QUOTED_LOGIN_START, before):
        end = _end_of(rb"[^\n%s]{1,200}(?=%s)" % (quoted[1], quoted[1]), text, end)
    setting = re.search(_SETTING_START, before)
    if setting:
        end = _last_words(text, end)
    if end > span.end:
        yield span._replace(end=end)
    if setting:
        yield from _continued_lines(text, span._replace(end=end), len(setting[1]), is_block=bool(setting[2]))


def _end_of(pattern: bytes, text: bytes, at: int) -> int:
    found = re.compile(pattern).match(text, at)
    return found.end() if found else at


def _last_words(text: bytes, at: int) -> int:
    """A setting's value runs to the end of its line, if what stands there is no comment or prose."""
    found = re.compile(rb"(?: [^\s#\"'=:(]{1,100}){1,3}(?=[ \t]*+(?:[\r\n\"]|\Z))").match(text, at)
    is_more = found and any(values.is_chosen(word) for word in found[0].split())
    return found.end() if found and is_more else at


def _continued_lines(text: bytes, span: Span, indent: int, *, is_block: bool) -> Iterator[Span]:
    """Yield the more deeply indented lines of a YAML block, or of a value that is wrapped."""
    content = rb"[^\r\n\"]++" if is_block else rb"[\w+/=.~-]++(?=[\"']?[ \t]*+(?:[\r\n]|\Z))"
    line = re.compile(rb"\\?[ \t]*+(?:\r?\n)++[ \t]{%d,}+(%s)" % (indent + 1, content))
    at = span.end
    while found := line.match(text, at):
        if not is_block and not values.is_chosen(found[1]) and values.oddness(found[1]) < 0.5:
            return
        yield span._replace(start=found.start(1), end=found.end(1))
        at = found.end()
