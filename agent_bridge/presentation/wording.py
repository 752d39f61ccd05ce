"""Times, sizes and a stranger's text, as short and as harmless as they can be written."""

import json
import re
from pathlib import Path

from agent_bridge.system.context import Context

from . import shell

# Controls, line separators, direction overrides, and the invisible tag and variation characters that can
# smuggle words past a person. A lone surrogate comes only from a file name that was not Unicode.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e01ef]"
)
_UNITS = {
    "s sec second seconds": 1,
    "m min minute minutes": 60,
    "h hour hours": 3600,
    "d day days": 86_400,
    "w week weeks": 604_800,
}


def escape(text: str) -> str:
    """Make unsafe characters visible. The escapes are JSON's, so JSON on one line stays valid and keeps its value."""
    return _UNSAFE.sub(lambda found: json.dumps(found[0])[1:-1].replace("\x7f", "\\u007f"), text)


def readable(text: str) -> str:
    """Escape text for a page, where line breaks and tabs can stay as they are."""
    lines = text.replace("\r\n", "\n").split("\n")
    return "\n".join("\t".join(map(escape, line.split("\t"))) for line in lines)


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def quote(text: str) -> str:
    return escape(json.dumps(text, ensure_ascii=False))


def path_argument(context: Context, path: Path) -> str:
    """Return a path as one word of a command line, relative to the working folder if it is inside it."""
    shown = context.shown(path)
    return shell.quote(f"./{shown}" if shown.startswith("-") else Path(shown).as_posix())


def span(ms: float) -> str:
    seconds = max(0, ms) / 1000
    for unit, length, least in (("days", 86_400, 2), ("h", 3600, 2), ("min", 60, 1)):
        if seconds >= least * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{round(seconds, 1):g} s" if seconds < 1 else f"{seconds:.0f} s"


def read_span(typed: str) -> int | None:
    """Return a span such as `90s`, `30 min` or `1w` in milliseconds, or None if the text is not one."""
    found = re.fullmatch(r"([0-9]{1,5}(?:\.[0-9]+)?) ?([a-z]+)", typed.strip().lower())
    if found is None:
        return None
    for units, seconds in _UNITS.items():
        if found[2] in units.split():
            return round(float(found[1]) * seconds * 1000)
    return None


def ago(ms: float) -> str:
    return "just now" if ms < 10_000 else f"{span(ms)} ago"


def size(count: int) -> str:
    if count < 1000:
        return f"{count} B"
    return f"{count / 1000:.0f} kB" if count < 999_500 else f"{count / 1e6:.1f} MB"
