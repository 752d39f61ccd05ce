"""Text as editors and shells really save it."""

import json

# UTF-32 takes this many bytes for an ASCII character, and for its byte order mark.
WIDEST_CHARACTER_BYTES = 4


def decode(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, UTF-16 or UTF-32. A legacy code page raises UnicodeDecodeError, since nothing tells which it is."""
    text = data.decode(json.detect_encoding(data), errors)
    # Where every line ends in CRLF, that is the editor's doing. Mixed endings may be the point of the text.
    if text.count("\n") == text.count("\r\n"):
        return text.replace("\r\n", "\n")
    return text
