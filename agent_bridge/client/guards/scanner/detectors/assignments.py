"""A credential-like name with a value, in any syntax: configuration, source, logs, URLs, command lines and prose.

The search goes from the name. What follows it gives the value, and the name's meaning says how much that value must
look like a secret.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..findings import Span
from ..views import View
from . import names, tokens, values
from .names import Meaning

_KINDS = {
    Meaning.SECRET: "a password or secret key",
    Meaning.PASSWORD: "a password",
    Meaning.TOKEN: "a token or API key",
    Meaning.MENTION: "a token or API key",
    Meaning.KEY: "a token or API key",
    Meaning.URL_PARAMETER: "a credential in a URL",
}
_STEMS = tuple(names.STEMS.split(b"|"))
_NAME_END = rb"(?:" + names.STEMS + rb")[\w-]{0,40}+(?>\.[a-z_][\w-]{0,40}+){0,3}+"
_LONGEST_NAME = 64
_NAME_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
_Q = rb"[\"'`]"
_GAP = rb"\s{0,80}+"
_BLANKS = rb"[ \t]{0,80}+"
# YAML's anchor or tag. An anchor is spelled like a word, unlike a password that begins with `&`, and is not Rust's.
_YAML_PROPERTIES = (
    rb"(?:(?<=: )(?:(?:&(?!mut |dyn |impl )[a-z_-]{1,40}+[0-9]{0,3}|!!str|!!binary"
    # Before a block it may be spelled in any way, as in `&k8s_pw |`.
    rb"|&[\w-]{1,43}+(?= {1,9}+[|>][+0-9-]{0,2}(?: {1,40}#[^\n]{0,200})?\r?\n ))(?: {1,9}+|(?=[\r\n]))){1,2})?"
)
# The way to a value that begins on the next line: in a block, in a list, or by itself.
_TO_NEXT_LINE = (
    rb"(?:[|>][+0-9-]{0,2}(?: {1,40}#[^\n]{0,200})?\r?\n%(gap)s"
    rb"|[(\\]?\r?\n%(gap)s(?:- |(?=%(q)s|[\w+/=.~!*^-]{14,200}+(?:\s|\Z))))?"
) % {b"q": _Q, b"gap": _GAP}
# What stands between a name and its value. The patterns read lower-case text, and the first that fits is taken.
_SEPARATORS = (
    # A pair of fields, as in a HAR file, a Kubernetes variable, an XML attribute or a Terraform variable.
    rb"%(q)s?[,:]?(?: {1,40}+#[^\n]{0,200}+(?=\n {1,80}+value:))?%(gap)s(?:[={]%(gap)s){0,2}"
    rb"(?:%(q)s?(?:type|sensitive|description|id|class|sync|enabled|disabled|strict|secret"
    rb"|\w{1,30}(?=%(q)s?: ?(?:true|false)))%(q)s?"
    rb"%(blanks)s[:=][^\n,{}>]{1,100}?[,\s]%(gap)s){0,3}"
    rb"%(q)s?(?:(?:android:|parameter|default|string|current)?(?:value|content|default)|(?<=\")s(?=\"))"
    rb"%(q)s?%(blanks)s(?:=>|[:=])%(blanks)s(?:\{%(gap)s\"stringvalue\": ?|%(lead)s)"
    rb"|%(q)s?%(blanks)s(?:--(?:type|key-id|description) \S{1,80} |--overwrite ){0,3}"
    rb"--(?:value|body|secret-string)[ =]",
    # XML: an element, or the element after it.
    rb"</(?:key|name)>%(gap)s<(?:string|value|data)>%(gap)s"
    rb"|['\"\]: ]{0,4}+(?:</\w{1,8}>%(gap)s){1,3}<(?:td|dd)[^<>]{0,60}>%(gap)s(?:<\w{1,8}(?: [^<>]{0,60})?>){0,2}"
    rb"|(?:%(q)s?(?: [\w:]{1,30}=\"[^\"<>]{0,200}\"){0,3})>(?![\]@:])%(gap)s(?:<value>|<!\[cdata\[)?",
    # A browser test that fills in a field.
    rb"[\"'/\])i]{1,5}%(gap)s\.(?:fill|type|type_?text|send_?keys|set_?value|presssequentially)\((?=%(q)s)",
    # The next item in a list of arguments.
    rb"%(q)s?\r?\n {0,40}+- (?=%(q)s?[^\s:]{8,200}+(?:\s|\Z))",
    # A dump that gives the value's type or length first, as PHP and the Windows registry do.
    rb"\"\]=>%(gap)sstring\([0-9]{1,5}\) |\";s:[0-9]{1,5}:| {1,40}reg_(?:expand_)?sz {1,40}",
    # An arrow, a full-width colon, or a row of dots.
    rb"%(blanks)s(?:\.{5,80}+|\xe2\x86\x92|\xef\xbc\x9a)%(blanks)s",
    # A field of a multipart form.
    rb"\"\r?\n(?:content-[^\n]{1,80}\n){0,3}\r?\n",
    # A declaration with a type.
    rb"(?::%(blanks)s[&\w.<>\[\]?' ]{1,24}?|\[[0-9]{0,4}\]| string) {1,4}=%(blanks)s"
    rb"(?:\w{1,20}\((?:default=)?)?(?<!env\()(?=[bru@]?%(q)s)",
    # A default for a variable that may be unset.
    rb"%(q)s?[\])]?%(blanks)s(?:\|\||\?\?|\?:|or)%(blanks)s(?=%(q)s)|:-",
    # An assignment. Its value may be on the next line, in a block, or in a list.
    rb"%(q)s?(?:\[[0-9]{0,3})?\]?(?:\*\*)?%(blanks)s"
    rb"(?:=>|->|<-|(?:[:?+]|\|\||\?\?)?=(?!=)|:(?!:)|={2,3}(?=%(blanks)s%(q)s))(?:\*\*(?= ))?%(blanks)s"
    rb"%(lead)s",
    # An argument of a call.
    rb"(?:%(q)s%(blanks)s,%(gap)s(?:default=)?|\(%(gap)s)(?=[bru@]?%(q)s)",
)
_SEPARATOR = b"|".join(_SEPARATORS) % {
    b"q": _Q,
    b"gap": _GAP,
    b"blanks": _BLANKS,
    b"lead": _YAML_PROPERTIES + _TO_NEXT_LINE,
}
# Only spaces, a table's rule or a few words, as in a sentence or a log line.
_LOOSE_SEPARATOR = (
    rb"[\"'`*\])]{0,3}(?:[ \t]{0,80}+(?:\||\xe2\x94\x82)[ \t]{1,80}+|[ \t]{1,80}+"
    rb"(?P<words>(?:(?:is|was|to|for|of|in|with|from|now|set|as|the|this|user|value|been|has|=|-"
    rb"|\([\w ]{1,30}\)|[a-z]{2,12}ed"
    rb"|(?<=for )[\w@.+-]{1,40}|(?<=user )[\w@.+-]{1,40}|successfully):?\s{1,8}){1,6})?)"
)
# What may stand before the value itself: a list's bracket, a wrapper's name, a string's prefix or a scheme.
_OPENING = (
    rb"(?:\[\s{0,80}+(?=[\w\"'])"
    rb"|(?:new )?(?![\w.]{0,40}(?:get|env|read|fetch|require|load|config|prop))[\w.:\[\]]{1,40}\((?=b?[\"']))?"
    rb"(?:[bnru@$]?(?P<quote>\"\"\"|'''|[\"'`]))?(?:(?:bearer|token) (?=\S))?"
)
# Letters with accents belong to a value. Other marks outside ASCII, such as a table's rule, end it.
_BARE_VALUE = rb"(?>[^\s\"'`\0-\x1f\x7f-\xff]++|[\xc3-\xd3][\x80-\xbf])"
_NEXT_FIELD = (
    rb"[&;,](?:[A-Za-z_][a-z_.-]{2,30}(?:[A-Z][a-z]+){0,4}|[A-Z_]{3,30})(?:=|:\Z)"
    rb"|;(?:User|Initial|Data|Integrated)\Z|</|\]\]>|\)[,;.]"
)
_SERVICE = (
    rb"\b(?:host(?:name)?|server|port|database|dbname|data source|driver|adapter|datasource|smtp|redis|ldap"
    rb"|sslmode|encoding)"
    rb"[\"']? {0,20}[:=]|jdbc:|\[(?:client|mysql\w{0,8}|database|pypi|testpypi)\]|<server>|loginmodule|ssid"
    # A section or a call that is named after a service, or an account that no person has.
    rb"|(?:^|[\s\[\"'])(?:db|database|postgres(?:ql)?|mysql|mariadb|mongo(?:db)?|redis|rabbitmq|smtp|ldap|s?ftp|mqtt|proxy"
    rb"|elasticsearch|registry|production)(?:\]|[\"']?:(?:\r?\n| ?\{))"
    rb"|(?:create_?(?:connection|pool|transport)|\.connect)\("
    rb"|user(?:name)?[\"']? ?[:=] ?[\"']?"
    rb"(?:root|sa|postgres|deploy|app|ci|backup|(?:svc|service|app|db)[_-]\w+|\w{1,20}[_-](?:prod|app|svc|rw|ro|bot))(?![\w@.+-])"
    rb"|snowflake|redshift|warehouse:|basic_?auth|db\.(?:createuser|auth)\(|\bcifs\b"
)
_MINIFIED = rb"(?:null|true|false|this)[,;)}]|[{\[(]{1,3}(?:[\w$.]{1,30}[:,)]|\Z)|!?[01][,;)}]|[a-z_$]{1,2}[,;)}=|&?]"
_STATEMENTS = rb":![01][,}]|\bfunction[ (]|[;{})](?:else|var|return|throw)\b|;(?:if\(|this\.)"
_PATTERN_OR_OPTION = rb"\(\?[:P]|\[\^|\[(?:a-z|A-Z|0-9)|a-zA-Z|A-Za-z|\\[wds][+*{]|\(\?[!=]|\A--[a-z]{2}"
_PHRASE_NAMES = (b"passphrase", b"mnemonic")
_PHRASE = rb"[a-z]{3,10}(?: [a-z]{3,10}){3,23}(?=[\r\n\"']|\Z)"
_CONTEXT_BYTES = 200
_RECORD_BYTES = 20_000


class _Value(NamedTuple):
    start: int
    end: int
    text: bytes
    quote: bytes


def find(view: View) -> Iterator[Span]:
    lower = view.lower
    if not any(stem in lower for stem in _STEMS):
        return
    done = 0
    for found in re.finditer(_NAME_END, lower):
        if found.start() < done:
            continue
        before = view.text[max(0, found.start() - _LONGEST_NAME) : found.start()]
        name_start = found.start() - len(before) + len(before.rstrip(_NAME_BYTES))
        meaning = _meaning(view, name_start, found.end())
        for span in _secrets_after(view, name_start, found.end(), meaning) if meaning else ():
            done = span.end
            yield span
    if b'"value"' in lower:
        yield from _values_before_names(view)


def _meaning(view: View, start: int, end: int) -> Meaning | None:
    name = view.text[start:end]
    if name.lower() in (b"key", b"token", b"password", b"seed") and view.text[start - 1 : start] == b" ":
        # The name has two words, as in `API key` or `next page token`.
        qualifier = re.search(rb"[A-Za-z]+ \Z", view.text[max(0, start - 16) : start])
        name = qualifier[0] + name if qualifier else name
    meaning = names.meaning(name)
    if meaning in (Meaning.KEY, Meaning.URL_PARAMETER):
        is_parameter = view.text[start - 1 : start] in (b"?", b"&", b"#", b";") and view.text[end : end + 1] == b"="
        is_listed_signature = (
            name.lower().endswith((b"sig", b"signature"))
            and b'"querystring"' in view.lower[max(0, start - 1000) : start]
        )
        if is_parameter or is_listed_signature:
            return Meaning.URL_PARAMETER
        return meaning if meaning is Meaning.KEY else None
    return meaning


def _secrets_after(view: View, name_start: int, name_end: int, meaning: Meaning) -> Iterator[Span]:
    separator = re.compile(_SEPARATOR).match(view.lower, name_end)
    is_loose = separator is None
    separator = separator or re.compile(_LOOSE_SEPARATOR).match(view.lower, name_end)
    if separator is None:
        return
    name = view.text[name_start:name_end]
    in_url = view.text[name_start - 1 : name_start] in (b"?", b"&") and separator[0] == b"="
    value = _value_at(view, separator.end(), in_url)
    if value is None or tokens.is_cut_short(view.text, value.start, value.end):
        return
    phrase = re.compile(_PHRASE).match(view.text, value.start) if name.lower().endswith(_PHRASE_NAMES) else None
    if phrase and not is_loose and _is_passphrase(name, phrase[0]):
        yield Span(*phrase.span(), _KINDS[meaning])
        return
    if re.fullmatch(rb"[\"']?\r?\n *- ", separator[0]) and not name.startswith(b"--"):
        return
    is_option = name.startswith(b"-") or name.lower() in (b"requirepass", b"masterauth", b"rootpw", b"bindpw")
    is_setter = name.lower().rpartition(b".")[2].startswith((b"set", b"with", b"pass"))
    is_other_call = separator[0].startswith(b"(") and not is_setter
    ends_the_line = re.compile(rb";?[ \t]{0,9}(?:[\r\n\"]|\Z)").match(view.text, value.end) is not None
    is_set_apart = value.quote in (b'"', b"'") or (name.isupper() and b"_" in name and ends_the_line)
    is_setting = is_loose and is_set_apart and not separator["words"] and meaning is Meaning.SECRET
    if is_other_call or (is_loose and not is_option and not is_setting):
        is_secret = _is_secret_in_prose(view, name_start, meaning, value)
    else:
        is_secret = _is_secret(view, name, name_start, meaning, value)
    # More values follow in a list, and where a plan shows the old value and the new.
    is_list = view.text[separator.end() : separator.end() + 1] == b"["
    following = (
        rb"[\"']\s{0,80}(?:,|->)\s{0,80}(?=[\"'])"
        if is_list
        else rb'"(?: -> |\s{0,9}\+?\n\s{0,80})(?="[^"\s]{1,200}"(?!\s{0,9}[:=]))'
    )
    while is_secret and value:
        value = _whole(view, value, in_url)
        yield Span(value.start, value.end, _KINDS[meaning])
        comma = re.compile(following).match(view.text, value.end)
        value = _value_at(view, comma.end(), in_url) if comma else None
        is_secret = value is not None and _is_secret(view, name, name_start, meaning, value)


def _value_at(view: View, at: int, in_url: bool) -> _Value | None:
    """Read as much of a value as is needed to judge it."""
    opening = re.compile(_OPENING).match(view.lower, at)
    assert opening, "every part of the pattern is optional"
    start = opening.end()
    quote = (opening["quote"] or b"")[:1]
    if quote:
        end = _closing_quote(view, opening.start("quote"), start, start + values.JUDGED_BYTES)
    else:
        end = _bare_end(view, start, start + values.JUDGED_BYTES, in_url)
    return _Value(start, end, view.text[start:end], quote) if end - start >= 4 else None


def _whole(view: View, value: _Value, in_url: bool) -> _Value:
    """Read the rest of a long value."""
    if len(value.text) < values.JUDGED_BYTES - 8:
        return value
    rest = re.compile(rb"[\w+/=.~%:|!*$-]*+" if in_url or not value.quote else rb"[^\s\"'`]*+").match(
        view.text, value.end
    )
    return value._replace(end=rest.end()) if rest else value


def _closing_quote(view: View, opened: int, start: int, limit: int) -> int:
    quote = view.text[opened : opened + 1]
    # A double quote before a comma or bracket may end the JSON string that the whole assignment stands in.
    for found in re.compile(quote + rb'|"(?=[,:}\]\s]|\Z)|[\r\n\0]').finditer(view.text, start, limit):
        # An odd width is a real quote after an escaped backslash.
        width = view.width(found.start())
        is_escaped = width > view.width(opened) and width % 2 == 0
        if not is_escaped:
            return found.start()
    return min(limit, len(view.text))


def _bare_end(view: View, start: int, limit: int, in_url: bool) -> int:
    found = re.compile(_BARE_VALUE + b"*+").match(view.text, start, limit)
    text = found[0] if found else b""
    next_field = re.search(rb"[&<>]|#/" if in_url else _NEXT_FIELD, text)
    if next_field:
        text = text[: next_field.start()]
    return start + len(text.rstrip(b",;.:)]}>\\"))


def _is_secret(view: View, name: bytes, name_start: int, meaning: Meaning, value: _Value) -> bool:
    text = value.text
    if value.quote and b" " in text:
        is_spaced_secret = _is_passphrase(name, text) or _is_password_with_spaces(meaning, text)
        return is_spaced_secret and not _is_source_code(value)
    if _is_source_code(value) or re.search(_PATTERN_OR_OPTION, text) or _is_an_id(view, name, name_start, value):
        return False
    if meaning is not Meaning.SECRET and meaning is not Meaning.PASSWORD and re.search(rb"[(){}<>']", text):
        return False
    if meaning is Meaning.URL_PARAMETER:
        return values.is_generated(text, 16) and not (
            values.is_uuid(text) and not name.lower().endswith((b"key", b"code"))
        )
    if meaning is Meaning.MENTION:
        return values.is_unmistakable(text) or (len(text) >= 32 and values.is_hex(text) and not values.is_uuid(text))
    if meaning is Meaning.KEY:
        # In a log or a record, a hexadecimal key is an id. Source code and headers seldom spell out one.
        is_literal = view.text.endswith((b' = "', b" = '", b" = b'", b' = b"', b' := "', b"from('"), 0, value.start)
        is_header = re.fullmatch(rb"(?:x|[A-Z]\w*)(?:-\w+)+-[Kk]ey", name) is not None
        is_hex_key = (is_literal or is_header) and len(text) in (32, 40, 48, 64) and values.is_hex(text)
        return values.is_unmistakable(text) or (is_hex_key and values.is_generated(text, 32))
    if meaning is Meaning.TOKEN:
        is_variable = name.isupper() and view.text[value.start - 1 : value.start] == b"=" and len(text) >= 10
        return values.is_generated(text, 10) or (is_variable and values.is_chosen(text)) or _is_login(text)
    if meaning is Meaning.PASSWORD:
        if not values.is_generated(text, 10) and not _is_made_up(view, name, value):
            return False
        context = view.lower[max(0, name_start - _CONTEXT_BYTES) : value.end + _CONTEXT_BYTES]
        is_for_a_service = name.startswith(b"-") or re.search(_SERVICE, context) is not None
        if values.names_test_account(context):
            return is_for_a_service and values.is_generated(text, 14)
        # A login that a browser recorded may be anyone's. One that is written down to be shared is a test account's.
        is_recorded = view.lower.rfind(b'"postdata"', max(0, name_start - _RECORD_BYTES), name_start) >= 0
        return is_for_a_service or is_recorded or values.is_generated_password(text)
    return values.is_generated(text, 8) or _is_made_up(view, name, value)


def _is_an_id(view: View, name: bytes, name_start: int, value: _Value) -> bool:
    """Tell whether a value names or checks something, though it stands after a credential's word."""
    text = value.text
    lower_name = name.lower()
    before = view.text[max(0, name_start - 2) : name_start]
    if before.endswith(b":") and view.text[name_start + len(name) : value.start] == b":":
        # A part of a longer name, such as an ARN.
        return True
    if values.is_uuid(text):
        return lower_name.endswith((b"auth", b"authentication", b"clienttoken", b"requesttoken"))
    if values.is_hex(text):
        is_checksum_of_a_name = before == b"::" or re.fullmatch(rb"\w/", before) is not None
        is_pod_checksum = len(text) == 40 and b"SPEC CHECKSUMS:" in view.text[max(0, name_start - 20_000) : name_start]
        is_pgp_fingerprint = len(text) == 40 and text.isupper() and lower_name == b"key"
        return is_checksum_of_a_name or is_pod_checksum or is_pgp_fingerprint
    if _is_in_list_of_names(view, name, name_start, value):
        return True
    is_next_in_a_list = b"_" in name and re.search(rb",| or ", view.text[name_start + len(name) : value.start])
    if is_next_in_a_list and re.fullmatch(rb"[a-z]{3,}(?:_[a-z0-9]{1,15}){2,}", text):
        return True
    is_named_an_id = lower_name.endswith((b"_id", b"-id")) or name.endswith(b"Id")
    return is_named_an_id and re.match(rb"[a-z]{2,8}[_/]", text) is not None


def _is_in_list_of_names(view: View, name: bytes, name_start: int, value: _Value) -> bool:
    """Tell whether a name and its value are only neighbours in a list of identifiers, as a source map has."""
    is_in_list = view.text.endswith(b'","', 0, name_start) and view.text.startswith(b'","', value.end)
    are_identifiers = re.fullmatch(rb'[\w$]+","[\w$]+', view.text[name_start : value.end]) is not None
    return is_in_list and are_identifiers and not name.isupper() and values.oddness(value.text) < 0.7


def _is_source_code(value: _Value) -> bool:
    text = value.text
    if value.quote:
        # The quote may be the end of a string, as in `"token=" + token + "&"`.
        is_between_strings = re.fullmatch(rb"(?s)[+,).;:}\]].*[+(,=:{\[.]", text) is not None
        return (is_between_strings and not re.fullmatch(rb"[\w+/=]+", text)) or bool(re.search(_STATEMENTS, text))
    is_minified = re.match(_MINIFIED, text) is not None and len(re.findall(rb"[,;(){}=]", text)) > 1
    return is_minified or re.search(_STATEMENTS, text) is not None or values.is_code(text)


def _is_made_up(view: View, name: bytes, value: _Value) -> bool:
    """Tell whether a value that is not generated can still only be a password."""
    text = value.text
    if not value.quote and re.fullmatch(
        rb"_*[a-z]+(?:[0-9]{0,3}(?:_[a-z]+|[A-Z][a-z]+))+(?:[0-9]|16|32|64|256)?|[a-z]+[0-9]|[A-Z0-9]+(?:_[A-Z0-9]+)+",
        text,
    ):
        is_identifier = view.text[value.start - 1 : value.start] != b"=" or not name.isupper()
        if is_identifier:
            return False
    # Google's passwords for a single app are sixteen letters, some of which fall into syllables.
    is_app_password = re.fullmatch(rb"[a-z]{16}", text) is not None and values.oddness(text) >= 0.3
    if is_app_password or values.is_chosen(text):
        return True
    is_variable = name.isupper() and view.text[value.start - 1 : value.start] == b"=" and not text.isupper()
    is_phrase = re.fullmatch(rb"[A-Za-z]+(?:-[A-Za-z]+){3,}", text) is not None and not re.search(
        _NAME_END, text.lower()
    )
    is_word = len(text) >= 8 and re.fullmatch(rb"[A-Za-z0-9-]+", text) is not None
    return (is_phrase or (is_variable and is_word)) and not values.is_placeholder(text)


def _is_passphrase(name: bytes, text: bytes) -> bool:
    """Tell whether a quoted value with spaces is a secret, and not a label or a message."""
    if values.is_placeholder(text) or values.is_reference(text):
        return False
    if len(text) >= 32 and text.count(b" ") < len(text) / 12 and values.oddness(text) >= 0.8:
        return True
    is_phrase = name.lower().endswith(_PHRASE_NAMES) or name.isupper()
    words = rb"[a-z]{3,10}(?: [a-z]{3,10}){3,}"
    return (
        is_phrase and re.fullmatch(words, text) is not None and not re.search(rb"pass|secret|token|key|the |not ", text)
    )


def _is_password_with_spaces(meaning: Meaning, text: bytes) -> bool:
    """Tell whether a few quoted words are a password: one that is generated, or made up for a service."""
    words = text.split()
    if meaning not in (Meaning.SECRET, Meaning.PASSWORD) or len(words) > 6 or not text.isascii():
        return False
    if text != text.strip() or values.is_template(text) or re.search(_PATTERN_OR_OPTION, text):
        return False
    if any(values.is_generated_password(word) and not values.is_code(word) for word in words):
        return True
    # A label's digits stand apart, as in `At least 8 characters`.
    mixed = [word for word in words if re.search(rb"[A-Za-z][0-9]|[0-9][!#$&*@]", word)]
    joined = b"".join(words)
    if not mixed or not values.is_chosen(joined):
        return False
    is_made_up = any(values.is_chosen(word) or not re.search(rb"[A-Za-z]", word) for word in mixed)
    return (len(mixed) > 1 and values.is_generated_password(joined)) or (meaning is Meaning.SECRET and is_made_up)


def _is_login(text: bytes) -> bool:
    found = re.fullmatch(rb"[\w.@-]{2,40}:([^:/]{8,})", text)
    return found is not None and values.is_chosen(found[1]) and not values.is_reference(text)


def _is_secret_in_prose(view: View, name_start: int, meaning: Meaning, value: _Value) -> bool:
    text = value.text
    is_password = meaning in (Meaning.SECRET, Meaning.PASSWORD)
    may_hold_brackets = is_password and len(text) >= 14 and values.oddness(text) >= 0.9 and not _is_source_code(value)
    if re.search(rb"\s" if may_hold_brackets else rb"[\s(){}\[\]<>,;]", text):
        return False
    if values.is_code(text) or re.match(rb"[A-Za-z_]{2,20}=[^=]", text):
        return False
    name = re.compile(rb"[\w.-]{0,64}").match(view.lower, name_start)
    if name is None or name[0] in (b"auth", b"authentication", b"session") or text.startswith(b"--"):
        return False
    if view.lower.endswith((b" for ", b" user "), 0, value.start) or _is_an_id(view, name[0], name_start, value):
        return False
    if meaning in (Meaning.KEY, Meaning.MENTION, Meaning.URL_PARAMETER):
        return values.is_unmistakable(text)
    if meaning is Meaning.TOKEN:
        return values.is_generated(text, 16) and values.oddness(text) >= 0.55
    context = view.lower[max(0, name_start - _CONTEXT_BYTES) : value.end + _CONTEXT_BYTES]
    if meaning is Meaning.PASSWORD and values.names_test_account(context):
        return False
    return values.is_generated_password(text)


def _values_before_names(view: View) -> Iterator[Span]:
    pair = rb'"value"\s{0,9}:\s{0,9}"([^"\s]{8,}+)"\s{0,80},\s{0,80}"(?:name|key)"\s{0,9}:\s{0,9}"([\w.-]{1,64})"'
    for found in re.finditer(pair, view.text):
        meaning = names.meaning(found[2])
        value = _Value(found.start(1), found.end(1), found[1][: values.JUDGED_BYTES], b'"')
        if (
            meaning
            and meaning is not Meaning.URL_PARAMETER
            and _is_secret(view, found[2], found.start(), meaning, value)
        ):
            yield Span(value.start, value.end, _KINDS[meaning])
