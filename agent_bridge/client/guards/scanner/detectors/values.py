"""Telling a secret from the other things that stand where one could: words, code, paths and placeholders."""

import re
from functools import lru_cache

JUDGED_BYTES = 200
"""How much of a value is looked at."""

# For each letter, those that often follow it in English words and in identifiers.
_FOLLOWERS = (
    "a:bcdfgiklmnprstuvwxy b:aeijlorsuy c:acehiklorstuy d:abdeilorsuy e:abcdefgilmnpqrstvwxy f:aefilortuy "
    "g:aeghilnorsu h:aeiortuy i:abcdefgklmnoprstvxz j:aeosu k:aeins l:adefilostuy m:abeilmopsuy n:acdefgiklnostuvy "
    "o:abcdfgiklmnoprstuvwx p:aehiloprstuy q:lu r:acdegiklmnorstuvy s:acehiklmopqstuwy t:acehilmoprstuwy "
    "u:abcdefgilmnprst v:aeio w:adehinors x:aceipt y:eimnopst z:aeio"
)
_COMMON_PAIRS = frozenset((row[0] + letter).encode() for row in _FOLLOWERS.split() for letter in row[2:])
_PIECE = rb"[A-Z]?[a-z]++|[A-Z]+(?![a-z])|[0-9]++|[^\w\s./:=-]"
_UUID = rb"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_TEMPLATE = (
    rb"\$\{|\$\(|\{\{|<%|%\(\w+\)|#\{|\{[\w.\[\]]*\}|\A<[\w .:/|@-]+>?\Z|<[\w -]+>|\A%\w+%?\Z"
    rb"|\A[@_]{1,2}[A-Z_]+[@_]{1,2}\Z"
    rb"|\A\$(?:[A-Z_][A-Z0-9_]*|[a-z_][a-z_]*[0-9]?|[a-z]+(?:[A-Z][a-z]+)+|env:\w+|[0-9])(?:\Z|[./:\[-])"
    rb"|\A\[[A-Za-z _-]+\]?\Z"
    rb"|\*{3}|\.{3}|\xe2\x80[\xa6\xa2]|[xX]{6}|\A0{8}[0-]*\Z|#{4}|\A%[sdvr]|(?i:redacted|\[filtered)"
    rb"|(?i:abcdefghijklmnop|\A(?:0?123456789|abc123|abcd1234)[0-9a-f]*\Z)|\AENC[(\[]"
)
_PLACEHOLDER_WORD = (
    rb"your|example|sample|change.?(?:me|it|this)|placeholder|dummy|fake|mock|test|demo|invalid|expired|wrong|replace"
    rb"|insert|here\b|todo|xxx|not.?(?:a|so|real|set|secure|for)|insecure|foo|bad[_-]|some[_-]|masked|hidden|removed|unset"
)
_DEFAULT_WORD = (
    rb"(?:(?:my|the|an?|new|old|db|dev|local|app|api|user|access|auth|client|root|admin|super|top)[_-]?){0,3}"
    rb"(?:pass(?:w(?:or)?d|phrase)?|pwd|secret|token|key|jwt|value|root|admin|user(?:name)?|guest|postgres|mysql|redis"
    rb"|null|none|nil|undefined|true|false|yes|no|on|off|string|required|optional|missing|empty|deleted|disabled|enabled"
    rb"|default|development|anonymous|x+|x-oauth-basic)(?:[_-]?(?:key|value|token))?"
)
_REFERENCE = (
    rb"[a-z][a-z0-9+]{1,15}://|(?:arn|urn|vault|env|file|classpath|ref|sha[0-9]*|md5|pbkdf2\w*):|sha[0-9]+-|\$(?:2[aby]|argon2\w*|[156y])\$"
    rb"|pbkdf2_|(?:ssh|ecdsa)-\w+|pk_(?:live|test)_|(?:~|\.{1,2}|[A-Za-z]:)[/\\]|/[a-z][a-z_.-]+/|projects/|[\w.+-]+@[\w-]+\.[a-z.]+\Z"
    rb"|[\w./-]+\.(?:json|pem|key|txt|ya?ml|p12|jks|crt|py|js|ts|html?|png|jpe?g|pub|env|xml|c|h|go|rs|java|md|gpg|so)(?::[0-9]+)*\Z"
    rb"|[0-9]{4}-[0-9]{2}-[0-9]{2}|[v^~<>=]*[0-9]+\.[0-9]+(?:[.-][\w.+-]{1,16})?\Z|0x[0-9a-fA-F]{1,16}[uUlL]*\Z"
)


@lru_cache(maxsize=4096)
def oddness(value: bytes) -> float:
    """Return how much of a value is not words and numbers: near 0 for a name, and near 1 for generated text."""
    value = value[:JUDGED_BYTES]
    if len(set(value)) < 5 or not value.isascii():
        return 0
    if len(value) >= 16 and is_hex(value) and not value.isdigit():
        return 1
    odd = 0.0
    total = 0
    for found in re.finditer(_PIECE, value):
        piece = found[0].lower()
        total += len(piece)
        if piece.isdigit():
            is_between_letters = value[found.start() - 1 : found.start()].isalpha() and found.end() < len(value)
            odd += min(len(piece), 4) if is_between_letters and value[found.end() :][:1].isalpha() else 0
        elif len(piece) <= 2:
            odd += len(piece)
        else:
            rare = sum(piece[at : at + 2] not in _COMMON_PAIRS for at in range(len(piece) - 1))
            odd += min(len(piece), 1.5 * rare)
    return odd / total if total else 0


def is_hex(value: bytes) -> bool:
    """Tell whether a value has the form of a hash or a UUID, as ids do and some keys."""
    return re.fullmatch(rb"(?:0x)?[0-9a-f]+|[0-9A-F]+|" + _UUID, value) is not None


def is_uuid(value: bytes) -> bool:
    return re.fullmatch(_UUID, value) is not None


def is_generated(value: bytes, shortest: int) -> bool:
    """Tell whether a value looks as if a program drew it at random."""
    if len(value) < shortest or is_template(value) or is_reference(value):
        return False
    if oddness(value) >= (0.42 if len(value) >= 20 else 0.5):
        return True
    # A readable prefix, as in `acme_production_…`, must not hide the rest.
    return any(oddness(run) >= 0.6 for run in re.findall(rb"[0-9A-Za-z]{16,}", value[:JUDGED_BYTES]))


def is_template(value: bytes) -> bool:
    """Tell whether a value is a variable, a gap to fill in, or already masked."""
    value = value[:JUDGED_BYTES]
    found = re.search(_TEMPLATE, value)
    if found is None:
        return False
    # A generated password can have such characters by chance, but they are not followed by a name.
    by_chance = found[0] in (b"${", b"$(", b"{{", b"<%", b"#{") or (found.start() > 0 and found[0][:1] in b"<{")
    return not (by_chance and len(value) >= 12 and found.start() > 0 and oddness(value) >= 0.7)


def is_reference(value: bytes) -> bool:
    """Tell whether a value is a path, an address, a date, a version, a hash or a public key."""
    return re.match(_REFERENCE, value[:JUDGED_BYTES]) is not None


def is_placeholder(value: bytes) -> bool:
    """Tell whether a value only stands for a secret, as a variable does, or `changeme`."""
    if not value or is_template(value):
        return True
    lower = value[:JUDGED_BYTES].lower()
    if re.fullmatch(_DEFAULT_WORD, lower):
        return True
    return re.search(_PLACEHOLDER_WORD, lower) is not None and not is_generated(value, 16)


def is_code(value: bytes) -> bool:
    """Tell whether a value without quotes is an expression, such as a call or an attribute."""
    found = re.match(rb"[&*!@$(\[{-]{0,3}([A-Za-z_]\w*+(?:(?:\??\.|::|->)[A-Za-z_$#]\w*+)*+)([(\[<]?)", value)
    if found is None:
        return False
    name = found[1]
    longest = max(re.split(rb"\W+", name), key=len)
    if is_generated(longest, 12):
        return False
    is_dotted = longest != name
    if found[2]:
        return is_dotted or oddness(name) < 0.4 if len(name) > 4 else oddness(value) < 0.7 or is_dotted
    return is_dotted and (found.end() == len(value) or oddness(name) < 0.4)


def is_chosen(value: bytes) -> bool:
    """Tell whether a value looks like a password that a person made up: letters, with digits or symbols."""
    if len(value) < 6 or is_placeholder(value) or is_reference(value) or re.search(rb"\s", value):
        return False
    return bool(re.search(rb"[A-Za-z]", value) and re.search(rb"[0-9]|\w[!@#$%^&*]", value))
