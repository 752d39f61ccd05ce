"""Records as JSON. A JSON body is spliced in as it was written, since parsing it could change its numbers."""

import dataclasses
import json
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from agent_bridge.protocol import body
from agent_bridge.records import Message

from . import wording


class _Verbatim(str):
    """JSON text that goes into the output as it is."""


def fields_of(record: object) -> dict[str, object]:
    assert dataclasses.is_dataclass(record)
    fields = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    if isinstance(record, Message):
        del fields["text"], fields["is_json"]
        fields["from"] = fields.pop("sender")
        fields["body"] = _Verbatim(body.compact(record.text)) if record.is_json else record.text
    return fields


def dumps(value: object) -> str:
    """Return one line of JSON, with the same characters escaped as in plain output."""
    return wording.escape(_dumps(value))


def _dumps(value: object) -> str:
    if isinstance(value, _Verbatim):
        return value
    if dataclasses.is_dataclass(value):
        value = fields_of(value)
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_dumps(key)}:{_dumps(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_dumps, value)) + "]"
    if isinstance(value, datetime):
        value = value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return json.dumps(str(value) if isinstance(value, Path) else value, ensure_ascii=False)
