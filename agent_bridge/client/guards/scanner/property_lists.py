"""Apple's binary property lists, which keep each key far from its value, and break if a mask runs past one."""

import plistlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .findings import MASK, Finding
from .parts import Opener, Part, Text, decoded

if TYPE_CHECKING:
    from .copies import Copies

# One value can stand under many keys, and is searched under each.
_MOST_GROWTH = 8


def open_list(opener: Opener, data: bytes, depth: int) -> Part | None:
    """Return the list as a part, or None if it cannot be read as one."""
    try:
        root = [plistlib.loads(data, fmt=plistlib.FMT_BINARY)]
    except (ValueError, RecursionError, MemoryError):
        return None
    slots = list(_slots(root))
    if sum(len(str(key)) + len(container[key]) for container, key in slots) > _MOST_GROWTH * len(data):
        return None
    return PropertyList(opener, data, root, slots, depth)


class PropertyList:
    """A list whose values are searched one by one. It is rebuilt only if one of them changes."""

    def __init__(self, opener: Opener, data: bytes, root: list[Any], slots: list[tuple[Any, Any]], depth: int) -> None:
        self._root = root
        self._whole = Text(opener, "", data, depth, same_length=True)
        self._values = []
        for container, key in slots:
            value = container[key]
            content = value.encode(errors="surrogatepass") if isinstance(value, str) else value
            label = f"{key}: ".encode(errors="replace") if isinstance(key, str) and b"\0" not in content else b""
            self._values.append((container, key, label, content, opener.file("", label + content, depth)))

    def masked(self, place: str, copies: "Copies | None", findings: list[Finding]) -> bytes:
        found: list[Finding] = []
        for container, key, label, content, part in self._values:
            masked = part.masked(place, copies, found)
            if masked != label + content:
                value = masked.removeprefix(label) if masked.startswith(label) else MASK.encode()
                container[key] = decoded(value) if isinstance(container[key], str) else value
        if not found:
            # A secret may still be in a key, or in bytes that no object refers to.
            return self._whole.masked(place, copies, findings)
        findings += [finding._replace(place=place) for finding in found]
        try:
            return plistlib.dumps(self._root[0], fmt=plistlib.FMT_BINARY, sort_keys=False)
        except (ValueError, TypeError, OverflowError, RecursionError):
            return self._whole.masked(place, copies, findings)


def _slots(root: list[Any]) -> Iterator[tuple[Any, Any]]:
    """Yield each container with the key or index of a text or data value in it. A list can contain itself."""
    containers: list[Any] = [root]
    seen = {id(root)}
    for container in containers:
        for key, value in container.items() if isinstance(container, dict) else enumerate(container):
            if isinstance(value, str | bytes):
                yield container, key
            elif isinstance(value, dict | list) and id(value) not in seen:
                seen.add(id(value))
                containers.append(value)
