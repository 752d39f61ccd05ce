"""Content that stands encoded inside a text: runs of base64, and UTF-16 strings in a binary file."""

import binascii
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from .views import View

# Lines of 60 or more characters are taken to continue, as in MIME and PEM.
_BASE64 = rb"[\w+/-]{20,}+(?:(?<=[\w+/-]{60})\r?\n[\w+/-]++(?![^=\s\"'<]))*+={0,2}"
_UTF_16 = rb"(?:[\t\n\r -~]\0){6,}+[ -~]?"
_STANDARD = bytes.maketrans(b"-_", b"+/")
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


class Embedded(NamedTuple):
    start: int
    end: int
    content: bytes
    encode: Callable[[bytes], bytes]
    """Returns changed content in the form that this had."""


def base64_runs(view: View) -> Iterator[Embedded]:
    """Yield whatever decodes as base64. Most of it is noise, such as a long name or a hash."""
    for found in re.finditer(_BASE64, view.text):
        run = _decoded(view, found.start(), found.end())
        shorter = without_last_line(view, Embedded(found.start(), found.end(), b"", bytes))
        # A word on the next line decodes to noise, which shows after text. The line before may end in a character.
        if shorter and (run is None or (_is_all_text(shorter.content[:-3]) and not _is_all_text(run.content))):
            run = shorter
        if run:
            yield run


def without_last_line(view: View, run: Embedded) -> Embedded | None:
    """Return a wrapped run without its last line, which may be a word that only happens to follow it."""
    line_break = view.text.rfind(b"\n", run.start, run.end)
    if line_break < 0:
        return None
    return _decoded(view, run.start, line_break - view.text.endswith(b"\r", 0, line_break))


def _decoded(view: View, start: int, end: int) -> Embedded | None:
    written = view.text[start:end]
    letters = written.translate(_STANDARD, b"\r\n=")
    if len(letters) % 4 == 1:
        return None
    return Embedded(start, end, binascii.a2b_base64(letters + b"=="), partial(_as_base64, written))


def utf_16_runs(data: bytes) -> Iterator[Embedded]:
    for found in re.finditer(_UTF_16, data):
        yield Embedded(found.start(), found.end(), found[0][::2], partial(_as_utf_16, len(found[0])))


def is_text(content: bytes) -> bool:
    return _is_all_text(content[:256])


def _is_all_text(content: bytes) -> bool:
    if re.search(rb"[\0-\x08\x0e-\x1a\x1c-\x1f]", content):
        return False
    # It may be a slice that ends inside a character.
    return "\ufffd" not in content.decode(errors="replace")[:-1]


def _as_base64(original: bytes, content: bytes) -> bytes:
    encoded = binascii.b2a_base64(content, newline=False)
    if b"-" in original or b"_" in original:
        encoded = encoded.translate(_URL_SAFE)
    was_padded = len(original.translate(None, b"\r\n")) % 4 == 0
    return encoded if was_padded else encoded.rstrip(b"=")


def _as_utf_16(length: int, content: bytes) -> bytes:
    return content.decode("latin-1").encode("utf-16-le")[:length]
