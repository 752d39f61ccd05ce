"""Masking credentials in a report. It is made to be pasted, so that includes the test passwords that `send` lets go."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote, quote_plus

import ahocorasick_rs

from agent_bridge.client.guards import secrets
from agent_bridge.client.guards.scanner import MASK
from agent_bridge.client.message_types.progress import STATUSES
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.records import Message

_PASSWORD = r"pass(?:word|wd|phrase)s?|pwd?"
_OTHER_CREDENTIAL = r"passcode|pin|t?otp|cv[vc]|secret|token|credentials?|api.?key|card.?number"
_KEY_ENDING = r"(?:[\W_]?(?:\d+|code|confirm(?:ation)?|value))?"
_PASSWORD_KEY = re.compile(rf"(?:^|[\W_])(?:{_PASSWORD}){_KEY_ENDING}$", re.IGNORECASE)
_CREDENTIAL_KEY = re.compile(rf"(?:^|[\W_])(?:{_PASSWORD}|{_OTHER_CREDENTIAL}){_KEY_ENDING}$", re.IGNORECASE)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_LONGEST_KEY = 60
_NAMED_VALUE = re.compile(
    rf"""(?<![a-z])(?:(?P<password>{_PASSWORD})|{_OTHER_CREDENTIAL}){_KEY_ENDING}\b["']?"""
    r"""(?:[ \t]*[:=][ \t]*|[ \t]+(?:is[ \t]+)?)"""
    r"""(?:"(?P<double>(?:\\.|[^"\\\n])+)"|'(?P<single>[^'\n]+)'"""
    r"""|(?<==)(?P<assigned>[^\s&;"'\\]+)|(?P<bare>[^\s"'\\]*[^\s"'\\,;.:!?)}]))""",
    re.IGNORECASE,
)
_WORDS = re.compile(r"[^\W\d_]+(?:[-' ][^\W\d_]+)*")
_SHORTEST_COPY = 4
# A shorter number, such as a PIN, also stands in times and sizes.
_SHORTEST_NUMBER = 8


class Masker:
    """Knows the credentials in some messages, and takes them out of any text.

    A password is masked wherever it stands. A value that could be an ordinary number or word is masked only after a
    credential's name.
    """

    def __init__(self, peer_dir: PeerDir, messages: Sequence[Message], other_texts: Sequence[str]) -> None:
        texts = [*other_texts, *(message.text for message in messages)]
        leaves = [("", text) for text in other_texts]
        leaves += [leaf for message in messages for leaf in _leaves(message.body)]
        named = {text for key, text in leaves if _is_credential(key)}
        passwords = {text for key, text in leaves if _is_password(key)}
        passwords.update(_value_of(found) for _, text in leaves for found in _passwords_in(text))
        found = {finding.value for finding in secrets.search(peer_dir, "\n".join(texts)).findings}
        self._values = (named | passwords | found) - {"", MASK}
        copied = passwords | found | {value for value in named if not value.isalpha()}
        self.distinctive = sorted(filter(_is_distinctive, copied - {MASK}))
        """The values that are masked wherever they stand."""
        self._copies = ahocorasick_rs.BytesAhoCorasick(
            sorted({spelling for value in self.distinctive for spelling in _spellings(value)}),
            matchkind=ahocorasick_rs.MatchKind.LeftmostLongest,
        )

    @property
    def count(self) -> int:
        return len(self._values)

    def text(self, text: str) -> str:
        data = text.encode(errors="surrogatepass")
        pieces = []
        kept_from = 0
        for _, start, end in self._copies.find_matches_as_indexes(data):
            # A password such as `test` is part of many words, which must stay.
            is_in_word = data[start - 1 : start].isalpha() or data[end : end + 1].isalpha()
            if not (is_in_word and data[start:end].isalpha()):
                pieces += [data[kept_from:start], MASK.encode()]
                kept_from = end
        masked = b"".join([*pieces, data[kept_from:]]).decode(errors="surrogatepass")
        return _NAMED_VALUE.sub(self._masked_match, masked)

    def value(self, value: Any, key: str = "") -> Any:
        """Mask every key and text in what is about to be written as JSON."""
        if isinstance(value, dict):
            return {self.text(name): self.value(item, name) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item, key) for item in value]
        if not isinstance(value, str):
            return value
        return MASK if value in self._values and _is_credential(key) else self.text(value)

    def _masked_match(self, found: re.Match[str]) -> str:
        value = _value_of(found)
        if MASK[:-1] in value or not (value in self._values or _is_given_password(found)):
            return found[0]
        start, end = (index - found.start() for index in found.span(found.lastgroup or 0))
        return f"{found[0][:start]}{MASK}{found[0][end:]}"


def _is_credential(key: str) -> bool:
    return _CREDENTIAL_KEY.search(_CAMEL_HUMP.sub("_", key[-_LONGEST_KEY:])) is not None


def _is_password(key: str) -> bool:
    return _PASSWORD_KEY.search(_CAMEL_HUMP.sub("_", key[-_LONGEST_KEY:])) is not None


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each string and number in a JSON value, with the key that it is under."""
    if isinstance(value, dict):
        # Whatever is inside `passwords` is a password, but a result under `wrong_password` is not.
        is_inherited = key.lower().endswith("passwords")
        for name, item in value.items():
            yield from _leaves(item, key if is_inherited else name)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, key)
    elif not (value is None or isinstance(value, bool)):
        yield key, str(value)


def _passwords_in(text: str) -> Iterator[re.Match[str]]:
    return filter(_is_given_password, _NAMED_VALUE.finditer(text))


def _is_given_password(found: re.Match[str]) -> bool:
    """Tell a password in running text from the next word, as in `Wrong password: error is shown`."""
    value = _value_of(found)
    if not found["password"]:
        return False
    if found["bare"]:
        has_digit = any(map(str.isdigit, value)) and not value.isdigit()
        is_set_off = found[0].removesuffix(value).rstrip().endswith((":", "=", " is"))
        return _is_distinctive(value) and (has_digit or (is_set_off and not value.isalpha()))
    return not (" " in value and _WORDS.fullmatch(value))


def _value_of(found: re.Match[str]) -> str:
    return found[found.lastgroup or 0]


def _is_distinctive(value: str) -> bool:
    return len(value) >= (_SHORTEST_NUMBER if value.isdigit() else _SHORTEST_COPY) and value not in STATUSES


def _spellings(value: str) -> set[bytes]:
    data = value.encode(errors="surrogatepass")
    encoded = (json.dumps(value)[1:-1], quote(data, safe=""), quote(data, safe="!*'()"), quote_plus(data))
    return {data, *(text.encode() for text in encoded)}
