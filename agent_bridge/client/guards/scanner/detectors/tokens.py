"""Tokens that are known by a prefix.

The public list in `token_list` wants each token at its exact length. These forms are looser, so that they also find a
token that a log has cut short or that its issuer has made longer, and they add some that the list lacks.
"""

import re
from collections.abc import Iterator

from .. import sieves
from ..findings import Span
from ..views import View
from . import values

# What it is, the prefixes that it can have, and the rest of it. A group in the rest is the only part that is masked.
_TOKENS = (
    ("an AWS access key", "AKIA ASIA", rb"[0-9A-Z]{16}(?![0-9A-Za-z+/])"),
    ("a GitHub token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", rb"\w{30,}+"),
    ("a GitLab token", "glpat-", rb"[\w-]{20,}+(?>\.[\w-]++)*+"),
    ("a Slack token", "xoxa- xoxb- xoxc- xoxe- xoxp- xoxr- xoxs- xapp-", rb"[0-9][\w-]{10,}+"),
    ("a Slack webhook", "hooks.slack.com/services/", rb"[\w/]{20,}+"),
    ("a Discord webhook", "discord.com/api/webhooks/ discordapp.com/api/webhooks/", rb"[0-9]{10,24}/([\w-]{30,}+)"),
    ("a Telegram bot's token", "api.telegram.org/bot", rb"([0-9]{6,12}:[\w-]{30,}+)"),
    ("a Teams webhook", "webhook.office.com/webhookb2/", rb"([\w@/-]{70,}+)"),
    ("a key in a URL", "infura.io/v3/ alchemy.com/v2/", rb"([\w-]{30,}+)"),
    ("a Stripe key", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", rb"[0-9A-Za-z+/]{16,}+"),
    ("a model provider's API key", "sk-", rb"(?:(?:ant|proj|or|svcacct|admin)-[\w-]{20,}+|[0-9A-Za-z]{32,}+)"),
    ("a model provider's API key", "gsk_ xai- r8_", rb"[0-9A-Za-z]{36,}+"),
    ("a Google credential", "AIza", rb"[\w-]{35,}+"),
    ("a Google credential", "ya29. GOCSPX- 1//0", rb"[\w-][\w.-]{19,}+"),
    ("a package registry's token", "npm_ hf_", rb"[0-9A-Za-z]{30,}+"),
    ("a package registry's token", "pypi-AgE dckr_pat_", rb"[\w-]{24,}+"),
    ("a Firebase server key", "AAAA", rb"[\w-]{7}:APA91b[\w-]{100,}+"),
    ("a Mailgun key", "key-", rb"(?<![_-]key-)[0-9a-f]{32}(?![\w.-])"),
    ("a Kubernetes token", "bearer.authorization.k8s.io.", rb"([\w-]{20,}+)"),
    ("a Zapier webhook", "hooks.zapier.com/hooks/catch/", rb"[0-9]{4,12}/(\w{6,}+)"),
    ("a SendGrid key", "SG.", rb"[\w-]{20,40}+\.[\w-]{20,}+"),
    ("a Vault token", "hvs. hvb.", rb"[\w-]{24,}+"),
    ("a service's token", "sgp_ sbp_ sb_secret_ sq0atp- sq0csp- tskey- figd_ ATATT3 dp.st. ntn_", rb"[\w.=-]{30,}+"),
)
# The pattern consumes whatever begins like one, so that it is not tried again from inside.
_JWT = rb"eyJ[\w-]{8,}+(\.[\w-]*+\.[\w-]{8,}+(?:\.[\w-]++\.[\w-]++)?)?"
_TELEGRAM = rb"(?<![0-9])[0-9]{8,10}:AA[\w-]{32,}+"
# Many issuers say in a token's prefix what it is. Those before these prefixes mark public keys and ids.
_MARKS = (b"_live_", b"_prod_", b"_secret_", b"_sk_", b"_pat_", b"_api_")
_MARKED = rb"(?<![\w/+.-])(?!(?:pk|pub|public|cs|pi|seti|client|ppk)_)[a-z]{2,12}(?:%s)([0-9A-Za-z]{24,}+)(?![\w-])"
_BEFORE_AN_ID = (b"/", b"-", b'Id": "', b'S3Key": "', b"Id=")
_PLACEHOLDER = rb"(?i)x{8}|0{16}|your|placeholder|redacted|example[_-]|[_-](?:here|key|token)\b"


def find(view: View) -> Iterator[Span]:
    text = view.text
    words = _WORDS.found_in(text)
    for kind, prefix, pattern in _BY_PREFIX:
        if prefix in words:
            for found in re.finditer(pattern, text):
                # AWS's manuals use such ids for all kinds of things. One that stands alone is someone trying the guard.
                is_example_id = found[0].endswith(b"EXAMPLE") and text.endswith(_BEFORE_AN_ID, 0, found.start())
                if not is_example_id and not re.search(_PLACEHOLDER, found[0]):
                    yield Span(*found.span(found.lastindex or 0), kind)
    if not words.isdisjoint(_MARKS):
        for found in re.finditer(_MARKED % b"|".join(_MARKS), text):
            if values.is_unmistakable(found[1]):
                yield Span(*found.span(), "a service's token")
    if b":AA" in text:
        yield from (Span(*found.span(), "a Telegram bot's token") for found in re.finditer(_TELEGRAM, text))
    if b"eyJ" in text:
        yield from (Span(*found.span(), "a JSON Web Token") for found in re.finditer(_JWT, text) if found[1])


def is_cut_short(text: bytes, start: int, end: int) -> bool:
    """Tell whether a value is only a token's harmless beginning, as a log or a manual shows it."""
    is_beginning = end - start <= 16 or (text.startswith(b"eyJ", start) and text.count(b".", start, end) < 2)
    is_header_alone = end - start <= 100 and text.startswith(b"eyJhbGci", start) and b"." not in text[start:end]
    return is_header_alone or (is_beginning and text.startswith((b"...", "…".encode()), end))


def _at_word_start(prefix: bytes) -> bytes:
    # With the prefix first, the search can skip to it.
    literal = re.escape(prefix)
    return literal + rb"(?<![0-9A-Za-z]" + literal + b")"


_BY_PREFIX = [
    (kind, prefix, _at_word_start(prefix) + rest)
    for kind, prefixes, rest in _TOKENS
    for prefix in prefixes.encode().split()
]
_WORDS = sieves.Words([*_MARKS, *(prefix for _, prefix, _ in _BY_PREFIX)])
