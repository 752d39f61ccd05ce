"""Text as editors and shells really save it."""

import codecs
import json

# UTF-32 takes this many bytes for an ASCII character, and for its byte order mark.
WIDEST_CHARACTER_BYTES = 4


def is_misread(data: bytes, text: str) -> bool:
    """Tell whether bytes with no byte order mark have plainly been decoded as something that they are not.

    UTF-16 that is read as UTF-8 is full of NULs, and ASCII that is read as UTF-16 turns into Chinese characters.
    """
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        return False
    return text.count("\0") > len(text) / 3 or len(text.encode()) > len(data)


def decode(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, UTF-16 or UTF-32. A legacy code page raises UnicodeDecodeError, since nothing tells which it is."""
    text = data.decode(json.detect_encoding(data), errors)
    # Where every line ends in CRLF, that is the editor's doing. Mixed endings may be the point of the text.
    if text.count("\n") == text.count("\r\n"):
        return text.replace("\r\n", "\n")
    return text
