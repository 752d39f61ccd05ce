"""Long texts in UTF-16 and UTF-32, which the detectors read as UTF-8."""

import codecs
import json
from typing import TYPE_CHECKING

from agent_bridge.protocol.limits import MIB

from ..parts import is_wide_text
from . import content
from .containers import Stream

if TYPE_CHECKING:
    from .walk import Pass

_TELLING_BYTES = 4


def begins_as_text(head: bytes) -> bool:
    """Tell whether a file may be such a text, by its start."""
    encoding = _encoding(head)
    if encoding.startswith("utf-8"):
        return False
    try:
        return is_wide_text(head, codecs.getincrementaldecoder(encoding)().decode(head))
    except UnicodeDecodeError:
        return False


def is_text(file: Stream) -> bool:
    """Tell whether a file that `begins_as_text` is text to its end. It has to be able to seek."""
    file.seek(0)
    head = file.read(_TELLING_BYTES)
    decoder = codecs.getincrementaldecoder(_encoding(head))()
    file.seek(0)
    try:
        while piece := file.read(MIB):
            # Each piece is judged with the file's byte order mark, if it has one.
            if not is_wide_text(head + piece, decoder.decode(piece)):
                return False
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return False
    finally:
        file.seek(0)
    return True


def search(current: "Pass", name: str, place: str, file: Stream, write: content.Write | None) -> None:
    """Search a file that `is_text`."""
    file.seek(0)
    head = file.read(_TELLING_BYTES)
    encoding = _encoding(head)
    file.seek(0)
    byte_order_mark = "\ufeff".encode(encoding)
    if head.startswith(byte_order_mark):
        file.seek(len(byte_order_mark))
        if write:
            write(byte_order_mark)
    from_wide = codecs.getincrementaldecoder(encoding)()
    # A window or a mask may end inside a character.
    from_utf_8 = codecs.getincrementaldecoder("utf-8")("replace")

    def read_as_utf_8(size: int) -> bytes:
        while piece := file.read(size):
            if text := from_wide.decode(piece):
                return text.encode()
        return b""

    def write_as_wide(data: bytes) -> None:
        if write:
            write(from_utf_8.decode(data).encode(encoding))

    content.search(current, name, place, read_as_utf_8, write_as_wide if write else None)


def _encoding(head: bytes) -> str:
    """Return the encoding with its byte order, so that what is not masked is written as it was."""
    encoding = json.detect_encoding(head)
    if encoding not in ("utf-16", "utf-32"):
        return encoding
    return f"{encoding}-le" if head.startswith(codecs.BOM_UTF16_LE) else f"{encoding}-be"
