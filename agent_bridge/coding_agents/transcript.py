"""The end of a client's own record of a conversation, which has one JSON object on each line."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from agent_bridge.system import clock

_TAIL_BYTES = 256 * 1024


def latest_entries(path: str | None, *, containing: tuple[bytes, ...]) -> Iterator[dict[str, Any]]:
    """Yield the last entries whose lines hold any of some bytes, the latest first. A missing file has none."""
    tail = b""
    # A file that is no regular one could block for ever.
    if path and Path(path).is_file():
        with suppress(OSError), Path(path).open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
            tail = file.read()
    for line in reversed(tail.split(b"\n")):
        if not any(mark in line for mark in containing):
            continue
        try:
            entry = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(entry, dict):
            yield entry


def time_of(entry: dict[str, Any]) -> int:
    """Return an entry's time in milliseconds, or zero."""
    try:
        return clock.to_ms(datetime.fromisoformat(entry["timestamp"]))
    except (KeyError, TypeError, ValueError):
        return 0
