"""Random values, and the small template language that puts them into files.

| Placeholder         | Result                                                                      |
|---------------------|-----------------------------------------------------------------------------|
| `<<hex 32>>`        | A value from the `Values` method of that name, called with those arguments. |
| `<<pick GET|POST>>` | One of the alternatives.                                                    |
| `<<!hex 32>>`       | The value, also recorded as a secret.                                       |
| `<<!github>>`       | A token in one of the `VENDOR_FORMATS`, recorded as a secret.               |
| `<<order=uuid>>`    | The value, which a later `<<order>>` repeats.                               |
"""

import base64
import json
import random
import re
import string
import textwrap
import urllib.parse
import uuid
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

PLACEHOLDER = re.compile(r"<<(?P<secret>!)?(?:(?P<variable>\w+)=)?(?P<kind>\w+)(?: (?P<arguments>[^<>]+))?>>")
BASE62 = string.digits + string.ascii_uppercase + string.ascii_lowercase
WORDS = re.findall(
    r"\w+",
    """anchor basket cactus dolphin ember falcon glacier harbor indigo jasmine kettle lantern meadow nutmeg orchid
    pebble quartz ribbon saddle timber umbrella velvet walnut yonder zephyr copper drizzle fennel gravel hammock""",
)

# A "|" splits each prefix, so that no secret scanner finds one in this source. It is removed at run time.
VENDOR_FORMATS = {
    "anthropic": "sk-a|nt-api|03-<<!urlsafe 93>>AA",
    "atlassian": "ATA|TT3xFfGF0<<!urlsafe 171>>=<<upperhex 8>>",
    "aws_id": "AK|IA<<base32 16>>",
    "aws_session": "IQoJb3|JpZ2luX2Vj<<!base64 540>>",
    "aws_temporary_id": "AS|IA<<base32 16>>",
    "azure_client": "<<alnum 3>>8Q|~<<!urlsafe 34>>",
    "discord_webhook": "https://discord.com/api/web|hooks/<<digits 19>>/<<!urlsafe 68>>",
    "docker": "dck|r_pat_<<!urlsafe 27>>",
    "github": "gh|p_<<!checksummed>>",
    "github_app": "gh|s_<<!checksummed>>",
    "github_fine": "git|hub_pat_11<<upper 7>>0<<alnum 12>>_<<!alnum 59>>",
    "gitlab": "gl|pat-<<!urlsafe 20>>",
    "gitlab_runner": "gl|rt-<<!urlsafe 20>>",
    "google_access": "ya|29.a0<<!urlsafe 211>>",
    "google_client": "GOC|SPX-<<!urlsafe 28>>",
    "google_refresh": "1/|/0g<<!urlsafe 98>>",
    "grafana": "gl|sa_<<!alnum 32>>_<<hex 8>>",
    "hubspot": "pa|t-eu1-<<!uuid>>",
    "huggingface": "h|f_<<!letters 34>>",
    "mailgun": "ke|y-<<!hex 32>>",
    "npm": "np|m_<<!checksummed>>",
    "openai": "sk-p|roj-<<!urlsafe 74>>T3Bl|bkFJ<<!urlsafe 74>>",
    "sendgrid": "S|G.<<!urlsafe 22>>.<<!urlsafe 43>>",
    "shopify": "shp|at_<<!hex 32>>",
    "slack_bot": "xo|xb-<<digits 13>>-<<digits 13>>-<<!alnum 24>>",
    "slack_webhook": "https://hooks.sl|ack.com/services/T0<<upper 9>>/B0<<upper 9>>/<<!alnum 24>>",
    "sonar": "sq|p_<<!hex 40>>",
    "stripe": "sk_l|ive_51<<!alnum 97>>",
    "stripe_webhook": "whs|ec_<<!alnum 32>>",
    "telegram": "<<digits 10>>:A|A<<!urlsafe 33>>",
    "vault": "hv|s.CAESI<<!urlsafe 90>>",
}

# For each kind of key: its PEM label, the fixed bytes it starts with, and its size. The rest is random, not a real key.
KEY_FORMATS = {
    "rsa": ("RSA ", bytes.fromhex("308204a40201000282010100"), 1192),
    "pkcs8": ("", bytes.fromhex("308204be020100300d06092a864886f70d0101010500048204a8308204a40201000282010100"), 1218),
    "p256": ("", bytes.fromhex("308193020100301306072a8648ce3d020106082a8648ce3d030107047930770201010420"), 150),
    "openssh": ("OPENSSH ", b"openssh-key-v1\0\0\0\0\4none\0\0\0\4none\0\0\0\0\0\0\0\1\0\0\0\x33", 258),
}


@dataclass(frozen=True)
class Secret:
    """A credential as it appears in a file, and the random parts of it that must not survive masking."""

    value: str
    random_parts: tuple[str, ...]


def encode_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def encode_jwt_part(claims: dict[str, object]) -> str:
    text = json.dumps(claims, separators=(",", ":"))
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def encode_secret(before: str, secret: Secret, after: str = "") -> Secret:
    """Return the base64 of a secret and its surroundings. Only the characters that encode the secret are secret."""
    encoded = encode_base64(before + secret.value + after)
    parts = []
    for part in secret.random_parts:
        start = len(before) + secret.value.index(part)
        parts.append(encoded[start * 4 // 3 + 1 : (start + len(part)) * 4 // 3])
    return Secret(encoded, tuple(parts))


class Values:
    """Makes the values of one file. It owns the file's random generator and a clock that only moves forward.

    Arguments are strings, because they come from placeholders.
    """

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._now = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(seconds=rng.randrange(300 * 86_400))

    def chars(self, alphabet: str, length: str) -> str:
        return "".join(self._rng.choices(alphabet, k=int(length)))

    def hex(self, length: str) -> str:
        return self.chars("0123456789abcdef", length)

    def upperhex(self, length: str) -> str:
        return self.hex(length).upper()

    def alnum(self, length: str) -> str:
        return self.chars(BASE62, length)

    def letters(self, length: str) -> str:
        return self.chars(string.ascii_letters, length)

    def lower(self, length: str) -> str:
        return self.chars(string.ascii_lowercase + string.digits, length)

    def upper(self, length: str) -> str:
        return self.lower(length).upper()

    def base32(self, length: str) -> str:
        return self.chars(string.ascii_uppercase + "234567", length)

    def urlsafe(self, length: str) -> str:
        return self.chars(BASE62 + "-_", length)

    def digits(self, length: str) -> str:
        return str(self._rng.randrange(10 ** (int(length) - 1), 10 ** int(length)))

    def number(self, low: str, high: str) -> str:
        return str(self._rng.randint(int(low), int(high)))

    def base64(self, byte_count: str) -> str:
        return base64.b64encode(self._rng.randbytes(int(byte_count))).decode()

    def quoted_base64(self, byte_count: str) -> str:
        return urllib.parse.quote(self.base64(byte_count), safe="")

    def uuid(self) -> str:
        return str(uuid.UUID(int=self._rng.getrandbits(128), version=4))

    def upperuuid(self) -> str:
        return self.uuid().upper()

    def ulid(self) -> str:
        return "01J" + self.chars("0123456789ABCDEFGHJKMNPQRSTVWXYZ", "23")

    def fingerprint(self, byte_count: str) -> str:
        return self._rng.randbytes(int(byte_count)).hex(":").upper()

    def ip(self) -> str:
        return "10." + ".".join(self.number("1", "254") for _ in range(3))

    def word(self) -> str:
        return self._rng.choice(WORDS)

    def pick(self, *words: str) -> str:
        return self._rng.choice(" ".join(words).split("|"))

    def cursor(self) -> str:
        """Return a pagination cursor, which is the base64 of a position in a result set."""
        return encode_base64(json.dumps({"id": self.uuid(), "created_at": self.iso()}, separators=(",", ":")))

    def time(self, *layout: str) -> str:
        """Advance the clock and return its time in a `strftime` layout, in which `%L` means milliseconds."""
        self._now += timedelta(milliseconds=self._rng.randrange(1, 900))
        return self._now.strftime(" ".join(layout).replace("%L", f"{self._now.microsecond // 1000:03}"))

    def iso(self) -> str:
        return self.time("%Y-%m-%dT%H:%M:%S.%LZ")

    def logcat(self) -> str:
        return self.time("%m-%d %H:%M:%S.%L  8412  8467")

    def epoch(self) -> str:
        return str(int(self._now.timestamp()))

    def password(self, length: str) -> str:
        """Return a password as a password manager makes it, with at least one symbol."""
        rest = list(self.chars(BASE62 + "!#%*@^-_", str(int(length) - 2)) + self.chars("!#%*@^", "1"))
        self._rng.shuffle(rest)
        return self.letters("1") + "".join(rest)

    def quoted_password(self, length: str) -> str:
        return urllib.parse.quote(self.password(length), safe="")

    def passphrase(self) -> str:
        return "-".join(word.title() for word in self._rng.sample(WORDS, 4)) + self.digits("1")

    def app_password(self) -> str:
        """Return a password in the form of Apple's app-specific passwords."""
        return "-".join(self.chars(string.ascii_lowercase, "4") for _ in range(4))

    def django_key(self) -> str:
        return self.chars(string.ascii_lowercase + string.digits + "!@#$%^&*(-_=+)", "50")

    def checksummed(self) -> str:
        """Return the body of a GitHub or npm token: 30 random characters and their CRC-32 in base 62."""
        body = self.alnum("30")
        checksum = zlib.crc32(body.encode())
        return body + "".join(BASE62[checksum // 62**power % 62] for power in reversed(range(6)))

    def jwt(self, algorithm: str = "HS256", role: str = "member") -> Secret:
        """Return a JSON Web Token that has not expired. Its claims are readable, so only its signature is secret."""
        header = encode_jwt_part({"alg": algorithm, "typ": "JWT"})
        claims = encode_jwt_part({"sub": self.uuid(), "role": role, "iat": int(self.epoch()), "exp": 2_400_000_000})
        signature = self._rng.randbytes(256 if algorithm == "RS256" else 32)
        encoded = base64.urlsafe_b64encode(signature).decode().rstrip("=")
        return Secret(f"{header}.{claims}.{encoded}", (encoded,))

    def basic(self, user: str, length: str) -> Secret:
        """Return the base64 of `user:password`, as HTTP Basic authentication sends it."""
        password = self.alnum(length)
        return encode_secret(f"{user}:", Secret(password, (password,)))

    def encoded_password(self, length: str) -> str:
        return encode_base64(self.password(length))

    def key(self, kind: str, layout: str = "0") -> Secret:
        """Return a private key in PEM form. `layout` is an indent, or `escaped` or `base64` for a single line."""
        label, start, size = KEY_FORMATS[kind]
        body = base64.b64encode(start + self._rng.randbytes(size - len(start))).decode()
        lines = textwrap.wrap(body, 70 if kind == "openssh" else 64)
        armour = [f"-----{edge} {label}PRIVATE" + " KEY-----" for edge in ("BEGIN", "END")]
        random_parts = (lines[0][len(start) * 4 // 3 + 1 :], *lines[1:])
        separator = "\\n" if layout == "escaped" else "\n" + " " * (int(layout) if layout.isdigit() else 0)
        pem = separator.join([armour[0], *lines, armour[1]])
        secret = Secret(pem, tuple(part for part in random_parts if len(part) >= 12))
        return encode_secret("", secret, "\n") if layout == "base64" else secret

    def encoded_login_response(self) -> Secret:
        """Return a login response in base64, as a HAR file stores some bodies."""
        token = self.urlsafe("64")
        return encode_secret('{"access_token":"', Secret(token, (token,)), '","token_type":"Bearer"}')


class Renderer:
    """Fills in the templates of one file. It owns the file's variables and the secrets recorded so far."""

    def __init__(self, values: Values) -> None:
        self.secrets: list[Secret] = []
        self._values = values
        self._variables: dict[str, str] = {}

    def render(self, template: str) -> str:
        """Return the template with every placeholder replaced."""
        return PLACEHOLDER.sub(self._replace, template)

    def _replace(self, match: re.Match[str]) -> str:
        if match["kind"] in self._variables and not match["arguments"]:
            return self._variables[match["kind"]]
        made = self._make(match["kind"], (match["arguments"] or "").split())
        if match["secret"]:
            self.secrets.append(made)
        if match["variable"]:
            self._variables[match["variable"]] = made.value
        return made.value

    def _make(self, kind: str, arguments: list[str]) -> Secret:
        if kind in VENDOR_FORMATS:
            inner = Renderer(self._values)
            value = inner.render(VENDOR_FORMATS[kind].replace("|", ""))
            return Secret(value, tuple(secret.value for secret in inner.secrets))
        made = getattr(self._values, kind)(*arguments)
        return made if isinstance(made, Secret) else Secret(made, (made,))
