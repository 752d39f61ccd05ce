"""Finding the secrets in one send, and masking them. It reads no file and decides nothing."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from agent_bridge.protocol import body, codes, crypto
from agent_bridge.protocol.message import File
from agent_bridge.system import text

from . import patterns
from .patterns import MASK, Span

if TYPE_CHECKING:
    from .archives import Unpacker

__all__ = ["MASK", "Finding", "OwnSecrets", "Scan", "scan"]

_MOST_NESTING = 4
_CODE = r"(?i)(?<![0-9a-z])(?=((?:[0-9a-z]{5}[ \u2010-\u2015-]?){3}[0-9a-z]{5})(?![0-9a-z]))"


class OwnSecrets(NamedTuple):
    """The bridge's own secrets, which no approval lets go."""

    keys: Callable[[], Sequence[tuple[str, str]]] = tuple
    """Returns each key or token of the state folder with its kind. It reads files, so it is called only if needed."""
    locators: Collection[str] = ()
    """The locator of every pairing code that this bridge has issued."""
    open_locators: Collection[str] = ()
    """Those whose codes could still admit a peer."""


class Finding(NamedTuple):
    place: str
    """Such as `trace.zip/trace.network, line 3`. It may hold a file's name, so it is escaped before it is shown."""
    kind: str
    """Such as `an AWS access key`."""
    value: str
    never: bool = False
    """No approval lets it go."""
    maskable: bool = True


class Scan(NamedTuple):
    """What was found, and the body and files with all of it masked."""

    body: str
    files: tuple[File, ...]
    findings: tuple[Finding, ...]


def scan(message: str, body_name: str, attached: Sequence[File], own: OwnSecrets) -> Scan:
    """Search everything that one send holds. `body_name` is that of the file that the body came from, if any."""
    search = _Search(own)
    masked_body = search.in_text("the body", body_name, message)
    masked = tuple(File(file.name, search.in_file(file.name, file.name, file.data)) for file in attached)
    return Scan(masked_body, masked, tuple(search.findings))


class _Search:
    """Each method records what it finds, and returns its input with that masked."""

    def __init__(self, own: OwnSecrets) -> None:
        self._own = own
        self.findings: list[Finding] = []

    def in_file(self, place: str, name: str, data: bytes, depth: int = 0) -> bytes:
        if data.startswith((b"PK\x03\x04", b"\x1f\x8b\x08")) or data[257:262] == b"ustar":
            return self._in_archive(place, name, data, depth)
        encoding, width = text.sniff(data)
        if width > 1:
            try:
                content = data.decode(encoding)
            except UnicodeDecodeError:
                pass
            else:
                masked = self.in_text(place, name, content)
                return data if masked == content else masked.encode(encoding)
        # Bytes that are not UTF-8 come through unchanged, and a binary file keeps its length.
        content = data.decode(errors="surrogateescape")
        return self.in_text(place, name, content, same_length=b"\0" in data).encode(errors="surrogateescape")

    def in_text(self, place: str, name: str, content: str, *, same_length: bool = False) -> str:
        spans = [*self._ours(content), *patterns.find(content)]
        spans += patterns.env_values(content) if patterns.is_env_file(name) else ()
        pieces, at, line, counted = [], 0, 1, 0
        for span in sorted(spans, key=lambda span: (span.start, -span.end)):
            line, counted = line + content.count("\n", counted, span.start), span.start
            if span.start >= at or span.never:
                value = content[span.start : span.end]
                self.findings.append(Finding(f"{place}, line {line}", span.kind, value, span.never))
            if span.end > at:
                start = max(at, span.start)
                mask = "*" * (span.end - start) if same_length else patterns.MASK if span.start >= at else ""
                pieces += [content[at:start], mask]
                at = span.end
        masked = "".join([*pieces, content[at:]])
        if spans and not body.is_json(masked.lstrip("\ufeff")) and body.is_json(content.lstrip("\ufeff")):
            self.findings[-1] = self.findings[-1]._replace(maskable=False)
        return masked

    def _in_archive(self, place: str, name: str, data: bytes, depth: int) -> bytes:
        from .archives import Opaque

        try:
            if depth == _MOST_NESTING:
                raise Opaque
            return self._unpacker.map(
                name, data, lambda member, inner: self.in_file(f"{place}/{member}", member, inner, depth + 1)
            )
        except Opaque:
            digest = crypto.digest("archive", data).hex()
            self.findings.append(Finding(place, "an archive that cannot be searched", digest, maskable=False))
            return data

    @cached_property
    def _unpacker(self) -> "Unpacker":
        from .archives import Unpacker

        return Unpacker()

    def _ours(self, content: str) -> Iterator[Span]:
        # Reading the keys takes a while in a folder with many peers, and none is shorter than this.
        for key, kind in self._own.keys() if re.search(r"[\w+/=-]{32}", content) else ():
            at = -1
            while (at := content.find(key, at + 1)) >= 0:
                yield Span(at, at + len(key), kind, never=True)
        # A voucher or a licence key has the same form, so a code is one that the roster knows, or in a connect line.
        invites = self._own.locators
        for found in re.finditer(_CODE, content):
            letters = found[1].replace(" ", "")
            if letters.isdigit() or (letters.isalpha() and not letters.isupper()):
                continue
            before = content[max(0, found.start() - 200) : found.start()].rpartition("\n")[2]
            if ("bridge connect " in before and before.endswith("--code ")) or codes.locator_of(found[1]) in invites:
                yield Span(*found.span(1), "a pairing code", never=True)
