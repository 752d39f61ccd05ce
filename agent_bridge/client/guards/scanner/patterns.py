"""Where the secrets are in a text.

Each finder first looks for a plain word, so that an ordinary message compiles none of these patterns.
A span never splits a JSON escape or takes in a string's quotes, so masking it leaves JSON valid.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

MASK = "[REDACTED]"


class Span(NamedTuple):
    start: int
    end: int
    kind: str
    never: bool = False
    """No approval lets it go."""


# What it is, the words one of which it holds, and its form.
_TOKENS = (
    ("an AWS access key", ("AKIA", "ASIA"), r"(?:AKIA|ASIA)[0-9A-Z]{16}\b"),
    ("a GitHub token", ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), r"(?:gh[pousr]|github_pat)_\w{30,}"),
    ("a GitLab token", ("glpat-",), r"glpat-[\w.-]{20,}"),
    ("a Slack token", ("xox", "xapp-"), r"(?:xox[abeprs]|xapp)-[0-9][\w-]{10,}"),
    ("a Slack webhook", ("hooks.slack.com",), r"hooks\.slack\.com/services/[\w/]{20,}"),
    ("a Stripe key", ("k_live_", "k_test_", "whsec_"), r"(?:[sr]k_(?:live|test)|whsec)_[0-9A-Za-z]{16,}"),
    ("a model provider's API key", ("sk-",), r"sk-(?:(?:ant|proj|or|svcacct|admin)-[\w-]{20,}|[0-9A-Za-z]{32,})"),
    ("a Google credential", ("AIza", "ya29.", "GOCSPX-"), r"(?:AIza[\w-]{35}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,})"),
    ("a package registry's token", ("npm_", "pypi-", "hf_"), r"(?:(?:npm|hf)_[0-9A-Za-z]{30,}|pypi-AgE[\w-]{40,})"),
    ("a SendGrid key", ("SG.",), r"SG\.[\w-]{20,}\.[\w-]{20,}"),
    ("a JSON Web Token", ("eyJ",), r"eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]{8,}"),
)
# In JSON, a token may come straight after the letter of an escape, as in `\n`.
_WORD_START = r"(?:(?<![0-9A-Za-z])|(?<=\\[nrt])|(?<=%20)|(?<=%3D))"
_KEY_TEXT = r"(?:[\w+/=\s:,-]|\\+[nr/])"
_PRIVATE_KEY = (
    r"-----BEGIN[A-Z0-9 ]* PRIVATE KEY(?: BLOCK)?-----"
    rf"(?:[^{{}}]{{0,20000}}?-----END[A-Z0-9 ]* PRIVATE KEY(?: BLOCK)?-----|{_KEY_TEXT}*+)"
    rf"|Private-Lines: [0-9]+{_KEY_TEXT}*+"
)
_STRING = r'(?:[^"\\]|\\.)*+'
_QUOTE = r"""(?:\\*["'`])?"""
# Colour codes and Markdown, which may stand around a header's name.
_DRESSING = r"(?:(?:\x1b|\\+u001[bB])\[[0-9;]*m|\*\*)*"
_HEADER_NAME = r"(?P<name>(?:proxy[-_])?authorization|(?:set[-_])?cookie)"
# A value runs to the end of its line or string. Quotes inside it are those of a parameter, or of JSON in a cookie.
_HEADER_VALUE = (
    r"""(?P<value>(?:[= ]\\*"[\w/][^"\\\r\n]*+\\*"|=\\*"\\*"(?=;)|=\{[^\r\n{}]*+\}|[^\r\n"'`\\]|\\+[/u])++)"""
)
_OPENING = rf"\s?[ \t]*{_DRESSING}\[?\s*(?:b(?=['\"]))?{_QUOTE}"
_HEADERS = (
    # As on the wire, in a log, after curl -H, or as a key in JSON or code.
    rf"(?:{_WORD_START}|(?<=[0-9]m)){_HEADER_NAME}{_DRESSING}"
    rf"(?:{_QUOTE}\]?[ \t]*(?:=>|[:=])|[\"'],){_DRESSING}{_OPENING}{_HEADER_VALUE}",
    # As in a HAR file, in either order, and as a program prints such a pair.
    rf'"(?:name|key)"\s*:\s*"{_HEADER_NAME}"\s*,\s*"value"\s*:\s*"(?P<value>{_STRING})"',
    rf'"value"\s*:\s*"(?P<value>{_STRING})"\s*,\s*"(?:name|key)"\s*:\s*"{_HEADER_NAME}"',
    rf"{_HEADER_NAME}(?:\\+\"|'),\s*{_QUOTE}value{_QUOTE}:\s*{_QUOTE}{_HEADER_VALUE}",
    rf"\s--{_HEADER_NAME}[ =]{_QUOTE}{_HEADER_VALUE}",
)
# The strings after the first, where a header has a list of them.
_NEXT_VALUE = rf"""\\*["']\s*,\s*\\*["']{_HEADER_VALUE}"""
_CURL_COOKIES = rf"""\s-b \$?\\*["']{_HEADER_VALUE}"""
_CREDENTIAL = r"(?:[\w.~+/=:|%-]|\\+[/u])"
# A word of prose, as in `Authorization: Bearer tokens expire`, is short and has only letters of one case.
_NOT_A_WORD = r"(?!(?-i:[A-Z]?[a-z-]{1,15}|[A-Z]{1,15})[.:]?(?![\w.~+/=:|%-]))"
_CREDENTIALS = (
    r"(?:digest|oauth|aws4-[\w-]+|signature|hawk) +(\w+=.+)",
    r"(?:(?:bearer|basic|token|negotiate|ntlm|apikey|api-key|ssws|dpop|bot|jwt) +)++"
    rf'(?:token=)?(?:\\*")?{_NOT_A_WORD}({_CREDENTIAL}+)',
    # Without a scheme it has to look like a credential, and not like a date.
    rf"(?![0-9]{{4}}-[0-9]{{2}}-)((?={_CREDENTIAL}*[0-9]){_CREDENTIAL}{{16,}})",
)
_BEARER = rf"{_WORD_START}Bearer +((?={_CREDENTIAL}*[0-9]){_CREDENTIAL}{{20,}})"
_COOKIE_PAIR = r"""(?:^|;\s*|\\n)([^\s=;\\]+)=(?:\\*")?((?:\{[^{}]*\}|[^\s;"\\]|\\+[/u])+)"""
_COOKIE_ATTRIBUTES = ("path", "domain", "expires", "max-age", "samesite", "priority", "version", "secure", "httponly")
_PLACEHOLDER = (
    r"(?i)[<${*…]|\[[a-z ]+\]|%s|(?:x+|\.+|null|none|nil|undefined|missing|empty|deleted|redacted|changeme|expired"
    r"|required|invalid|disabled|enabled|true|false|(?:(?:your|my|the|an?|access|auth|api)[_-]?)*(?:token|key|jwt|secret|value)(?:[_-]?here)?)\W*$"
)
_ENV_SECRET = (
    r'(?m)(?:^|(?<=\\n)|(?<="))[ \t]*+(?:export |- )?(?!(?:[A-Z0-9]+_)*(?:TEST|QA|DEMO|EXAMPLE)[_=])(?:'
    r"[A-Z0-9_]*(?:SECRET|TOKEN|(?:API|ACCESS|SECRET|PRIVATE|SIGNING|ENCRYPTION)_?KEY(?:_BASE)?"
    r"|(?:DB|DATABASE|POSTGRES|MYSQL|REDIS|SMTP|ROOT)_?PASS(?:WORD)?)"
    rf"""={_QUOTE}([^\s"'\\]{{6,}})|[A-Z0-9_]+={_QUOTE}\w[\w+]*://[^\s:/@"]*:([^\s@"'\\]+)@)"""
)
_DASHBOARD_LINK = r"(?:127\.0\.0\.1:[0-9]+|localhost:7879)\\?/?\?t=((?![0-9]+\b)[\w-]{16,})"


def find(text: str) -> Iterator[Span]:
    for kind, words, pattern in _TOKENS:
        if any(word in text for word in words):
            yield from (Span(*found.span(), kind) for found in re.finditer(_WORD_START + pattern, text, re.ASCII))
    if "PRIVATE KEY" in text or "Private-Lines" in text:
        yield from (Span(*found.span(), "a private key") for found in re.finditer(_PRIVATE_KEY, text))
    lower = text.lower()
    if "authorization" in lower or "cookie" in lower:
        yield from _headers(text)
    if "Bearer " in text:
        for found in re.finditer(_BEARER, text):
            yield from _unless_placeholder(found, 1, 0, "an Authorization header")
    if "curl " in text and " -b " in text:
        for found in re.finditer(_CURL_COOKIES, text):
            yield from _cookies(found)
    if '"cookies"' in text:
        yield from _cookie_lists(text)
    if "=" in text and any(word in text for word in ("SECRET", "TOKEN", "KEY", "PASS", "://")):
        for found in re.finditer(_ENV_SECRET, text):
            yield from _unless_placeholder(found, found.lastindex or 0, 0, "a line of a .env file")
    if "?t=" in text:
        for found in re.finditer(_DASHBOARD_LINK, text):
            yield Span(*found.span(1), "the dashboard's link", never=True)


def is_env_file(name: str) -> bool:
    base = name.replace("\\", "/").rpartition("/")[2].lower()
    template = base.endswith((".example", ".sample", ".template", ".dist"))
    return not template and (base.startswith(".env.") or base.endswith((".env", ".envrc")))


def env_values(text: str) -> Iterator[Span]:
    """Everything in a .env file but the names: comments and continued lines hold secrets too."""
    for found in re.finditer(r"(?m)^(?:[#\s]*(?:export )?[\w.]{1,60}[ \t]*=(?!=|\s*$))?([^\r\n]+)", text):
        if found[1] != MASK:
            yield Span(*found.span(1), "a .env file")


def _headers(text: str) -> Iterator[Span]:
    for pattern in _HEADERS:
        for header in re.finditer(pattern, text, re.IGNORECASE):
            value, at = header["value"], header.start("value")
            if header["name"].lower().endswith("cookie"):
                yield from _cookies(header)
                last = header if "[" in text[header.end("name") : at].replace("\x1b[", "") else None
                while last and (last := re.compile(_NEXT_VALUE).match(text, last.end())):
                    yield from _cookies(last)
            elif found := next(filter(None, (re.match(form, value, re.IGNORECASE) for form in _CREDENTIALS)), None):
                yield from _unless_placeholder(found, 1, at, "an Authorization header")


def _cookies(header: re.Match[str]) -> Iterator[Span]:
    for pair in re.finditer(_COOKIE_PAIR, header["value"]):
        if pair[1].lower() not in _COOKIE_ATTRIBUTES:
            yield from _unless_placeholder(pair, 2, header.start("value"), "a Cookie header")


def _cookie_lists(text: str) -> Iterator[Span]:
    """A HAR file, and a browser's saved state, list each cookie again."""
    for cookies in re.finditer(rf'"cookies"\s*:\s*\[(?:"{_STRING}"|[^"\]])*+', text):
        for found in re.finditer(rf'"value"\s*:\s*"({_STRING})"', cookies[0]):
            yield from _unless_placeholder(found, 1, cookies.start(), "a cookie")
    for cookies in re.finditer(rf'"cookies"\s*:\s*\{{(?:"{_STRING}"|[^"}}])*+', text):
        for found in re.finditer(rf'"{_STRING}"\s*:\s*"({_STRING})"', cookies[0][len('"cookies"') :]):
            yield from _unless_placeholder(found, 1, cookies.start() + len('"cookies"'), "a cookie")


def _unless_placeholder(found: re.Match[str], group: int, offset: int, kind: str) -> Iterator[Span]:
    if found[group] and not re.match(_PLACEHOLDER, found[group]):
        yield Span(offset + found.start(group), offset + found.end(group), kind)
