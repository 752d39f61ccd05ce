"""Masking credentials in a report. It is made to be pasted, so that includes the test passwords that `send` lets go."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote, quote_plus

import ahocorasick_rs

from agent_bridge.client.guards import secrets
from agent_bridge.client.guards.scanner import MASK
from agent_bridge.client.message_types import progress
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.records import Message

from .bodies import text_of
from .bugs import BugStatus
from .data import DataStatus
from .proposals import ProposalStatus

_PASSWORD = r"pass(?:word|wd|phrase)s?|pwd?"
_OTHER_CREDENTIAL = r"passcode|pin|t?otp|cv[vc]|secret|token|credentials?|api.?key|card.?number"
_KEY_ENDING = r"(?:[\W_]?(?:\d+|code|confirm(?:ation)?|value))?"
_PASSWORD_KEY = re.compile(rf"(?:^|[\W_])(?:{_PASSWORD}){_KEY_ENDING}$", re.IGNORECASE)
_CREDENTIAL_KEY = re.compile(rf"(?:^|[\W_])(?:{_PASSWORD}|{_OTHER_CREDENTIAL}){_KEY_ENDING}$", re.IGNORECASE)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_LONGEST_KEY = 60
_NAMED_VALUE = re.compile(
    r"(?-i:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    rf"""(?:(?P<password>{_PASSWORD})|(?P<code>passcode|pin|t?otp)|{_OTHER_CREDENTIAL}){_KEY_ENDING}\b"""
    r"""(?P<separator>["'*]*(?:[ \t]*[:=]\**[ \t]*|[ \t]+(?:is[ \t]+)?))"""
    r"""(?:"(?P<double>(?:\\.|[^"\\\n])+)"|'(?P<single>[^'\n]+)'|`(?P<ticked>[^`\n]+)`"""
    r"""|(?<==)(?P<assigned>[^\s&;"'\\]+)|(?![\[{])(?P<bare>[^\s"\\,]*[^\s"'\\,;.:!?)}\]]))""",
    re.IGNORECASE,
)
# A report's own words stay, whatever a password happens to be.
_OWN_WORDS = {*progress.STATUSES, *BugStatus, *ProposalStatus, *DataStatus, "not run"}
_FREE_FIELDS = ("values", "other")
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
        self._copies = ahocorasick_rs.AhoCorasick(
            sorted({spelling for value in self.distinctive for spelling in _spellings(value)}),
            matchkind=ahocorasick_rs.MatchKind.LeftmostLongest,
        )

    @property
    def count(self) -> int:
        return len(self._values)

    def text(self, text: str) -> str:
        """Return a text with its credentials masked. All are found first, since masking one could hide another."""
        pieces = []
        kept_from = 0
        for start, end, mask in sorted([*self._named_places(text), *self._copy_places(text)]):
            if start >= kept_from:
                pieces += [text[kept_from:start], mask]
            kept_from = max(kept_from, end)
        return "".join([*pieces, text[kept_from:]])

    def value(self, value: Any, key: str = "") -> Any:
        """Mask every text in what is about to be written as JSON, and every key that a peer chose."""
        if isinstance(value, dict):
            return {
                self.text(name) if key in _FREE_FIELDS else name: self.value(item, name) for name, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.value(item, key) for item in value]
        if not isinstance(value, str):
            return value
        return MASK if value in self._values and _is_credential(key) else self.text(value)

    def _named_places(self, text: str) -> Iterator[tuple[int, int, str]]:
        for found in _NAMED_VALUE.finditer(text):
            value = _value_of(found)
            is_code = bool(found["code"]) and value.isdigit() and _is_set_off(found)
            if MASK[:-1] not in value and (value in self._values or is_code or _is_given_password(found)):
                # A number in a JSON file has to become a string.
                mask = json.dumps(MASK) if found["bare"] and found["separator"].startswith('"') else MASK
                yield *found.span(found.lastgroup or 0), mask

    def _copy_places(self, text: str) -> Iterator[tuple[int, int, str]]:
        for _, start, end in self._copies.find_matches_as_indexes(_searchable(text)):
            # A password such as `test` or `12345678` is part of many words or numbers, which must stay.
            neighbours = (text[start - 1 : start], text[end : end + 1])
            kinds = [is_kind for is_kind in (str.isalpha, str.isdigit) if is_kind(text[start:end])]
            if not any(is_kind(neighbour) for is_kind in kinds for neighbour in neighbours):
                yield start, end, MASK


def _searchable(text: str) -> str:
    """The search takes no lone surrogate. Each becomes one question mark, so every place stays where it is."""
    return text.encode(errors="replace").decode()


def _is_credential(key: str) -> bool:
    return _CREDENTIAL_KEY.search(_CAMEL_HUMP.sub("_", key[-_LONGEST_KEY:])) is not None


def _is_password(key: str) -> bool:
    return _PASSWORD_KEY.search(_CAMEL_HUMP.sub("_", key[-_LONGEST_KEY:])) is not None


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each string and number in a JSON value, with the key that it is under."""
    if isinstance(value, dict):
        # Whatever is inside `passwords` is a password, but a result under `wrong_password` is not.
        is_inherited = key.lower().endswith("passwords") or _CREDENTIAL_KEY.fullmatch(key) is not None
        for name, item in value.items():
            yield from _leaves(item, key if is_inherited else name)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, key)
        if len(value) > 1 and _is_credential(key):
            # This is how a report shows a list.
            yield key, text_of(value)
    elif not (value is None or isinstance(value, bool)):
        yield key, str(value)


def _passwords_in(text: str) -> Iterator[re.Match[str]]:
    return filter(_is_given_password, _NAMED_VALUE.finditer(text))


def _is_given_password(found: re.Match[str]) -> bool:
    """Tell a password in running text from the next word, as in `Wrong password: error is shown`."""
    value = _value_of(found)
    if not found["password"]:
        return False
    if found["bare"] and _is_set_off(found):
        return len(value) >= _SHORTEST_COPY and not value.isalpha()
    if found["bare"]:
        # After a mere space, it may as well be `HTTP/1.1` or `id=pw1`.
        return any(map(str.isdigit, value)) and _is_distinctive(value) and set(value).isdisjoint("/=")
    return not (" " in value and _WORDS.fullmatch(value))


def _is_set_off(found: re.Match[str]) -> bool:
    return bool(found["separator"].strip("\"'* \t"))


def _value_of(found: re.Match[str]) -> str:
    return found[found.lastgroup or 0]


def _is_distinctive(value: str) -> bool:
    return len(value) >= (_SHORTEST_NUMBER if value.isdigit() else _SHORTEST_COPY) and value not in _OWN_WORDS


def _spellings(value: str) -> set[str]:
    plain = _searchable(value)
    in_urls = (quote(plain, safe=""), quote(plain, safe="!*'()"), quote_plus(plain))
    # A status is shown in lower case.
    return {plain, plain.lower(), json.dumps(value)[1:-1], *in_urls}
