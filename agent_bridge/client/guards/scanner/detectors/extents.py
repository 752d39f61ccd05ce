"""How far a secret reaches beyond the part by which a detector knew it.

Once that part is masked, the rest has no name beside it, and no later search would find it.
"""

import re
from collections.abc import Iterator

from ..findings import Span
from ..views import View
from . import names, values

_LOOK_BACK_BYTES = 300
# The rest of a word: more letters, an escaped character, or a quote as a shell, SQL or YAML spells it inside a string.
_REST_OF_WORD = (
    rb"(?:[0-9A-Za-z]++|(?:(?<=\\) |\\[ !#$&()*;<>?|]|'\"'\"'|'{2,3}|(?<=\w)['`](?=\w))[^\s\"'`\\,;]++"
    rb"|\\\r?\n(?=[\w+/=-]{8})(?!-)[\w+/=-]++)*+"
)
_URL_LOGIN_START = rb"://[^\s/]{0,200}:\Z"
_LIKELY_HOST = rb"localhost\b|[a-z0-9-]{1,63}(?:(?:\.[a-z0-9-]{1,63}){1,8}(?![\w@])|:[0-9]|(?:/[\w.-]{1,60}){0,4}/@)"
# An `@` that no likely host follows, up to the last `@` of the same URL.
_REST_OF_URL_PASSWORD = rb"@(?!%s)(?:(?!://)[^\s\"'`=]){1,200}(?=@[\w\[])" % _LIKELY_HOST
_QUOTED_LOGIN_START = rb" (?:-u|--user)[ =]?([\"'])[^\s:\"']{0,100}:\Z"
# A line can also begin with the JSON string that it stands in.
_SETTING_START = (
    rb"(?:\A|[\n\"])(?P<indent>[ \t]*+(?:- ++)?)[\"']?(?P<key>[\w.-]{1,64})[\"']? *+[:=] *+"
    rb"(?:(?P<block>[|>][+0-9-]{0,2})? *+(?:#[^\n]*+)?\r?\n[ \t]++)?[\"']?\Z"
)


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
    # Under another name, such as `run` or `error`, the secret is only a part of the value.
    if setting and names.meaning(setting["key"]) is None:
        setting = None
    if setting:
        end = _last_words(text, end)
    if end > span.end:
        yield span._replace(end=end)
    if setting and setting["block"]:
        yield from _block_lines(view, span._replace(end=end), len(setting["indent"]))
    elif setting:
        yield from _wrapped_lines(text, span._replace(end=end), len(setting["indent"]))


def _end_of(pattern: bytes, text: bytes, at: int) -> int:
    found = re.compile(pattern).match(text, at)
    return found.end() if found else at


def _last_words(text: bytes, at: int) -> int:
    """A setting's value runs to the end of its line, if all that stands there looks like more of it."""
    found = re.compile(rb"(?: [^\s#\"'=:(]{1,100}){1,3}(?=[ \t]*+(?:[\r\n\"]|\Z))").match(text, at)
    return found.end() if found and all(map(values.is_chosen, found[0].split())) else at


def _block_lines(view: View, span: Span, indent: int) -> Iterator[Span]:
    """Yield the rest of a YAML block: what is left of its line, and each more deeply indented one."""
    is_in_json = view.width(view.text.rfind(b"\n", 0, span.start)) > 1
    content = rb"[^\r\n\"]++" if is_in_json else rb"[^\r\n]++"
    line = re.compile(rb"[ \t]*+(?:(?:\r?\n)++[ \t]{%d,}+)?(%s)" % (indent + 1, content))
    at = span.end
    while found := line.match(view.text, at):
        yield span._replace(start=found.start(1), end=found.end(1))
        at = found.end()


def _wrapped_lines(text: bytes, span: Span, indent: int) -> Iterator[Span]:
    """Yield each more deeply indented line that holds one word, which looks like more of the value."""
    line = re.compile(rb"\\?[ \t]*+(?:\r?\n)++[ \t]{%d,}+([\w+/=.~-]++)(?=[\"']?[ \t]*+(?:[\r\n]|\Z))" % (indent + 1))
    at = span.end
    while (found := line.match(text, at)) and (values.is_chosen(found[1]) or values.oddness(found[1]) >= 0.5):
        yield span._replace(start=found.start(1), end=found.end(1))
        at = found.end()
