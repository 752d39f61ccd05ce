"""Content that stands encoded inside a text: runs of base64, and UTF-16 strings in a binary file."""

import binascii
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from . import sieves
from .views import View

_LETTER = rb"[\w+/-]"
_SHORTEST_RUN = 20
_NARROWEST_LINE = 32
# A line of this width is taken to continue, as in MIME and PEM. A narrower one may as well be an id in a list.
_WIDE_LINE = 60
_LONGEST_WORD = 7
# A tar file is known by its bytes 257 to 265.
_TELLING_LETTERS = 512
# What can follow the last line: padding, a blank, or punctuation that closes a quotation or a sentence.
_RUN_END = rb"(?=[=\s\"'`<>,;)\]}]|[.!?](?!\w)|\Z)"
_BASE64 = rb"[\w+/-]{%d,}+(?>(?<=[\w+/-]{%d})\r?\n[\w+/-]++%s)*+={0,2}" % (_SHORTEST_RUN, _NARROWEST_LINE, _RUN_END)
# A property list's lines get narrower with each level of indentation.
_NARROWEST_INDENTED_LINE = 12
_INDENTED_LINE = rb"\n[ \t]++[\w+/-]{%d}" % _NARROWEST_INDENTED_LINE
_INDENTED = rb"[\w+/-]++(?>(?<=[\w+/-]{%d})\r?\n[ \t]*+[\w+/-]++%s)*+={0,2}" % (_NARROWEST_INDENTED_LINE, _RUN_END)
_BLANKS = b" \t\r\n"
# The start of a percent escape, which may itself be percent-encoded.
_PERCENT = rb"%(?>25)*+(?=[0-9a-fA-F]{2})"
# It begins at a string's second byte, since the search can skip to a literal.
_UTF_16 = rb"\0(?<=[\t\n\r -~]\0)(?>[\t\n\r -~]\0){5,}+[ -~]?"
_STANDARD = bytes.maketrans(b"-_", b"+/")
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


class Embedded(NamedTuple):
    start: int
    end: int
    content: bytes
    encode: Callable[[bytes], bytes]
    """Returns changed content in the form that this had."""


def base64_runs(view: View) -> Iterator[Embedded]:
    """Yield whatever decodes as base64, in lines that are not indented. Most of it is noise, such as a hash."""
    return _runs(view, _spans(view.text, _BASE64, _SHORTEST_RUN))


def indented_runs(view: View) -> Iterator[Embedded]:
    """Yield the runs that go on in indented lines, as in YAML or XML. Each may as well be a list of values."""
    if not re.search(_INDENTED_LINE, view.text):
        return
    spans = (span for span in base64_spans(view) if _is_indented(view, *span))
    yield from (run for run in _runs(view, spans) if _is_indented(view, run.start, run.end))


def percent_encoded_runs(view: View, data: bytes) -> Iterator[Embedded]:
    """Yield the runs that have a percent escape in or just before them. `view` has those of `data` undone."""
    for start, end in base64_spans(view):
        escapes = re.compile(_PERCENT).finditer(data, *view.source(max(0, start - 1), end))
        if percent := max((escape[0] for escape in escapes), key=len, default=None):
            for run in _runs(view, [(start, end)]):
                yield run._replace(encode=partial(_as_percent_encoded, percent, run.encode))


def base64_spans(view: View) -> Iterator[tuple[int, int]]:
    """Yield where each run of base64 starts and ends, whether or not it is whole or indented."""
    return _spans(view.text, _INDENTED, _NARROWEST_INDENTED_LINE)


def letters_in(written: bytes) -> bytes:
    """Return a stretch of a run without its line breaks and indentation."""
    return written.translate(None, _BLANKS)


def _is_indented(view: View, start: int, end: int) -> bool:
    return re.compile(rb"\n[ \t]").search(view.text, start, end) is not None


def _runs(view: View, spans: Iterable[tuple[int, int]]) -> Iterator[Embedded]:
    for start, end in spans:
        run = _decoded(view, start, end)
        shorter = without_last_line(view, Embedded(start, end, b"", bytes))
        if shorter and (run is None or _ends_in_a_word(view, run, shorter)):
            yield shorter
            yield from _single_lines(view, shorter.end, end)
        elif run:
            yield run


def _spans(text: bytes, pattern: bytes, shortest_line: int) -> Iterator[tuple[int, int]]:
    for found in sieves.matches_at_runs(pattern, text, _LETTER, shortest_line):
        if found.end() - found.start() >= _SHORTEST_RUN:
            yield from _blocks(text, found.start(), found.end())


def decoded_start(view: View, start: int, end: int) -> bytes:
    """Return enough of what a run decodes to for telling its format. The run may be cut anywhere."""
    letters = view.text[start:end].translate(_STANDARD, _BLANKS + b"=")[:_TELLING_LETTERS]
    return binascii.a2b_base64(letters[: len(letters) // 4 * 4])


def _blocks(text: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Split neighbouring lines into those that are wrapped alike, where only the last may be shorter."""
    width = 0
    previous_width = 0
    block_end = start
    for line in re.compile(rb"([\w+/-]++)=*+").finditer(text, start, end):
        is_wrapped = width >= _WIDE_LINE or (width % 4 == 0 and len(line[0]) <= width)
        if width and (width < previous_width or not is_wrapped):
            if block_end - start >= _SHORTEST_RUN:
                yield start, block_end
            start = line.start()
            width = 0
        previous_width = width
        width = len(line[1])
        block_end = line.end()
    if block_end - start >= _SHORTEST_RUN:
        yield start, block_end


def _ends_in_a_word(view: View, run: Embedded, shorter: Embedded) -> bool:
    """Tell whether a run's last line only happens to follow it."""
    # A word decodes to noise, which shows after text. The line before may end in a character.
    if is_all_text(shorter.content[:-3]) and not is_all_text(run.content):
        return True
    # An encoder leaves the spare bits of its last letter zero, and a word such as `OK` seldom does.
    last_line = view.text[shorter.end : run.end].strip()
    last_letter = binascii.b2a_base64(run.content, newline=False).rstrip(b"=")[-1:]
    return len(last_line) <= _LONGEST_WORD and last_line.isalnum() and not last_line.endswith(last_letter)


def narrow_lines(view: View, run: Embedded) -> Iterator[Embedded]:
    """Yield each line of a narrowly wrapped run by itself, since the run may be a list of separate values."""
    if view.text.find(b"\n", run.start, min(run.end, run.start + _WIDE_LINE)) >= 0:
        yield from _single_lines(view, run.start, run.end)


def lines_of_text(view: View, run: Embedded) -> list[tuple[int, Embedded]]:
    """Return the lines of a run that may be a list of texts, each with its place in the run's content."""
    line_breaks = view.text.count(b"\n", run.start, run.end)
    is_wide = view.text.find(b"\n", run.start, run.start + _WIDE_LINE) < 0
    # In one wrapped text, a line may begin inside a word, and `next_page_token` would then read as `token`.
    is_one_text = b"\n" in run.content or (is_wide and line_breaks > 1)
    if not line_breaks or is_one_text:
        return []
    lines = []
    letters = 0
    counted_to = run.start
    for line in _single_lines(view, run.start, run.end):
        letters += len(letters_in(view.text[counted_to : line.start]))
        counted_to = line.start
        if is_text(line.content):
            lines.append((letters * 3 // 4, line))
    return lines


def _single_lines(view: View, start: int, end: int) -> Iterator[Embedded]:
    for line in re.compile(rb"[\w+/-]{%d,}+=*+" % _SHORTEST_RUN).finditer(view.text, start, end):
        if run := _decoded(view, line.start(), line.end()):
            yield run


def without_last_line(view: View, run: Embedded) -> Embedded | None:
    """Return a wrapped run without its last line, which may be a word that only happens to follow it."""
    line_break = view.text.rfind(b"\n", run.start, run.end)
    if line_break < 0:
        return None
    return _decoded(view, run.start, line_break - view.text.endswith(b"\r", 0, line_break))


def _decoded(view: View, start: int, end: int) -> Embedded | None:
    written = view.text[start:end]
    letters = written.translate(_STANDARD, _BLANKS + b"=")
    if len(letters) % 4 == 1:
        return None
    return Embedded(start, end, binascii.a2b_base64(letters + b"=="), partial(_as_base64, written))


def utf_16_runs(data: bytes) -> Iterator[Embedded]:
    for found in re.finditer(_UTF_16, data):
        start = found.start() - 1
        written = data[start : found.end()]
        yield Embedded(start, found.end(), written[::2], partial(_as_utf_16, len(written)))


def is_text(content: bytes) -> bool:
    # It may be a slice that starts inside a character.
    return is_all_text(re.sub(rb"\A[\x80-\xbf]{1,3}", b"", content[:256]))


def is_all_text(content: bytes) -> bool:
    if re.search(rb"[\0-\x08\x0e-\x1a\x1c-\x1f]", content):
        return False
    # It may be a slice that ends inside a character.
    return "\ufffd" not in content.decode(errors="replace")[:-1]


def _as_base64(original: bytes, content: bytes) -> bytes:
    encoded = binascii.b2a_base64(content, newline=False)
    if b"-" in original or b"_" in original:
        encoded = encoded.translate(_URL_SAFE)
    was_padded = len(letters_in(original)) % 4 == 0
    return encoded if was_padded else encoded.rstrip(b"=")


def _as_percent_encoded(percent: bytes, as_base64: Callable[[bytes], bytes], content: bytes) -> bytes:
    return re.sub(rb"[+/=]", lambda sign: b"%s%02X" % (percent, ord(sign[0])), as_base64(content))


def _as_utf_16(length: int, content: bytes) -> bytes:
    return content.decode("latin-1").encode("utf-16-le")[:length]
