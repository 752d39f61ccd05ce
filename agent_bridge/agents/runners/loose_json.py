"""Reading the JSON of a program or a server, in which any field may be missing or of another type."""

from typing import Any

_LARGEST_COUNT = 10**12


def nested(holder: object, key: str) -> dict[str, Any]:
    """Return the object under a key, or an empty one."""
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, dict) else {}


def text(holder: object, key: str) -> str:
    """Return the text under a key, or an empty one."""
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, str) else ""


def count(holder: object, key: str) -> int:
    """Return the count under a key, or 0."""
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, int) and 0 < value < _LARGEST_COUNT else 0


def dollars(holder: object, key: str) -> float | None:
    """Return the cost under a key, if it is one."""
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, int | float) and 0 <= value < _LARGEST_COUNT else None
