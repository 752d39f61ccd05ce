"""Reading the bodies that agents exchange. Models write them, so any field may be missing or of another shape.

Nothing is refused and nothing is dropped: what a reader does not expect ends up in `other`.
"""

import json
import re
from typing import Any, NamedTuple

from agent_bridge.client import wording
from agent_bridge.client.records import Message

Pairs = tuple[tuple[str, str], ...]

# These are multiplied by other parts of a body, so without bounds one message could fill the memory.
_LONGEST_PREFIX, _MOST_IDS = 100, 200
_STATUSES = {"passed": "pass", "ok": "pass", "failed": "fail", "skip": "skipped"}


class Scenario(NamedTuple):
    id: str
    title: str
    steps: tuple[str, ...]
    expected: str
    other: Pairs


class Result(NamedTuple):
    scenario: str
    status: str
    """`pass`, `fail`, `blocked`, `skipped`, or whatever else the sender wrote."""
    note: str
    other: Pairs


class Bug(NamedTuple):
    id: str
    title: str
    scenario: str
    severity: str
    expected: str
    got: str
    request_id: str
    other: Pairs


class Fix(NamedTuple):
    bugs: tuple[str, ...]
    summary: str
    build: str
    retest: tuple[str, ...]
    other: Pairs


class Data(NamedTuple):
    """A request or its answer."""

    id: str
    need: str
    values: Pairs


class Final(NamedTuple):
    summary: str
    open: tuple[str, ...]
    other: Pairs


class Words(NamedTuple):
    """Any other body: what it says, and its remaining fields."""

    text: str
    other: Pairs


class _Taker:
    """Hands out a value's fields, each once. What is no object counts as the field `main`."""

    def __init__(self, value: Any, main: str) -> None:
        self._left = dict(value) if isinstance(value, dict) else {main: value}

    def value(self, *keys: str) -> Any:
        return next((self._left.pop(key) for key in keys if self._left.get(key) is not None), None)

    def text(self, *keys: str) -> str:
        return text_of(self.value(*keys))

    def texts(self, *keys: str) -> tuple[str, ...]:
        return tuple(filter(None, map(text_of, _listed(self.value(*keys)))))

    def ids(self, *keys: str) -> tuple[str, ...]:
        items = (item.get("id", item) if isinstance(item, dict) else item for item in _listed(self.value(*keys)))
        return tuple(dict.fromkeys(one for item in items for one in split_ids(text_of(item))))[:_MOST_IDS]

    def rest(self) -> Pairs:
        return pairs(self._left)


def text_of(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return ", ".join(map(text_of, value))
    if value and isinstance(value, dict | list):
        return joined(pairs(value))
    return value.strip() if isinstance(value, str) else json.dumps(value)


def split_ids(text: str) -> list[str]:
    """`S1, S2` is two ids."""
    return [one.strip() for one in re.split("[,;]", text) if one.strip()][:_MOST_IDS]


def pairs(value: Any, prefix: str = "") -> Pairs:
    """An object's fields, with those of the objects and lists in it under dotted names."""
    if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        value = {str(number): item for number, item in enumerate(value, 1)}
    if not isinstance(value, dict) or (prefix and not value):
        return ((prefix, "null" if value is None else text_of(value)),)
    start = f"{wording.cut(prefix, _LONGEST_PREFIX)}." if prefix else ""
    return tuple(pair for key, item in value.items() for pair in pairs(item, start + key))


def joined(fields: Pairs) -> str:
    return "; ".join(f"{name}: {value}" if name else value for name, value in fields)


def scenarios(message: Message) -> tuple[list[Scenario], Pairs]:
    items, other = _items(message.body, "scenarios", "id", "title")
    return [
        Scenario(item.text("id"), item.text("title", "name"), item.texts("steps"), item.text("expected"), item.rest())
        for item in items
    ], other


def results(message: Message) -> tuple[list[Result], Pairs]:
    items, other = _items(message.body, "results", "scenario", "status" if message.is_json else "note")
    return [
        Result(item.text("scenario", "id"), _status(item.text("status")), item.text("note"), item.rest())
        for item in items
    ], other


def bug(message: Message) -> Bug:
    body = _Taker(message.body, "title")
    return Bug(
        id=body.text("id"),
        title=body.text("title", "summary", "text"),
        scenario=body.text("scenario"),
        severity=body.text("severity"),
        expected=body.text("expected"),
        got=body.text("got", "actual"),
        request_id=body.text("request_id"),
        other=body.rest(),
    )


def fix(message: Message) -> Fix:
    body = _Taker(message.body, "summary")
    return Fix(
        body.ids("bugs", "bug"), body.text("summary", "text"), body.text("build"), body.ids("retest"), body.rest()
    )


def data(message: Message) -> Data:
    body = _Taker(message.body, "need" if message.type == "data_request" else "data")
    data_id, need, given = body.text("id"), body.text("need"), body.value("data")
    return Data(data_id, need, (*(() if given is None else pairs(given)), *body.rest()))


def final(message: Message) -> Final:
    body = _Taker(message.body, "summary")
    return Final(body.text("summary", "text"), body.texts("open"), body.rest())


def words(message: Message) -> Words:
    # A note is the user's own typing, whatever it looks like.
    body = _Taker(message.text if message.origin == "user" else message.body, "text")
    said = body.value("text", "reason", "summary")
    return (
        Words("", (*pairs(said), *body.rest())) if isinstance(said, dict | list) else Words(text_of(said), body.rest())
    )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _items(value: Any, key: str, id_key: str, main: str) -> tuple[list[_Taker], Pairs]:
    """A list under `key`, a bare list, an object keyed by id, or just one item."""
    body = _Taker(value, key)
    found = body.value(key)
    if found is None:
        is_one = isinstance(value, dict) and bool({id_key, "id", main} & value.keys())
        return ([body], ()) if is_one else ([], body.rest())
    if isinstance(found, dict) and not {id_key, "id", main} & found.keys():
        found = [{id_key: name} | (item if isinstance(item, dict) else {main: item}) for name, item in found.items()]
    return [_Taker(item, main) for item in _listed(found) if item not in ("", None)], body.rest()


def _status(written: str) -> str:
    return _STATUSES.get(written.lower(), written.lower())
