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
    rb"(?>[0-9A-Za-z]++|(?:(?<=\\) |\\[ !#$&()*;<>?|]|'\"'\"'|'{2,3}|(?<=\w)['`](?=\w))[^\s\"'`\\,;]++"
    rb"|\\\r?\n(?=[\w+/=-]{8})(?!-)[\w+/=-]++)*+"
)
_URL_LOGIN_START = rb"://[^\s/]{0,200}:\Z"
_LIKELY_HOST = (
    rb"localhost\b"
    rb"|[a-z0-9_-]{1,63}(?:(?:\.[a-z0-9_-]{1,63}){1,8}(?![\w@])|:[0-9]|(?:/[\w.-]{1,60}){0,4}(?:/|\.git)@)"
    # A name with capitals needs a top-level domain or a whole port, because generated text has capitals too.
    rb"|[\w-]{1,63}(?:(?:\.[\w-]{1,63}){0,7}\.(?:[a-z]{2,12}|[A-Z]{2,12})|:[0-9]{2,5})(?=[/:,;?])"
    # A plain name is a host if the next item of a list is an email address, which has no port or path.
    rb"|[a-z][a-z_-]{1,62}[0-9]{0,3}[,;][a-z][a-z._+-]{0,63}@[a-z0-9-]{1,63}(?>\.[a-z]{2,63}){1,4}+(?![\w:/?-])"
)
# An `@` that no likely host follows, up to the last `@` of the same URL.
_REST_OF_URL_PASSWORD = rb"@(?!%s)(?:(?!://)[^\s\"'`=]){1,200}(?=@[\w\[])" % _LIKELY_HOST
_QUOTED_LOGIN_START = rb" (?:-u|--user)[ =]?([\"'])[^\s:\"']{0,100}:\Z"
# A line can also begin with the JSON string that it stands in.
_SETTING_START = (
    rb"(?:\A|[\n\"])(?P<indent>[ \t]*+(?:- ++)?)[\"']?(?P<key>[\w.-]{1,64})[\"']? *+[:=] *+"
    rb"(?:(?:&[\w-]{1,43}|!!\w{1,6})(?: ++|(?=[\r\n]))){0,2}"
    rb"(?:(?P<block>[|>][+0-9-]{0,2})? *+(?:#[^\n]*+)?\r?\n[ \t]++)?[\"']?\Z"
)
_NAME_FIELD = rb"(?i)\b(?:parameter)?(?:name|key)[\"']? *+[:=] *+[\"']?([\w.-]{1,64})"
# The words up to the end of a line or its comment. One with `=`, `:` or `(` inside begins another field.
_LAST_WORDS = rb"(?: {1,4}+(?!#)[^\s\"'=:(]{1,100}+={0,2}){1,12}(?=[ \t]*+(?:[\r\n\"]|\Z)|[ \t]++#)"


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
    meaning = _meaning(setting) if setting else None
    if meaning is None:
        # Under another name, such as `run` or `error`, the secret is only a part of the value.
        setting = None
    else:
        end = _last_words(text, end, meaning)
    if end > span.end:
        yield span._replace(end=end)
    if setting and setting["block"]:
        yield from _block_lines(view, span._replace(end=end), len(setting["indent"]))
    elif setting:
        yield from _wrapped_lines(text, span._replace(end=end), len(setting["indent"]))


def _end_of(pattern: bytes, text: bytes, at: int) -> int:
    found = re.compile(pattern).match(text, at)
    return found.end() if found else at


def _meaning(setting: re.Match[bytes]) -> names.Meaning | None:
    """Return what a setting's name says. A `value` field has its name in a field above, as in Kubernetes."""
    if setting["key"].lower() not in (b"value", b"parametervalue", b"default"):
        return names.meaning(setting["key"])
    names_above = re.findall(_NAME_FIELD, setting.string[: setting.start()])
    return names.meaning(names_above[-1]) if names_above else None


def _last_words(text: bytes, at: int, meaning: names.Meaning) -> int:
    """Return where a setting's value ends: with its line, if what stands there looks like more of it."""
    found = re.compile(_LAST_WORDS).match(text, at)
    if found is None:
        return at
    words = found[0].split()
    generated = [word for word in words if _may_be_generated(word)]
    if meaning not in (names.Meaning.PASSWORD, names.Meaning.SECRET):
        # A token has no spaces, so a hexadecimal word after one is the id of something else.
        generated = [word for word in generated if not values.is_hex(word)]
    return found.end() if generated or all(map(values.is_chosen, words)) else at


def _may_be_generated(word: bytes) -> bool:
    # Generated text can fall into syllables by chance, and then reads as a long password that a person chose.
    return values.is_generated(word, 8) or (len(word) >= 12 and word.isalnum() and values.is_chosen(word))


def _block_lines(view: View, span: Span, indent: int) -> Iterator[Span]:
    """Yield the rest of a YAML block: what is left of its line, and each more deeply indented one."""
    is_in_json = view.width(view.text.rfind(b"\n", 0, span.start)) > 1
    content = rb"[^\r\n\"]++" if is_in_json else rb"[^\r\n]++"
    line = re.compile(rb"[ \t]*+(?:(?>\r?\n)++[ \t]{%d,}+)?(%s)" % (indent + 1, content))
    at = span.end
    while found := line.match(view.text, at):
        yield span._replace(start=found.start(1), end=found.end(1))
        at = found.end()


def _wrapped_lines(text: bytes, span: Span, indent: int) -> Iterator[Span]:
    """Yield each more deeply indented line that holds one word, which looks like more of the value."""
    line = re.compile(
        rb"((?> [a-z]{1,20}+){0,12}+)\\?[ \t]*+(?>\r?\n)++[ \t]{%d,}+([\w+/=.~-]++)(?=[\"']?[ \t]*+(?:[\r\n]|\Z))"
        % (indent + 1)
    )
    at = span.end
    while (found := line.match(text, at)) and (values.is_chosen(found[2]) or values.oddness(found[2]) >= 0.5):
        if found[1]:
            # Plain words before the line break are inside the value. Their copies elsewhere are no secret.
            yield span._replace(start=found.start(1) + 1, end=found.end(1), copies=())
        yield span._replace(start=found.start(2), end=found.end(2))
        at = found.end()
