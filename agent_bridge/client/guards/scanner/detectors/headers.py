"""HTTP's own credentials: Authorization headers, and cookies in headers, lists and jars."""

import binascii
import re
from collections.abc import Iterator

from ..findings import Span
from ..views import View
from . import tokens, values

_AUTHORIZATION = "an Authorization header"
# From a header's name to its value: on the wire, in a map, as a pair of fields, or as an argument.
_TO_VALUE = (
    rb"(?:[\"'],?\s{0,80}+[\"']?value[\"']?\s{0,9}[:=]|[\"'`*\]]{0,3}[ \t]{0,40}+(?:=>|[:=,(])|[ \t\"])"
    rb"\*{0,2}[ \t]{0,40}+(?:\r?\n[ \t]{1,40}+)?(?P<list>[\[(]\s{0,80}+)?(?:[b$]?[\"'`])?"
)
_CREDENTIAL = rb"[\w.~+/=:|%!$*-]"
_SCHEME = rb"(?:(?P<scheme>[a-z][\w-]{1,20})[ +]{1,9}(?:bearer )?(?:(?:token|key|apikey)=\"?)?)?"
_SIGNED_PARAMETER = rb"(?<![a-z])(?:response|signature|mac|sig)=\"?([\w+/=%-]{16,}+)"
_COOKIE = rb"[ \t]{0,9}([^\s=;,\"'`]{1,100}+)=(\"\"(?=;)|\"[^\s\";,]{1,4096}+\"|\{[^\n{}]{0,400}+\}|[^\s;,\"'`]*+)"
_COOKIE_FLAGS = rb"(?i:(?:, [0-9]{2}[ -][^;\n\"]{10,30})?(?>; ?(?:secure|httponly|partitioned)\b)*+)"
_NOT_CREDENTIALS = (
    rb"(?:path|domain|expires|max-age|samesite|priority|version)\Z|_ga|_gid|_gcl|_fb[pc]|__utm|_hj|_pk_|_uet|_cl[cs]k|ajs_|amp_|mp_"
    rb"|optanon|.*consent|.*(?:theme|locale|lang|timezone|variant|bucket|experiment|visitor|anonymous|device_?id|cart)"
)
_SESSION_NAME = rb"sess|sid\b|auth|token|jwt|remember|login|identity"
# A cookie without its header is known by the attributes after it, or by the object that prints it.
_ATTRIBUTE = rb"; ?(?:path=/|httponly|samesite=|max-age=)"
_BEFORE_ATTRIBUTE = (
    rb"(?<![\w.-])([\w.-]{1,100}+)=([^\s;,\"'`]{8,1000}+)(?=;[^\n]{0,100}?(?:path=/|httponly|samesite=))"
)
_OBJECT = (
    rb"cookie\b[^\n]{0,40}?\bname ?[:=] ?[\"']?([\w.-]{1,100}+)[\"']?,?\s{1,20}value ?[:=] ?[\"']?([^\s\"',;})]++)"
)
_CONSTRUCTOR = rb"cookie\([\"']([\w.-]{1,100}+)[\"'], ?[\"']([^\s\"']++)"
_JAR_LINE = rb"\t(?:TRUE|FALSE)\t[0-9]{1,20}\t([^\t\n]{1,100})\t([^\s\"]++)"


def find(view: View) -> Iterator[Span]:
    lower = view.lower
    if b"authorization" in lower:
        yield from _authorizations(view)
    if b"bearer" in lower:
        for found in re.finditer(rb"bearer[ +]{1,9}(" + _CREDENTIAL + b"++)", lower):
            start, end = _trimmed(view, found)
            if values.is_generated(view.text[start:end], 16):
                yield from _credential(view, b"bearer", start, end)
    if b"Basic " in view.text:
        for found in re.finditer(rb"Basic ([A-Za-z0-9+/]{12,}+={0,2})", view.text):
            if _basic_password(found[1]):
                yield from _credential(view, b"basic", *found.span(1))
    if b"cookie" in lower or b" -b " in lower:
        yield from _cookie_headers(view)
        yield from _cookie_collections(view)
        for found in re.finditer(_OBJECT, lower):
            yield from _cookie(view, found[1], *found.span(2), "a cookie")
        for found in re.finditer(_CONSTRUCTOR, lower):
            yield from _cookie(view, found[1], *found.span(2), "a cookie")
    if b"=" in lower and b";" in lower and re.search(_ATTRIBUTE, lower):
        for found in re.finditer(_BEFORE_ATTRIBUTE, lower):
            if re.search(_SESSION_NAME, found[1]):
                yield from _cookie(view, found[1], *found.span(2), "a cookie")
    if b"E\t" in view.text:
        for found in re.finditer(_JAR_LINE, view.text):
            yield from _cookie(view, found[1], *found.span(2), "a cookie")


def _trimmed(view: View, found: re.Match[bytes]) -> tuple[int, int]:
    """Return the span of the last group, without the punctuation of a sentence."""
    start, end = found.span(found.re.groups)
    return start, start + len(view.text[start:end].rstrip(b".:!*"))


def _authorizations(view: View) -> Iterator[Span]:
    header = b"authorization" + _TO_VALUE + _SCHEME + b"(" + _CREDENTIAL + b"++)"
    for found in re.finditer(header, view.lower):
        scheme = found["scheme"] or b""
        if re.search(rb"::[a-z]{0,30}\Z", view.lower[max(0, found.start() - 32) : found.start()]) and not scheme:
            # The name of a type, and not of a header.
            continue
        if scheme in (b"digest", b"oauth", b"signature", b"hawk", b"sharedaccesssignature") or scheme.startswith(
            b"aws4"
        ):
            parameters = view.lower[found.start() : found.start() + 600].partition(b"\n")[0]
            for parameter in re.finditer(_SIGNED_PARAMETER, parameters):
                yield Span(found.start() + parameter.start(1), found.start() + parameter.end(1), _AUTHORIZATION)
            if re.match(rb"\w+=[^=]", view.lower[found.start(3) : found.end() + 1]):
                continue
        yield from _credential(view, scheme, *_trimmed(view, found))


def _credential(view: View, scheme: bytes, start: int, end: int) -> Iterator[Span]:
    value = view.text[start:end]
    password = _basic_password(value) if scheme == b"basic" else None
    if tokens.is_cut_short(view.text, start, end):
        return
    if password:
        if not values.is_placeholder(password):
            yield Span(start, end, _AUTHORIZATION, copies=(value, password))
    elif scheme in (b"bearer", b"basic", b"token", b"apikey", b"api-key", b"bot", b"ssws", b"jwt"):
        if values.is_generated(value, 8) or (len(value) >= 12 and values.is_chosen(value)):
            yield Span(start, end, _AUTHORIZATION)
    elif (not scheme and len(value) >= 20 and value.isdigit()) or (
        values.is_generated(value, 16)
        and not (values.is_uuid(value) and scheme in (b"user", b"id", b"for", b"request"))
    ):
        yield Span(start, end, _AUTHORIZATION)


def _basic_password(encoded: bytes) -> bytes | None:
    try:
        login = binascii.a2b_base64(encoded + b"==")
    except binascii.Error:
        return None
    found = re.fullmatch(rb"([ -9;-~]*+):([ -~]*+)", login)
    # Some services take the key as the user's name, with no password.
    return None if found is None else found[2] if len(found[2]) > 1 else found[1]


def _cookie_headers(view: View) -> Iterator[Span]:
    at = 0
    for header in re.finditer(b"cookies?" + _TO_VALUE + rb"| -b \$?[\"']?", view.lower):
        if header.start() < at:
            continue
        at = header.end()
        following = _COOKIE_FLAGS + (rb"(?:[;,]|[\"']\s{0,80},\s{0,80}[\"'])" if header["list"] else rb"[;,]")
        while True:
            pair = re.compile(_COOKIE).match(view.text, at)
            if pair is None:
                break
            value = pair[2].rstrip(b")]>")
            start = pair.start(2) + value.startswith(b'"')
            if not value.startswith((b"{", b"=")):
                yield from _cookie(view, pair[1], start, start + len(value.strip(b'"')), "a Cookie header")
            at = pair.end()
            separator = re.compile(following).match(view.text, at)
            if separator is None:
                break
            at = separator.end()


def _cookie_collections(view: View) -> Iterator[Span]:
    """Find the cookies in a HAR file or a browser's saved state, which list each one again."""
    opening = rb"cookies[\"']?\s{0,9}[:=]\s{0,9}"
    field = rb"[\"']?\s{0,9}:\s{0,9}[\"']"
    for cookies in re.finditer(opening + rb"\[\s{0,80}\{(?>[^}]++|\}(?!\s{0,80}\]))*+", view.lower):
        pair = rb"(?:name%s([^\"']{0,100})[\"'],\s{0,80}[\"']?)?value%s([^\"'\s]++)" % (field, field)
        for found in re.compile(pair).finditer(view.lower, *cookies.span()):
            yield from _cookie(view, found[1] or b"", *found.span(2), "a cookie")
    for cookies in re.finditer(opening + rb"\{[^}]*+", view.lower):
        for found in re.compile(rb"[\"']([\w.-]{1,100})%s([^\"'\s]++)" % field).finditer(view.lower, *cookies.span()):
            yield from _cookie(view, found[1], *found.span(2), "a cookie")
    if b'"value"' in view.lower:
        reversed_pair = (
            rb'"value"\s{0,9}:\s{0,9}"([^"\n]*+)"\s{0,80},\s{0,80}"(?:name|key)"\s{0,9}:\s{0,9}"(?:set-)?cookie"'
        )
        for header in re.finditer(reversed_pair, view.lower):
            for found in re.compile(_COOKIE).finditer(view.text, *header.span(1)):
                yield from _cookie(view, found[1], *found.span(2), "a Cookie header")


def _cookie(view: View, name: bytes, start: int, end: int, kind: str) -> Iterator[Span]:
    value = view.text[start:end]
    name = name.lower()
    is_session = re.search(_SESSION_NAME, name) is not None
    holds_settings = value.startswith((b"%7B", b"%5B", b"consent"))
    if not is_session and (holds_settings or re.match(_NOT_CREDENTIALS, name)):
        return
    if values.is_generated(value, 8 if is_session else 16) or (
        is_session and len(value) >= 10 and values.is_chosen(value)
    ):
        yield Span(start, end, kind)
