"""Private keys in text: PEM, PGP, PuTTY and JSON Web Keys."""

import re
from collections.abc import Iterator

from ..findings import Span
from ..views import View
from . import values

KIND = "a private key"

_BEGIN = rb"BEGIN[A-Z0-9 ]{0,40} (?:PRIVATE KEY(?: BLOCK)?|Static key V1) ?-{4,5}|Private-Lines: [0-9]{1,4}"
_END = rb"-{4,5} ?END[A-Z0-9 ]{0,40} (?:PRIVATE KEY(?: BLOCK)?|Static key V1) ?-{4,5}"
_LINE = rb"[A-Za-z0-9+/]{16,}+={0,2}"
_SHORT_LAST_LINE = rb"(?<![\w+/])[A-Za-z0-9+/]{2,15}={0,2}(?=[\r\n])"
# Between two lines of a key there may be a log's prefix, or the quotes of a program's strings.
_LONGEST_GAP = 240
# An RSA key begins with its public modulus, and a manual shows no more than that.
_PUBLIC_START = 64
_JWK_FIELD = rb"[\"'](?:d|p|q|dp|dq|qi|k)[\"']\s{0,9}:\s{0,9}[\"']([\w-]{20,}+)"


def find(view: View) -> Iterator[Span]:
    text = view.text
    if b"PRIVATE KEY" in text or b"Private-Lines" in text or b"Static key" in text:
        starts = list(re.finditer(_BEGIN, text))
        limits = [begin.start() for begin in starts[1:]] + [len(text)]
        for begin, limit in zip(starts, limits, strict=False):
            yield from _key(text, begin, limit)
    if b"kty" in text:
        yield from (Span(*found.span(1), KIND) for found in re.finditer(_JWK_FIELD, text))


def _key(text: bytes, begin: re.Match[bytes], limit: int) -> Iterator[Span]:
    if re.compile(rb"\s{0,9}\.{3}").match(text, begin.end()):
        return
    end = re.compile(_END).search(text, begin.end(), limit)
    lines = _lines(text, begin.end(), end.start() if end else limit)
    if not any(values.is_generated(line[0], 16) for line in lines[:8]):
        return
    if lines[0][0].startswith(b"MII") and sum(len(line[0]) for line in lines) <= _PUBLIC_START:
        return
    if end and end.start() - lines[-1].end() > _LONGEST_GAP:
        end = None
    before = text[max(0, begin.start() - 5) : begin.start()]
    start = begin.start() - len(before) + len(before.rstrip(b"- "))
    stop = end.end() if end else lines[-1].end()
    if re.compile(rb"[\w+/=\s:,.()-]*").fullmatch(text, start, stop):
        yield Span(start, stop, KIND, copies=tuple(line[0] for line in lines if _is_telling(line[0])))
        return
    for line in lines:
        yield Span(*line.span(), KIND, copies=(line[0],) if _is_telling(line[0]) else ())
    last = re.compile(_SHORT_LAST_LINE).search(text, lines[-1].end(), end.start()) if end else None
    if last:
        yield Span(*last.span(), KIND, copies=())


def _lines(text: bytes, at: int, limit: int) -> list[re.Match[bytes]]:
    lines = []
    for line in re.compile(_LINE).finditer(text, at, limit):
        if line.start() - at > _LONGEST_GAP:
            break
        lines.append(line)
        at = line.end()
    return lines


def _is_telling(line: bytes) -> bool:
    return values.is_generated(line, 24)
