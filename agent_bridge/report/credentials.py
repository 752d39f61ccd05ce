"""Masking credentials in a report. It is made to be pasted, so that includes the test passwords that `send` lets go."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from agent_bridge.client.guards import secrets
from agent_bridge.client.guards.scanner import MASK
from agent_bridge.client.message_types.progress import STATUSES
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.records import Message

_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NAMES = r"pass(?:word|wd|code|phrase)s?|pwd?|pin|t?otp|cv[vc]|secret|token|credentials?|api.?key|card.?number"
_CREDENTIAL_KEY = re.compile(rf"(?:^|[\W_])(?:{_NAMES})(?:[\W_]*(?:\d+|code|confirm\w*|value))?$|^pass$", re.IGNORECASE)
# In running text, only what a separator or quotation marks set off, or what does not look like a word.
_IN_TEXT = re.compile(
    r"""(?<![a-z])(?:pass(?:word|wd|code|phrase)|pwd|pin|t?otp)\b["']?"""
    r"""(?:[ \t]*[:=][ \t]*|[ \t]+(?:is[ \t]+)?(?=["'`]|[^\s\d]*\d[^\s]*(?<=\S{4})))"""
    r"""(?:"([^"\n]+)"|'([^'\n]+)'|`([^`\n]+)`|([^\s,;&"']*[^\s,;&"'.)}]))""",
    re.IGNORECASE,
)
# The fold goes by these fields, so they stay as they are whatever a password happens to be.
_STRUCTURAL_KEYS = ("id", "scenario", "status", "retest", "verified", "reopened", "build", "state")
# A shorter value is masked where it is named, and not wherever else it stands.
_SHORTEST_COPY = 4


class Masker:
    """Knows the credentials in some messages, and takes them out of any text."""

    def __init__(self, peer_dir: PeerDir, messages: Iterable[Message], other_texts: Iterable[str]) -> None:
        texts = list(other_texts)
        values: set[str] = set()
        for message in messages:
            texts.append(message.text)
            for key, text in _leaves(message.body):
                values.update([text] if _is_credential(key) else _named_in(text))
        for text in texts:
            values.update(_named_in(text) if not text.startswith(("{", "[")) else ())
        values.update(finding.value for finding in secrets.search(peer_dir, "\n".join(texts)).findings)
        values -= {"", MASK}
        self.count = len(values)
        copies = sorted((value for value in values - set(STATUSES) if len(value) >= _SHORTEST_COPY), key=len)
        self._copies = re.compile("|".join(map(_as_whole_word, reversed(copies)))) if copies else None

    def text(self, text: str) -> str:
        return _IN_TEXT.sub(lambda found: found[0].removesuffix(_tail(found)) + MASK, self.known_values(text))

    def known_values(self, text: str) -> str:
        """Mask only the copies of what the messages held. This leaves a file's own syntax whole."""
        return self._copies.sub(MASK, text) if self._copies else text

    def message(self, message: Message) -> Message:
        if not message.is_json:
            return replace(message, text=self.text(message.text))
        masked = self._value("", message.body)
        return message if masked == message.body else replace(message, text=json.dumps(masked))

    def _value(self, key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._value(_inherited(key, name), item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._value(key, item) for item in value]
        if value is None or isinstance(value, bool) or key in _STRUCTURAL_KEYS:
            return value
        masked = MASK if _is_credential(key) else self.text(str(value))
        return value if masked == str(value) else masked


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each string and number in a JSON value, with the key that it is under."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(item, _inherited(key, name))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, key)
    elif not (value is None or isinstance(value, bool)):
        yield key, str(value)


def _inherited(outer_key: str, key: str) -> str:
    """Whatever is inside `passwords` is a password, whatever its own key."""
    return outer_key if _is_credential(outer_key) else key


def _is_credential(key: str) -> bool:
    return _CREDENTIAL_KEY.search(_CAMEL_HUMP.sub("_", key)) is not None


def _named_in(text: str) -> Iterator[str]:
    return (found[found.lastindex or 0] for found in _IN_TEXT.finditer(text))


def _tail(found: re.Match[str]) -> str:
    """Return a match from the start of its value on, with any quotation marks."""
    start = found.start(found.lastindex or 0) - (found.lastindex != _IN_TEXT.groups)
    return found.string[start : found.end()]


def _as_whole_word(value: str) -> str:
    """A short password such as `test` is part of many words, which must stay."""
    return rf"(?<![^\W_]){re.escape(value)}(?![^\W_])" if value.isalnum() else re.escape(value)
