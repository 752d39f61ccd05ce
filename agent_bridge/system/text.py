"""Text as editors and shells really save it."""

import codecs

# UTF-32 first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32", 4),
    (codecs.BOM_UTF32_BE, "utf-32", 4),
    (codecs.BOM_UTF16_LE, "utf-16", 2),
    (codecs.BOM_UTF16_BE, "utf-16", 2),
)
SNIFF_BYTES = 64


def sniff(start: bytes) -> tuple[str, int]:
    """The encoding, from a file's first bytes, and how many bytes an ASCII character takes in it."""
    for mark, encoding, width in _MARKS:
        if start.startswith(mark):
            return encoding, width
    # UTF-16 without a mark: ASCII characters put a zero in every other byte, and UTF-8 text has none.
    even, odd = start[0:SNIFF_BYTES:2], start[1:SNIFF_BYTES:2]
    for zeros, others, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if zeros.count(0) > len(zeros) / 2 and others.count(0) < len(others) / 4:
            return encoding, 2
    return "utf-8-sig", 1


def decode(data: bytes) -> str:
    """Raises UnicodeDecodeError for a legacy code page, since there is no telling which one it is."""
    text = data.decode(sniff(data)[0])
    # Where every line ends in CRLF, that is the editor's doing. Mixed endings may be the point of the text.
    return text.replace("\r\n", "\n") if text.count("\n") == text.count("\r\n") else text
