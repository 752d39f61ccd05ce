"""Keeping secrets out of what is sent. It stops accidents and persuasion, not an agent that encodes them."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from agent_bridge.client import approvals, wording
from agent_bridge.client.folder import Home
from agent_bridge.protocol import body, codes, crypto
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import File, check_attachments
from agent_bridge.system import files, text

from . import patterns
from .patterns import Span

if TYPE_CHECKING:
    from .archives import Unpacker

# The parts of the state folder that hold mail and drafts. The rest holds keys.
_SENDABLE = ("outbox", "attachments", "bodies", "reports")
_OURS = (
    ("peers/*/keys.json", "secret", "this folder's private key"),
    ("gateway.json", "token", "this folder's private key"),
    ("relay/token.json", "token", "this folder's private key"),
    ("peers/*/callback-secret.json", "secret", "this folder's private key"),
    ("peers/*/dashboard.json", "token", "the dashboard's link"),
)
_MOST_NESTING = 4
_PLACES_NAMED = 3
_CODE = r"(?i)(?<![0-9a-z])(?=((?:[0-9a-z]{5}[ \u2010-\u2015-]?){3}[0-9a-z]{5})(?![0-9a-z]))"


class Finding(NamedTuple):
    place: str
    kind: str
    value: str
    never: bool = False
    maskable: bool = True


class Screened(NamedTuple):
    body: str
    files: tuple[File, ...]
    warnings: tuple[str, ...] = ()


def refuse_state_files(home: Home, paths: Sequence[Path]) -> None:
    state = home.folder.path.resolve()
    for path in paths:
        real = path.resolve()
        if real.is_relative_to(state) and real.relative_to(state).parts[:1] not in [(name,) for name in _SENDABLE]:
            raise _never(f"{wording.escape(str(path))} is one of the bridge's own private files.")


def screen(
    home: Home, message: str, body_name: str, attached: Sequence[File], *, redact: bool, approval: str | None
) -> Screened:
    """What may go in their place, or a refusal that names where the secrets are and never what they are."""
    search = _Search(home)
    masked_body = search.in_text("the body", body_name, message)
    masked = tuple(File(file.name, search.in_file(file.name, file.name, file.data)) for file in attached)
    if not search.findings:
        return Screened(message, tuple(attached))
    can_mask = all(finding.maskable for finding in search.findings)
    if redact and can_mask:
        body.check(masked_body)
        check_attachments([len(file.data) for file in masked])
        return Screened(masked_body, masked, (f"Masked {_listed(search.findings)}.",))
    if forbidden := [finding for finding in search.findings if finding.never]:
        raise _never(f"Not sent: it holds {_listed(forbidden)}.")
    if approval is None:
        request = home.command('approval request --title "Share …"')
        ask = f"ask your user, record it with `{request}`, and add --allow-secret APPROVAL_ID."
        fix = f"Add --redact to mask it. If the peer needs the value, {ask}" if can_mask else f"Leave it out, or {ask}"
        raise BridgeError("secret", f"Not sent: it holds {_listed(search.findings)}.", fix)
    values = sorted({finding.value.encode(errors="backslashreplace") for finding in search.findings})
    approvals.spend(home, approval, crypto.digest("approved-secrets", *values).hex())
    return Screened(message, tuple(attached))


def _never(cause: str) -> BridgeError:
    return BridgeError("never_sendable", cause, "That never crosses the bridge, even with approval. Leave it out.")


def _listed(findings: Sequence[Finding]) -> str:
    places = list(dict.fromkeys(f"{finding.kind} in {wording.escape(finding.place)}" for finding in findings))
    rest = len(places) - _PLACES_NAMED
    return "; ".join(places[:_PLACES_NAMED]) + (f"; and {rest} more" if rest > 0 else "")


class _Search:
    """Each method records what it finds, and returns its input with that masked."""

    def __init__(self, home: Home) -> None:
        self._home = home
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

    @cached_property
    def _keys(self) -> list[tuple[str, str]]:
        folder = self._home.folder.path
        stored = [(files.read_json(path).get(field), kind) for glob, field, kind in _OURS for path in folder.glob(glob)]
        return [(key, kind) for key, kind in stored if key and isinstance(key, str)]

    def _ours(self, content: str) -> Iterator[Span]:
        # Reading the keys takes a while in a folder with many peers, and none is shorter than this.
        for key, kind in self._keys if re.search(r"[\w+/=-]{32}", content) else ():
            at = -1
            while (at := content.find(key, at + 1)) >= 0:
                yield Span(at, at + len(key), kind, never=True)
        # A voucher or a licence key has the same form, so a code is one that the roster knows, or in a connect line.
        invites = self._home.roster().invites
        for found in re.finditer(_CODE, content):
            letters = found[1].replace(" ", "")
            if letters.isdigit() or (letters.isalpha() and not letters.isupper()):
                continue
            before = content[max(0, found.start() - 200) : found.start()].rpartition("\n")[2]
            if ("bridge connect " in before and before.endswith("--code ")) or codes.locator_of(found[1]) in invites:
                yield Span(*found.span(1), "a pairing code", never=True)
