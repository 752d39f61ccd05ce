"""A TOML file that a person edits, read one checked key at a time."""

import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self, TypeVar

from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError, Invalid
from agent_bridge.system import files

from . import inputs, wording

T = TypeVar("T")


def read_toml(path: Path, code: str, defaults: Mapping[str, Any]) -> "Table":
    """`code` is that of every error in the file."""
    try:
        values = tomllib.loads(inputs.text_from_file(path).replace("\r\n", "\n").replace("\r", "\n"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BridgeError(code, f"{files.shown(path)} is not valid TOML: {error}.", "Correct it.") from None
    return Table(files.shown(path), code, "", _merged(defaults, values))


class Table:
    def __init__(self, place: str, code: str, prefix: str, values: Mapping[str, Any]) -> None:
        self._place, self._code, self._prefix, self._values = place, code, prefix, values

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def names(self) -> list[str]:
        return list(self._values)

    def wrong(self, key: str, reason: str, fix: str = "Correct it.") -> BridgeError:
        return BridgeError(self._code, f"In {self._place}, {self._prefix}{key} {reason}.", fix)

    def only(self, *known: str) -> Self:
        for key in (key for key in self._values if key not in known):
            close = get_close_matches(key, known, n=1)
            fix = f"Did you mean {close[0]}?" if close else f"The keys here are: {', '.join(known)}."
            raise self.wrong(key, "is not a known key", fix)
        return self

    def text(self, key: str) -> str:
        return self._typed(key, str, "text in quotes")

    def flag(self, key: str) -> bool:
        return self._typed(key, bool, "true or false")

    def number(self, key: str, least: int, most: int = 1_000_000) -> int:
        if not least <= (value := self._typed(key, int, "a whole number")) <= most:
            raise self.wrong(key, f"must be from {least} to {most:,}")
        return value

    def span(self, key: str) -> int:
        """In milliseconds."""
        if not (ms := wording.read_span(self._typed(key, str, 'a time in quotes, such as "30m"'))):
            raise self.wrong(key, 'must be a time above zero, such as "90s", "30m", "4h" or "2d"')
        return ms

    def texts(self, key: str) -> tuple[str, ...]:
        items = self._typed(key, list, 'a list, such as ["a", "b"]') if key in self else []
        if not all(isinstance(item, str) for item in items):
            raise self.wrong(key, "must hold only text in quotes")
        return tuple(items)

    def slug(self, key: str) -> str:
        return self.as_slug(key, self.text(key))

    def slugs(self, key: str) -> tuple[str, ...]:
        return tuple(self.as_slug(key, item) for item in self.texts(key))

    def as_slug(self, key: str, typed: str) -> str:
        try:
            return names.slug(typed, "role")
        except Invalid:
            raise self.wrong(key, "must name a role or a peer id") from None

    def table(self, key: str) -> "Table":
        return Table(self._place, self._code, f"{self._prefix}{key}.", self._typed(key, dict, "a table"))

    def tables(self, key: str) -> list["Table"]:
        what = f"written as [[{key}]] sections"
        items = self._typed(key, list, what) if key in self else []
        if not all(isinstance(item, dict) for item in items):
            raise self.wrong(key, f"must be {what}")
        return [Table(self._place, self._code, f"{self._prefix}{key}[{n}].", item) for n, item in enumerate(items, 1)]

    def _typed(self, key: str, kind: type[T], what: str) -> T:
        value = self._values.get(key)
        if type(value) is not kind:
            raise self.wrong(key, "is missing" if value is None else f"must be {what}")
        return value


def _merged(defaults: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    both = (key for key, value in values.items() if isinstance(value, dict) and isinstance(defaults.get(key), dict))
    return {**defaults, **values} | {key: _merged(defaults[key], values[key]) for key in both}
