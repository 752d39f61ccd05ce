"""Apple's binary property lists, which keep each key far from its value."""

import plistlib


def as_settings(data: bytes) -> bytes:
    """Return each key that has a text value as a line `key = "value"`. A damaged list gives none."""
    try:
        pending = [plistlib.loads(data, fmt=plistlib.FMT_BINARY)]
    except (ValueError, RecursionError, MemoryError):
        return b""
    lines = []
    # One object can stand in many places, or inside itself.
    seen: set[int] = set()
    room = 4 * len(data)
    for item in pending:
        if isinstance(item, dict | list) and id(item) not in seen:
            seen.add(id(item))
            pending += item.values() if isinstance(item, dict) else item
            for key, value in item.items() if isinstance(item, dict) else ():
                if isinstance(key, str) and isinstance(value, str) and room > 0:
                    lines.append(f'{key} = "{value}"')
                    room -= len(lines[-1])
    return "\n".join(lines).encode(errors="replace")
