"""Text as editors and shells really save it."""

import codecs
import json
import re

# UTF-32 takes this many bytes for an ASCII character, and for its byte order mark.
WIDEST_CHARACTER_BYTES = 4
# In UTF-16, every other byte of Latin, Greek, Cyrillic, Hebrew or Arabic text is one of these.
_HIGH_BYTES = "\0\1\2\3\4\5\6"
# ASCII in the wrong byte order. A line of `─` has such characters too, so neighbours have to differ.
_SWAPPED_ASCII = rf"(?:([{''.join(chr(byte << 8) for byte in range(0x20, 0x7F))}])(?!\1)){{6}}"


def is_misread(data: bytes, text: str) -> bool:
    """Tell whether bytes with no byte order mark have plainly been decoded as something that they are not."""
    if b"\0" not in data or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        return False
    is_wide_read_as_utf_8 = sum(map(text.count, _HIGH_BYTES)) > len(text) / 3
    is_ascii_read_as_wide = data.isascii() and not text.isascii() and re.search(rb"[!-~]{8}", data) is not None
    return is_wide_read_as_utf_8 or is_ascii_read_as_wide or re.search(_SWAPPED_ASCII, text) is not None


def decode(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, UTF-16 or UTF-32. A legacy code page raises UnicodeDecodeError, since nothing tells which it is."""
    text = data.decode(json.detect_encoding(data), errors)
    # Where every line ends in CRLF, that is the editor's doing. Mixed endings may be the point of the text.
    if text.count("\n") == text.count("\r\n"):
        return text.replace("\r\n", "\n")
    return text
