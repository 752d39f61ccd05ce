"""Reading the bodies that agents exchange. Models write them, so any field may be missing or of another shape.

Nothing is refused and nothing is dropped: what a reader does not expect ends up in `other`.
"""

import json
from typing import Any, NamedTuple

from agent_bridge.client.message_types import cited
from agent_bridge.presentation import wording
from agent_bridge.records import Message

# The names and values of fields, as text.
Pairs = tuple[tuple[str, str], ...]

# Prefixes and ids are multiplied by other parts of a body, so without bounds one message could fill the memory.
_LONGEST_PREFIX = 100
_MOST_IDS = 200
_PLATFORM_KEYS = ("platform", "browser", "device")
_STATUS_SYNONYMS = {"passed": "pass", "ok": "pass", "failed": "fail", "skip": "skipped"}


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
    title: str
    """With one, the result defines its scenario, as those from a JUnit file do."""
    build: str
    platform: str
    client: str
    other: Pairs


class Progress(NamedTuple):
    results: tuple[Result, ...]
    verified: tuple[str, ...]
    reopened: tuple[str, ...]
    build: str
    platform: str
    client: str
    """The tester's own build. Unlike a new platform, a new one does not keep results apart."""
    other: Pairs


class Bug(NamedTuple):
    id: str
    title: str
    scenario: str
    severity: str
    expected: str
    got: str
    request_id: str
    is_own: bool
    """It is in its reporter's own code."""
    other: Pairs
    files: tuple[str, ...] = ()
    """The names of those of its message's files that are its evidence."""


class Fix(NamedTuple):
    bugs: tuple[str, ...]
    summary: str
    build: str
    retest: tuple[str, ...]
    other: Pairs


class Data(NamedTuple):
    """A request for test data, or its answer."""

    id: str
    need: str
    values: Pairs


class Proposal(NamedTuple):
    id: str
    title: str
    text: str
    other: Pairs


class Final(NamedTuple):
    summary: str
    open: tuple[str, ...]
    other: Pairs


class Words(NamedTuple):
    """Any other body: what it says, and its remaining fields."""

    text: str
    other: Pairs


class _FieldReader:
    """Hands out each field of a value once, so that `rest` can return those that nobody asked for.

    A value that is not an object counts as an object with the one field `main`.
    """

    def __init__(self, value: Any, main: str) -> None:
        self._unread = _as_object(value, main)

    def value(self, *keys: str) -> Any:
        """Take the first of these fields that has a value."""
        for key in keys:
            if self._unread.get(key) is not None:
                return self._unread.pop(key)
        return None

    def text(self, *keys: str) -> str:
        return text_of(self.value(*keys))

    def texts(self, *keys: str) -> tuple[str, ...]:
        texts = map(text_of, _as_list(self.value(*keys)))
        return tuple(text for text in texts if text)

    def ids(self, *keys: str) -> tuple[str, ...]:
        """Take a field as distinct ids. Each of its items may be an id, several ids or an object with an `id`."""
        ids: list[str] = []
        for item in _as_list(self.value(*keys)):
            written = item.get("id", item) if isinstance(item, dict) else item
            ids += cited.split(text_of(written))[:_MOST_IDS]
        distinct = tuple(dict.fromkeys(ids))
        return distinct[:_MOST_IDS]

    def unread(self) -> dict[str, Any]:
        return self._unread

    def rest(self) -> Pairs:
        """Return the fields that have not been taken."""
        return pairs(self._unread)


def text_of(value: Any) -> str:
    """Return any JSON value as text for a reader."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list) and not _has_nested(value):
        return ", ".join(map(text_of, value))
    if value and isinstance(value, dict | list):
        return joined(pairs(value))
    return json.dumps(value)


def pairs(value: Any, prefix: str = "") -> Pairs:
    """Return an object's fields, with those of the objects and lists in it under dotted names."""
    if isinstance(value, list) and _has_nested(value):
        value = {str(number): item for number, item in enumerate(value, 1)}
    if not isinstance(value, dict) or (prefix and not value):
        text = "null" if value is None else text_of(value)
        return ((prefix, text),)
    start = f"{wording.cut(prefix, _LONGEST_PREFIX)}." if prefix else ""
    found: list[tuple[str, str]] = []
    for key, item in value.items():
        found += pairs(item, start + key)
    return tuple(found)


def joined(fields: Pairs) -> str:
    """Return fields on one line, as `name: value; name: value`."""
    return "; ".join(f"{name}: {value}" if name else value for name, value in fields)


def scenarios(message: Message) -> tuple[list[Scenario], Pairs]:
    """Return the scenarios of a `test_scenarios` message, and its other fields."""
    items, other = _items(message.body, "scenarios", id_key="id", main="title")
    return [_scenario(item) for item in items], other


def progress(message: Message) -> Progress:
    """Read a `test_progress` message."""
    body = _FieldReader(message.body, "results")
    verified = _FieldReader(list(filter(_is_plain_yes, _as_list(body.value("verified")))), "ids").ids("ids")
    reopened = body.ids("reopened")
    build = body.text("build")
    platform = body.text(*_PLATFORM_KEYS)
    client = body.text("client")
    main = "status" if message.is_json else "note"
    items, other = _items(body.unread(), "results", id_key="scenario", main=main)
    return Progress(tuple(map(_result, items)), verified, reopened, build, platform, client, other)


def bugs(message: Message) -> tuple[list[Bug], Pairs]:
    """Return the bugs of a `bug_report` message, and its other fields. It has one, or several under `bugs`."""
    listed = cited.bugs_in(message.body)
    if not listed:
        return [_bug(_FieldReader(message.body, "title"))], ()
    body = _FieldReader(message.body, "bugs")
    body.value("bugs")
    is_own = body.value("own") is True
    found = [_bug(_FieldReader(item, "title")) for item in listed]
    return [bug._replace(is_own=bug.is_own or is_own) for bug in found], body.rest()


def build(message: Message) -> str:
    """Return the build that a `hello` or an `environment` notice says is running."""
    body = _FieldReader(message.body, "text")
    return body.text("build") or _FieldReader(body.value("environment"), "name").text("build")


def proposal(message: Message) -> Proposal:
    """Read a `proposal` message."""
    body = _FieldReader(message.body, "text")
    return Proposal(id=body.text("id"), title=body.text("title"), text=body.text("text"), other=body.rest())


def fix(message: Message) -> Fix:
    """Read a `fix_ready` message."""
    body = _FieldReader(message.body, "summary")
    return Fix(
        bugs=body.ids("bugs", "bug"),
        summary=body.text("summary", "text"),
        build=body.text("build"),
        retest=body.ids("retest"),
        other=body.rest(),
    )


def data(message: Message) -> Data:
    """Read a `data_request` or `data_ready` message."""
    main = "need" if message.type == "data_request" else "data"
    body = _FieldReader(message.body, main)
    data_id = body.text("id")
    need = body.text("need")
    given = body.value("data")
    values = () if given is None else pairs(given)
    return Data(data_id, need, values + body.rest())


def final(message: Message) -> Final:
    """Read a `final_report` message."""
    body = _FieldReader(message.body, "summary")
    return Final(summary=body.text("summary", "text"), open=body.texts("open"), other=body.rest())


def words(message: Message) -> Words:
    """Read a message of any type as plain words."""
    # A note is the user's own typing, whatever it looks like.
    value = message.text if message.origin == "user" else message.body
    body = _FieldReader(value, "text")
    said = body.value("text", "reason", "summary")
    if isinstance(said, dict | list):
        return Words("", pairs(said) + body.rest())
    return Words(text_of(said), body.rest())


def declined_files(message: Message) -> tuple[str, ...]:
    return _FieldReader(message.body, "text").texts("files")


def _is_plain_yes(item: Any) -> bool:
    """An object in `verified` may well say that its bug could not be checked."""
    return not isinstance(item, dict) or (item.keys() <= {"id", "verified"} and item.get("verified", True) is True)


def _scenario(item: _FieldReader) -> Scenario:
    return Scenario(
        id=item.text("id"),
        title=item.text("title", "name"),
        steps=item.texts("steps"),
        expected=item.text("expected"),
        other=item.rest(),
    )


def _result(item: _FieldReader) -> Result:
    status = item.text("status").lower()
    return Result(
        scenario=item.text("scenario", "scenario_id", "id", "name", "test"),
        status=_STATUS_SYNONYMS.get(status, status),
        note=item.text("note"),
        title=item.text("title"),
        build=item.text("build"),
        platform=item.text(*_PLATFORM_KEYS),
        client=item.text("client"),
        other=item.rest(),
    )


def _bug(item: _FieldReader) -> Bug:
    return Bug(
        id=item.text("id"),
        title=item.text("title", "summary", "text"),
        scenario=item.text("scenario"),
        severity=item.text("severity"),
        expected=item.text("expected"),
        got=item.text("got", "actual"),
        request_id=item.text("request_id"),
        is_own=item.value("own") is True,
        files=item.texts("files")[:_MOST_IDS],
        other=item.rest(),
    )


def _items(value: Any, key: str, *, id_key: str, main: str) -> tuple[list[_FieldReader], Pairs]:
    """Return a body's items and its other fields.

    The items may be a list under `key`, a bare list, an object keyed by id, or just one item. An item's id is its
    field `id_key`, and an item that is not an object is the value of its field `main`.
    """
    item_keys = {id_key, "id", main}
    body = _FieldReader(value, key)
    found = body.value(key)
    if found is None:
        is_one_item = isinstance(value, dict) and not item_keys.isdisjoint(value)
        return ([body], ()) if is_one_item else ([], body.rest())
    if isinstance(found, dict) and item_keys.isdisjoint(found):
        found = [{id_key: item_id} | _as_object(item, main) for item_id, item in found.items()]
    items = [_FieldReader(item, main) for item in _as_list(found) if item not in ("", None)]
    return items, body.rest()


def _as_object(value: Any, main: str) -> dict[str, Any]:
    """Return a new object with a value's fields, or with the value as its one field `main`."""
    return dict(value) if isinstance(value, dict) else {main: value}


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _has_nested(items: list[Any]) -> bool:
    return any(isinstance(item, dict | list) for item in items)
