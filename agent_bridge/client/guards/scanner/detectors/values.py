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
    rb"\$\{|\$\(|\{\{|<%|%\(\w+\)|#\{|\{[\w.\[\]]*\}|\A\{[\w.]+![rsa]|\A\*\*\w+\*\*|\A%\w+%?\Z"
    rb"|\A<[\w .:/|@-]+>?\Z|<[\w -]+>|\A</?[a-z]{2,8}:[A-Za-z]{3,30}>"
    rb"|\A[@_]{1,2}[A-Z_]+[@_]{1,2}\Z"
    rb"|\A\$(?:[A-Z_][A-Z0-9_]*|[a-z_]{2,}[0-9]?|[a-z]+(?:[A-Z][a-z]+)+|env:\w+|[0-9])(?:\Z|[./:\[-])"
    rb"|\A\[[A-Za-z _-]+\]?\Z"
    rb"|\*{3}|\.{3}|\xe2\x80[\xa6\xa2]|[xX]{6}|\A0{8}[0-]*\Z|#{4}|\A%[sdvr](?![A-Za-z])|(?i:redacted|\[filtered)"
    rb"|(?i:abcdefghijklmnop|\A(?:0?123456789|abc123|abcd1234)[0-9a-f]*\Z)|\AENC[(\[]"
    rb"|\A\\?\$(?:(?:[A-Z][a-z]{2,}[0-9]*)+|[A-Z_]+\\?\$)\Z"
)
_PLACEHOLDER_WORD = (
    rb"your|example|sample|change.?(?:me|it|this)|placeholder|dummy|invalid|expired|wrong|replace|insert|xxx|insecure"
    rb"|masked|removed|(?:key|token|secret|password|goes)here|(?:pass(?:word)?|secret|token|key)[_-](?:for|of)[_-]"
    # These also stand inside other words, as in `hammock`, `greatest` and `sunset`.
    rb"|(?<![a-z])(?:my|an?|the|unit|py|is|thisis)?"
    rb"(?:fake|mock|test|demo|here\b|todo|not.?(?:a|so|real|set|secure|for)|foo(?![dlt])|bad[_-]|some[_/-]|hidden|unset)"
)
_DEFAULT_WORD = (
    rb"(?:(?:my|the|an?|new|old|db|dev|local|app|api|user|access|auth|client|root|admin|super|top)[_-]?){0,3}"
    rb"(?:pass(?:w(?:or)?d|phrase)?|pwd|secret|token|key|jwt|value|root|admin|user(?:name)?|guest|postgres|mysql|redis"
    rb"|null|none|nil|undefined|true|false|yes|no|on|off|string|required|optional|missing|empty|deleted|disabled|enabled"
    rb"|default|development|anonymous|qwerty|letmein|x+|x-oauth-basic|latin1|utf-?(?:8|16)|base64|sha256)(?:[_-]?(?:key|value|token))?"
)
_TEST_ACCOUNT = (
    rb"@(?:[\w-]{1,30}\.)?(?:example\b|test\b|mailinator|[\w-]{1,30}\.(?:test|example|invalid)\b)"
    rb"|test[ _-]?(?:account|user|login)"
    rb"|(?:user(?:name)?|login|email|account)\W{1,8}[\w.+-]{0,20}(?:test|qa|demo|e2e)|\b(?:qa|test|e2e)[\w.+-]{0,30}@|\bqa\b"
)
_TYPE_OR_CONSTANT = (
    rb"[A-Z0-9]{2,8}(?:[A-Z][a-z]+){3,}|(?:[A-Z][a-z]+(?:V?[0-9])?){3,}[A-Z][a-z]+|[A-Z][A-Z0-9]*(?:_[A-Z0-9]+){2,}"
    rb"|[A-Z]\w{0,12}(?:Private|Public|Signing)Key\w{0,20}"
)
_NAME = (
    rb"[A-Za-z]{1,11}|_*[A-Z]{1,12}(?:_[A-Z]{1,12})+|[a-z]{1,8}(?:[._-][a-z]{1,8}){2,}"
    rb"|[A-Z0-9]{1,8}(?:[A-Z][a-z]{2,12}){3,8}"
    rb"|[a-z]{2,12}(?:[A-Z][a-z]{2,12}){0,3}(?:U?Int|Uint|Float|Base|Utf|Sha)(?:8|16|32|64|256)(?:[BL]E|[A-Z][a-z]{2,12})?"
)
_FOR_DEVELOPMENT = (
    rb"(?i)(?<![a-z])(?:dev(?:elopment)?|local|only|valid|malformed|revoked|stale|bogus|garbage|stub)(?![a-z])|minioadmin"
    rb"|\Ax-[a-z]+-"
)
_ALGORITHM = (
    rb"(?i)(?<![a-z])(?:sha[-_]?(?:1|2|3|224|256|384|512)|md[45]|pkcs#?(?:1|7|8|11|12)|aes-?(?:128|256)|[her]s(?:256|384|512)"
    rb"|x\.?509|(?:ed|x)25519|base(?:32|64)|utf-?(?:8|16)|oauth[12]|pbkdf2|argon2|u?int(?:8|16|32|64)|ipv[46])(?![0-9])"
)
_LEET = bytes.maketrans(b"013457@$", b"oieastas")
_PUBLIC_KEYS = (b"MII", b"MFk", b"MCow", b"MIGf", b"AAAA")
_REFERENCE = (
    rb"[a-z][a-z0-9+]{1,15}://|(?:arn|urn|npm|workspace|vault|env|file|classpath|ref|sha[0-9]*|md5|pbkdf2\w*):|sha[0-9]+-|\$(?:2[aby]|argon2\w*|[156y])\$"
    rb"|pbkdf2_|(?:ssh|ecdsa)-\w+|pk_(?:live|test)_|(?:~|\.{1,2}|[A-Za-z]:)[/\\]|/[a-z][a-z_.-]+/|projects/|[\w.+-]+@[\w-]+\.[a-z.]+\Z"
    rb"|[\w./-]+\.(?:json|pem|key|txt|ya?ml|p12|jks|crt|py|js|ts|html?|png|jpe?g|pub|env|xml|c|h|go|rs|java|md|gpg|so)(?::[0-9]+)*\Z"
    rb"|[0-9]{4}-[0-9]{2}-[0-9]{2}|[v^~<>=]*[0-9]+\.[0-9]+(?:[.-][\w.+-]{1,16})?\Z|0x[0-9a-fA-F]{1,16}[uUlL]*\Z"
    rb"|0x[0-9a-fA-F]{40}\Z|-----BEGIN|[a-z0-9.-]+\.(?:com|io|org|net|dev)/"
)


def oddness(value: bytes) -> float:
    """Return how much of a value is not words and numbers: near 0 for a name, and near 1 for generated text."""
    return _oddness(value[:JUDGED_BYTES])


@lru_cache(maxsize=4096)
def _oddness(value: bytes) -> float:
    # A password may have a letter with an accent. Text with many is in another language, whose words are unknown.
    if len(set(value)) < 5 or 8 * sum(byte > 127 for byte in value) > len(value):
        return 0
    if len(value) >= 16 and is_hex(value) and not value.isdigit():
        return 1
    odd = 0.0
    total = 0
    pieces = 0
    for found in re.finditer(_PIECE, value):
        piece = found[0].lower()
        total += len(piece)
        pieces += 1
        if piece.isdigit():
            is_between_letters = value[found.start() - 1 : found.start()].isalpha() and found.end() < len(value)
            odd += min(len(piece), 4) if is_between_letters and value[found.end() :][:1].isalpha() else 0
        elif len(piece) <= 2:
            odd += len(piece)
        else:
            rare = sum(piece[at : at + 2] not in _COMMON_PAIRS for at in range(len(piece) - 1))
            odd += min(len(piece), 1.5 * rare)
    if not total:
        return 0
    # Words are longer than the pieces into which changes of case cut generated text.
    choppiness = max(0, pieces / total - 0.25) if value.isalnum() or len(value) >= 14 else 0
    return odd / total + choppiness


def is_hex(value: bytes) -> bool:
    """Tell whether a value has the form of a hash or a UUID, as ids do and some keys."""
    return re.fullmatch(rb"(?:0x)?[0-9a-f]+|[0-9A-F]+|" + _UUID, value) is not None


def is_uuid(value: bytes) -> bool:
    return re.fullmatch(_UUID, value) is not None


def is_generated(value: bytes, shortest: int) -> bool:
    """Tell whether a value looks as if a program drew it at random."""
    if len(value) < shortest or is_template(value) or is_reference(value):
        return False
    if re.fullmatch(_NAME, value) or _is_example(value):
        return False
    if oddness(value) >= (0.42 if len(value) >= 20 else 0.5):
        return True
    # A readable prefix, as in `acme_production_…`, must not hide the rest.
    return any(oddness(run) >= 0.6 for run in re.findall(rb"[0-9A-Za-z]{16,}", value[:JUDGED_BYTES]))


def _is_example(value: bytes) -> bool:
    # People try a guard with the key pair of AWS's manual, so that one is treated as real.
    return b"example" in value[:JUDGED_BYTES].lower() and not value.startswith(b"wJalr")


def is_generated_password(value: bytes) -> bool:
    """Tell whether a password is generated, and not words with digits for letters, such as `Tr0ub4dor&3`."""
    # Few people spell out a long password in this way, and generated text of one case is less odd.
    is_long = len(value) >= 16 and value.isalnum()
    if not is_generated(value, 10) or oddness(value) < (0.42 if is_long else 0.55):
        return False
    spelled = re.sub(rb"(?<=[A-Za-z])[013457@$]{1,2}(?=[a-z])", lambda found: found[0].translate(_LEET), value)
    return oddness(spelled) >= (0.25 if is_long else 0.42) and not re.search(
        rb"(?i)pass|word|secret|test|secure|admin", spelled
    )


def names_itself(value: bytes) -> bool:
    """Tell whether a short value spells what it stands for, as `n3wsecr3t` and `proxypass` do."""
    if len(value) > 24 or is_generated(value, 16):
        return False
    return (
        re.search(rb"secret|pass(?:w|\b|[_0-9])|token|qwerty", value.lower().translate(_LEET) + b" " + value)
        is not None
    )


def is_stock_password(value: bytes) -> bool:
    """Tell whether a value is a word such as `password`, with some letters swapped for signs: `p@ssw0rd!`."""
    word = rb"(?:a |my|top|super)?(?:p.{1,3}ssw.rd|s.cr.t|qwerty|letmein)[0-9]{0,4}!?"
    return re.fullmatch(word, value.lower().replace(b"%20", b" ")) is not None


def is_unmistakable_password(value: bytes) -> bool:
    """Tell whether a value is generated with symbols, which ids, hashes and mangled names do not have."""
    symbol = rb"[!#*^&~]|%(?![0-9A-F]{2})|@(?![0-9a-f]+\Z)"
    has_both_cases = bool(re.search(rb"[a-z]", value) and re.search(rb"[A-Z]", value))
    has_symbol = re.search(symbol, value.lstrip(b"#!*&@").rstrip(b"*")) is not None
    is_format = re.search(rb"(?:%[A-Za-z]){3}", value) is not None
    return has_both_cases and has_symbol and not is_format and is_generated_password(value) and oddness(value) >= 0.7


def is_unmistakable(value: bytes) -> bool:
    """Tell whether a value is long, generated, and not of a form that most ids, hashes and public keys have."""
    is_one_run = re.fullmatch(rb"(?:base64:)?[\w+/-]{22,}={0,2}", value) is not None
    has_both_cases = not value.islower() and not value.isupper()
    if not is_one_run or not has_both_cases or value.startswith(_PUBLIC_KEYS) or re.search(rb"[0-9a-f]{20}", value):
        return False
    return is_generated(value, 22) and oddness(value) >= 0.6


def names_test_account(lower_text: bytes) -> bool:
    return re.search(_TEST_ACCOUNT, lower_text) is not None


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
    words = re.sub(rb"(?<=[a-z])(?=[A-Z])", b"-", value[:JUDGED_BYTES]).lower()
    has_the_word = re.search(_PLACEHOLDER_WORD, words) or re.search(_FOR_DEVELOPMENT, lower)
    return has_the_word is not None and not is_generated(value, 16)


def is_code(value: bytes) -> bool:
    """Tell whether a value without quotes is an expression, such as a call or an attribute."""
    # Arithmetic, or a temporary name that a compiler made, such as `_options$secret`.
    if re.match(rb"\({1,3}[0-9]{1,3}[+*-][a-z_]{3}|\(?_[a-z]{2,}[A-Za-z]*\$[a-z]{2}", value):
        return True
    found = re.match(rb"[&*!@$(\[{-]{0,3}([A-Za-z_]\w*+(?>(?:\??\.|::|->)[A-Za-z_$#]\w*+)*+)([(\[<]?)", value)
    if found is None:
        return False
    name = re.sub(rb"(?:Pkcs|Sha|Base|Utf|Aes|Md|Int)[0-9]{1,3}", b"Name", found[1])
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
    if re.fullmatch(_DEFAULT_WORD + rb"[_-]?(?:1|123|1234|12345|123456)!?", value.lower()):
        return False
    # The digits of an algorithm's name are not a password's.
    value = re.sub(_ALGORITHM, b"x", value)
    is_type_name = re.fullmatch(_TYPE_OR_CONSTANT, value) is not None
    return not is_type_name and bool(re.search(rb"[A-Za-z]", value) and re.search(rb"[0-9]|\w[!@#$%^&*]", value))
