"""Apple's binary property lists, which keep each key far from its value, and break if a mask runs past one.

A list's strings are written out as one JSON text, with a row for each dictionary or array. There the detectors see a
value beside its key, and run once for the whole list. What they mask in that text is then put back into the list.
"""

import json
import plistlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from .detectors import names
from .findings import MASK, Finding
from .parts import Opener, Part, Text, decoded

if TYPE_CHECKING:
    from .copies import Copies

# A list stores a repeated string once. Writing out every repeat of a longer one would take quadratic time.
_LONGEST_REPEAT = 64

_Container = dict[Any, Any] | list[Any]
_Row = tuple[tuple[str, str], ...]
"""The keys and values of one container. An array's keys are empty, and so is a value that is not text."""


def open_list(opener: Opener, data: bytes, depth: int) -> Part | None:
    """Return the list as a part, or None if it cannot be read as one."""
    try:
        root = plistlib.loads(data, fmt=plistlib.FMT_BINARY)
    except (ValueError, RecursionError, MemoryError):
        return None
    containers = _containers(root)
    items = (item for container in containers for pair in _pairs(container) for item in pair)
    strings = dict.fromkeys(item for item in items if isinstance(item, str | bytes))
    # Only in a damaged list do strings overlap, and so add up to more than the file.
    if sum(map(len, strings)) > len(data):
        return None
    return PropertyList(opener, data, containers, strings, depth)


class PropertyList:
    """A list whose keys and values are searched. It is rebuilt only if one of them holds a secret."""

    def __init__(
        self, opener: Opener, data: bytes, containers: list[_Container], strings: Iterable[str | bytes], depth: int
    ) -> None:
        self._data = data
        self._containers = containers
        self._whole = Text(opener, "", data, depth, same_length=True)
        self._texts: dict[str | bytes, str] = {}
        self._files: dict[bytes, Part] = {}
        for string in strings:
            if isinstance(string, str):
                self._texts[string] = string
            elif (text := _as_text(string)) is not None:
                self._texts[string] = text
            else:
                self._files[string] = opener.file("", string, depth)
        self._rows = list(dict.fromkeys(_rows(containers, self._texts)))
        self._json = Text(opener, "", _as_json(self._rows), depth)

    def masked(self, place: str, copies: "Copies | None", findings: list[Finding]) -> bytes:
        found: list[Finding] = []
        masked_json = self._json.masked(place, copies, found)
        masked_files = {data: part.masked(place, copies, found) for data, part in self._files.items()}
        # A secret may also be in bytes that no object refers to. Rebuilding drops those.
        in_bytes: list[Finding] = []
        masked_bytes = self._whole.masked(place, copies, in_bytes)
        if not found:
            findings += in_bytes
            return masked_bytes
        found += [finding for finding in in_bytes if finding.never]
        found = [finding._replace(place=place) for finding in found]
        try:
            rebuilt = self._rebuilt(masked_json, masked_files)
        except (ValueError, TypeError, OverflowError, RecursionError):
            findings += [finding._replace(maskable=False) for finding in found]
            return self._data
        findings += found
        return rebuilt

    def _rebuilt(self, masked_json: bytes, masked_files: dict[bytes, bytes]) -> bytes:
        changes = _changes(self._rows, masked_json)

        def replaced(item: Any) -> Any:
            if isinstance(item, str):
                # A long key's repeats were searched by their end alone.
                return changes.get(item, MASK if item[-_LONGEST_REPEAT:] in changes else item)
            if not isinstance(item, bytes):
                return item
            if item in masked_files:
                return masked_files[item]
            text = self._texts[item]
            return changes[text].encode() if text in changes else item

        for container in self._containers:
            if isinstance(container, list):
                container[:] = map(replaced, container)
            else:
                _refill(container, [(replaced(key), replaced(value)) for key, value in container.items()])
        (root,) = self._containers[0]
        return plistlib.dumps(root, fmt=plistlib.FMT_BINARY, sort_keys=False)


def _containers(root: Any) -> list[_Container]:
    """Return an array that holds the root, and then each dictionary and array once. A list can contain itself."""
    containers: list[_Container] = [[root]]
    seen = set()
    for container in containers:
        for _, value in _pairs(container):
            if isinstance(value, dict | list) and id(value) not in seen:
                seen.add(id(value))
                containers.append(value)
    return containers


def _pairs(container: _Container) -> Iterable[tuple[Any, Any]]:
    return container.items() if isinstance(container, dict) else (("", value) for value in container)


def _as_text(data: bytes) -> str | None:
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None


def _rows(containers: list[_Container], texts: dict[str | bytes, str]) -> Iterator[_Row]:
    """Yield each container's row. A long string is written once for each thing that a key can say about it."""
    written: set[tuple[str, names.Meaning | None]] = set()

    def cell(item: Any, meaning: names.Meaning | None) -> str:
        text = texts.get(item, "") if isinstance(item, str | bytes) else ""
        if len(text) > _LONGEST_REPEAT and (text, meaning) in written:
            return ""
        written.add((text, meaning))
        return text

    for container in containers:
        row = []
        for key, value in _pairs(container):
            name = key[-_LONGEST_REPEAT:] if isinstance(key, str) else ""
            meaning = names.meaning(name.encode())
            # The end of a long key is what gives its value a meaning.
            label = cell(key, None) or name
            row.append((label, cell(value, meaning)))
        yield tuple(dict.fromkeys(row))


def _as_json(rows: list[_Row]) -> bytes:
    quoted = json.JSONEncoder(ensure_ascii=False).encode
    objects = (", ".join(f"{quoted(key)}: {quoted(value)}" for key, value in row) for row in rows)
    return ("[{" + "},\n{".join(objects) + "}]").encode()


def _changes(rows: list[_Row], masked_json: bytes) -> dict[str, str]:
    """Return what each changed string became. Raise ValueError if a mask ran from one string into the next."""
    masked_rows = json.loads(decoded(masked_json), object_pairs_hook=list)
    changes: dict[str, str] = {}
    for row, masked_row in zip(rows, masked_rows, strict=True):
        for pair, masked_pair in zip(row, masked_row, strict=True):
            for text, masked in zip(pair, masked_pair, strict=True):
                if masked != text:
                    # A string that was masked in two ways keeps nothing, since each way leaves what the other hid.
                    changes[text] = masked if changes.get(text, masked) == masked else MASK
    return changes


def _refill(dictionary: dict[Any, Any], pairs: list[tuple[Any, Any]]) -> None:
    """Replace a dictionary's entries. Keys that masking made equal are numbered, so that no entry is lost."""
    dictionary.clear()
    for number, (key, value) in enumerate(pairs, 1):
        unique = key
        while unique in dictionary:
            unique = f"{unique} {number}"
        dictionary[unique] = value
