"""What a program offers to its users, and the rule by which a later version is compatible with it."""

import dataclasses
import json
from collections import defaultdict
from datetime import datetime
from pathlib import Path

# The first match names a value's type, so bool precedes int. A StrEnum counts as the string that it is.
_TYPE_NAMES = (
    (bool, "boolean"),
    (int | float, "number"),
    (str, "string"),
    (dict, "object"),
    (list, "list"),
    (tuple, "tuple"),
    (datetime, "datetime"),
    (Path, "path"),
)


@dataclasses.dataclass
class Entry:
    """What is known of one subject, such as a method, a flag or a route."""

    offers: set = dataclasses.field(default_factory=set)
    """Facts that a user may rely on. A later version may only add to them."""
    requires: set = dataclasses.field(default_factory=set)
    """Demands on a user. A later version may only drop them."""
    keys: dict = dataclasses.field(default_factory=dict)
    """The type at each path in its result, such as `peers[].role`. It is None where only null was seen."""

    def add_result(self, value, path=""):
        """Record the type of a value, and of everything within it."""
        self.keys[path or "."] = _type_name(value) or self.keys.get(path or ".")
        if isinstance(value, list | tuple):
            for item in value:
                self.add_result(item, f"{path}[]")
            return
        for name, member in _members(value).items():
            self.add_result(member, f"{path}.{name}" if path else name)


class Surface(defaultdict):
    """An `Entry` for each subject. Looking a subject up adds it."""

    def __init__(self):
        super().__init__(Entry)

    def to_json(self):
        """Return it as JSON, sorted and with one subject on each line, so that two snapshots can be compared."""
        lines = []
        for subject, entry in sorted(self.items()):
            parts = {name: part for name, part in vars(entry).items() if part}
            lines.append(f"{json.dumps(subject)}: {json.dumps(parts, sort_keys=True, default=sorted)}")
        return "{\n" + ",\n".join(lines) + "\n}\n"

    @classmethod
    def from_json(cls, text):
        surface = cls()
        for subject, parts in json.loads(text).items():
            surface[subject].offers.update(parts.get("offers", ()))
            surface[subject].requires.update(parts.get("requires", ()))
            surface[subject].keys.update(parts.get("keys", {}))
        return surface


def breaks(released, current):
    """Return a line for each way in which `current` would fail a user of `released`."""
    found = []
    for subject, old in sorted(released.items()):
        if subject not in current:
            found.append(f"{subject}: is gone")
            continue
        new = current[subject]
        found += [f"{subject}: lost `{fact}`" for fact in sorted(old.offers - new.offers)]
        found += [f"{subject}: now requires `{demand}`" for demand in sorted(new.requires - old.requires)]
        found += [f"{subject}: {problem}" for problem in _key_breaks(old.keys, new.keys)]
    return found


def _key_breaks(released, current):
    for path, old_type in sorted(released.items()):
        new_type = current.get(path)
        # A list of plain values, such as warnings, may be empty this time. A list of objects would lose their keys.
        if path not in current and not path.endswith("[]"):
            yield f"lost the key `{path}`"
        elif old_type and new_type and old_type != new_type:
            yield f"`{path}` changed from {old_type} to {new_type}"


def _type_name(value):
    if value is None:
        return None
    for kind, name in _TYPE_NAMES:
        if isinstance(value, kind):
            return name
    return type(value).__name__


def _members(value):
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value if isinstance(value, dict) else {}
