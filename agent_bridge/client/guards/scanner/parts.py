"""A send as a tree of parts: texts, archives with their members, and what cannot be masked.

Opening a part runs the detectors on it. Masking is a second step, because it needs the secrets of the whole send.
"""

import io
import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple, Protocol

from agent_bridge.protocol import body, crypto
from agent_bridge.system import text

from . import archives, detectors, embedded, views
from .detectors import PairingCodes, env_files, key_stores, state_folders
from .embedded import Embedded
from .findings import MASK, Finding, OwnSecrets, Span
from .views import View

if TYPE_CHECKING:
    from .copies import Copies

MOST_NESTING = 8
BINARY_PROPERTY_LIST = b"bplist00"


class Part(Protocol):
    def masked(self, place: str, copies: "Copies | None", findings: list[Finding]) -> bytes:
        """Return the part without its secrets or copies of others, and add what it held to `findings`."""


class Opener:
    """Opens the parts of one send. It owns their shared limits, and collects the values of their secrets."""

    def __init__(self, own: OwnSecrets, codes: PairingCodes | None = None) -> None:
        self.own = own
        self.codes = codes or PairingCodes(own)
        self.values: set[bytes] = set()
        self._budget = archives.Budget()

    def file(self, name: str, data: bytes, depth: int = 0) -> Part:
        if state_folders.is_database(data):
            return Unmaskable(data, state_folders.DATABASE, never=True)
        if key_stores.is_key_store(data):
            return Unmaskable(data, key_stores.KIND)
        try:
            archive = archives.unpack(name, data, self._budget)
        except archives.Unsearchable as error:
            return Unmaskable(data, f"an archive that cannot be searched ({error})")
        if data.startswith(BINARY_PROPERTY_LIST) and depth < MOST_NESTING:
            from . import property_lists

            if property_list := property_lists.open_list(self, data, depth + 1):
                return property_list
        if archive is None:
            return self._text_file(name, data, depth)
        if depth >= MOST_NESTING:
            return Unmaskable(data, "an archive that cannot be searched (it is nested too deeply)")
        return Archive(self, data, archive, depth + 1)

    def name(self, name: str) -> Part:
        return Text(self, "", name.encode(errors="surrogatepass"), depth=MOST_NESTING - 1)

    def embedded(self, content: bytes, depth: int, *, same_length: bool) -> Part | None:
        """Open what a run of base64 decodes to. None means noise, or a binary file such as an image."""
        if embedded.is_text(content):
            return Text(self, "", content, depth, same_length=same_length)
        if state_folders.is_database(content) or key_stores.is_key_store(content):
            return self.file("", content, depth)
        if is_opened_whole(content):
            part = self.file("", content, depth)
            # A log often holds only the start of a compressed body.
            is_cut_short = isinstance(part, Unmaskable) and archives.DAMAGED in part.kind
            return None if is_cut_short else part
        return None

    def _text_file(self, name: str, data: bytes, depth: int) -> Part:
        encoding = json.detect_encoding(data)
        if not encoding.startswith("utf-8"):
            try:
                wide = data.decode(encoding)
            except UnicodeDecodeError:
                pass
            else:
                if is_wide_text(data, wide):
                    content = wide.encode()
                    return WideText(data, encoding, content, Text(self, name, content, depth))
        return Text(self, name, data, depth, same_length=b"\0" in data)


def is_opened_whole(content: bytes) -> bool:
    """Tell whether what a run of base64 decodes to begins like an archive, or like text in UTF-16."""
    return (
        archives.is_readable(content) or content.startswith((b"\xff\xfe", b"\xfe\xff")) or content[1:12:2] == bytes(6)
    )


def is_wide_text(data: bytes, wide: str) -> bool:
    """Tell whether bytes that decode as UTF-16 or UTF-32 really are such text."""
    # A binary file can begin like UTF-16. Its other bytes would then hide plain text.
    return "\0" not in wide and not text.is_misread(data, wide) and not re.search(rb"[!-~]{16}", data)


class Unmaskable(NamedTuple):
    """A file that is a finding as a whole."""

    data: bytes
    kind: str
    never: bool = False

    def masked(self, place: str, copies: "Copies | None", findings: list[Finding]) -> bytes:
        digest = crypto.digest("archive", self.data).hex()
        findings.append(Finding(place, self.kind, digest, self.never, maskable=False))
        return self.data


class WideText(NamedTuple):
    """A file in UTF-16 or UTF-32."""

    data: bytes
    encoding: str
    content: bytes
    part: Part

    def masked(self, place: str, copies: "Copies | None", findings: list[Finding]) -> bytes:
        masked = self.part.masked(place, copies, findings)
        return self.data if masked == self.content else masked.decode(errors="replace").encode(self.encoding)


class Archive:
    """An archive, which is rebuilt only if something in it changes."""

    def __init__(self, opener: Opener, data: bytes, archive: archives.Unpacked, depth: int) -> None:
        self._data = data
        self._archive = archive
        self._names = [opener.name(member.name) for member in archive.members]
        self._contents = [self._open(opener, member, depth) for member in archive.members]
        self._leftovers = [opener.file("", leftover, depth) for leftover in archive.leftovers]

    @staticmethod
    def _open(opener: Opener, member: archives.Member, depth: int) -> Part:
        kind = state_folders.private_kind(member.name)
        return Unmaskable(member.data, kind, never=True) if kind else opener.file(member.name, member.data, depth)

    def masked(self, place: str, copies: "Copies | None", findings: list[Finding]) -> bytes:
        members = []
        for name_part, content in zip(self._names, self._contents, strict=True):
            name = masked_name(name_part, f"a name in {place}", copies, findings)
            inner_place = f"{place}/{name}" if name else place
            members.append(archives.Member(name, content.masked(inner_place, copies, findings)))
        leftovers = [part.masked(f"{place}, outside its members", copies, findings) for part in self._leftovers]
        if members == self._archive.members and leftovers == self._archive.leftovers:
            return self._data
        return self._archive.pack(members)


def masked_name(part: Part, place: str, copies: "Copies | None", findings: list[Finding]) -> str:
    found: list[Finding] = []
    masked = part.masked(place, copies, found)
    findings.extend(finding._replace(place=place) for finding in found)
    return decoded(masked)


def decoded(masked: bytes) -> str:
    try:
        return masked.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        # The mask ended inside a character.
        return masked.decode(errors="replace")


class _Secret(NamedTuple):
    """A span of the bytes as they were sent, with what it reads as."""

    start: int
    end: int
    kind: str
    value: bytes
    never: bool


class _Edit(NamedTuple):
    start: int
    end: int
    replacement: bytes | None = None
    """None stands for the mask."""


class Replacement(NamedTuple):
    start: int
    end: int
    data: bytes


class Excerpt(NamedTuple):
    """Says that a text is one window of a longer one."""

    core: range
    """Only a secret that starts here counts. The rest is context, and the core of another window."""
    first_line: int = 1


class Text:
    """Bytes that are searched as text. With `same_length`, as for a binary file, masking moves no other byte."""

    def __init__(
        self,
        opener: Opener,
        name: str,
        data: bytes,
        depth: int = 0,
        *,
        same_length: bool = False,
        excerpt: Excerpt | None = None,
    ) -> None:
        self._data = data
        self._excerpt = excerpt or Excerpt(range(len(data) + 1))
        self._same_length = same_length
        self._views = views.readings(data)
        self._secrets: list[_Secret] = []
        self._first_at: dict[int, _Secret] = {}
        self._inner: list[tuple[Embedded, Part]] = []
        if env_files.is_env_file(name):
            self._keep(opener, View(data), env_files.find(data))
        for view in self._views:
            self._keep(opener, view, state_folders.find(view, opener.own))
            self._keep(opener, view, opener.codes.find(view))
            self._keep(opener, view, detectors.find(view))
        if depth < MOST_NESTING:
            self._open_embedded(opener, depth + 1)

    def _keep(self, opener: Opener, view: View, spans: Iterable[Span]) -> None:
        for span in spans:
            secret = _locate(view, span)
            if secret.start not in self._excerpt.core:
                continue
            if not self._has(secret):
                self._secrets.append(secret)
                self._first_at.setdefault(secret.start, secret)
            if span.copies is None:
                opener.values.update((secret.value, self._data[secret.start : secret.end]))
            else:
                opener.values.update(span.copies)

    def _has(self, secret: _Secret) -> bool:
        """Tell whether a span adds nothing. Most secrets are found several times, and each record takes memory."""
        first = self._first_at.get(secret.start)
        return first is not None and first.end == secret.end and not secret.never

    def _open_embedded(self, opener: Opener, depth: int) -> None:
        interrupted = []
        for view, run in self._interrupted_runs():
            if embedded.is_text(run.content) and not embedded.is_all_text(run.content):
                # Text that turns into noise is a list of values, each of which is opened by itself below.
                continue
            if part := opener.embedded(run.content, depth, same_length=self._same_length):
                self._keep_inner(opener, view, run, part, depth)
                interrupted.append(_Edit(*view.source(run.start, run.end)))
        for run, part in self._base64_parts(opener, depth, _Cover(interrupted)):
            self._keep_inner(opener, self._views[0], run, part, depth)
        for run in embedded.utf_16_runs(self._data) if b"\0" in self._data else ():
            self._inner.append((run, Text(opener, "", run.content, depth, same_length=True)))

    def _keep_inner(self, opener: Opener, view: View, run: Embedded, part: Part, depth: int) -> None:
        if isinstance(part, Unmaskable) and part.kind == key_stores.KIND:
            self._keep(opener, view, [Span(run.start, run.end, part.kind)])
            return
        opened = [(run, part)]
        for line in _lines_with_own_secrets(opener, view, run, part, depth):
            opened.append((line, Text(opener, "", line.content, depth, same_length=self._same_length)))
        for one, its_part in opened:
            start, end = view.source(one.start, one.end)
            self._inner.append((one._replace(start=start, end=end), its_part))

    def _interrupted_runs(self) -> Iterator[tuple[View, Embedded]]:
        """Yield the runs of base64 that indentation or percent escapes break into pieces, each with its view."""
        plain, *percent_words = self._views
        yield from ((plain, run) for run in embedded.indented_runs(plain))
        if any(any(embedded.base64_spans(words)) for words in percent_words):
            # That view has each word on a line of its own, so a run would seem to go on in the next.
            view = views.without_percent(plain)
            yield from ((view, run) for run in embedded.percent_encoded_runs(view, self._data))

    def _base64_parts(self, opener: Opener, depth: int, done: "_Cover") -> Iterator[tuple[Embedded, Part]]:
        """Open each run of base64 that is no piece of one that is `done`.

        A wrapped one that is noise is tried without its last line, then line by line.
        """
        view = self._views[0]
        opened = partial(opener.embedded, depth=depth, same_length=self._same_length)
        for run in embedded.base64_runs(view):
            if done.holds(*view.source(run.start, run.end)):
                continue
            if part := opened(run.content):
                yield run, part
                continue
            shorter = embedded.without_last_line(view, run)
            part = opened(shorter.content) if shorter else None
            if shorter and part:
                yield shorter, part
                continue
            for line in embedded.narrow_lines(view, run):
                if part := opened(line.content):
                    yield line, part

    def masked(self, place: str, copies: "Copies | None", findings: list[Finding]) -> bytes:
        first_finding = len(findings)
        masked = _with_replacements(self._data, self.replacements(place, copies, findings))
        if masked != self._data and _is_json(self._data) and not _is_json(masked):
            findings[first_finding:] = [finding._replace(maskable=False) for finding in findings[first_finding:]]
        return masked

    def replacements(self, place: str, copies: "Copies | None", findings: list[Finding]) -> list[Replacement]:
        """Return what masking changes, in order, and add what the text held to `findings`."""
        core = self._excerpt.core
        lines = _Lines(self._data, self._excerpt.first_line)
        edits = []
        inner_findings = []
        for run, part in self._inner:
            if run.end <= core.start or run.start >= core.stop:
                continue
            found: list[Finding] = []
            content = part.masked("", copies, found)
            inner_findings += [(run, finding) for finding in found]
            if content != run.content:
                edits.append(_Edit(run.start, run.end, run.encode(content)))
        copied = self._copies(copies, _Cover(edits)) if copies else ()
        secrets = [*self._secrets, *(secret for secret in copied if secret.start in core and not self._has(secret))]
        end = 0
        for secret in sorted(secrets, key=lambda secret: (secret.start, -secret.end, not secret.never)):
            if secret.start >= end or secret.never:
                value = secret.value.decode(errors="backslashreplace")
                findings.append(Finding(f"{place}, line {lines.at(secret.start)}", secret.kind, value, secret.never))
            end = max(end, secret.end)
        masks = [_Edit(secret.start, secret.end) for secret in secrets]
        cover = _Cover(masks)
        for run, finding in inner_findings:
            if finding.never or not cover.holds(run.start, run.end):
                findings.append(finding._replace(place=f"{place}, line {lines.at(run.start)}"))
        return self._merged([*masks, *edits])

    def _copies(self, copies: "Copies", rewritten: "_Cover") -> Iterator[_Secret]:
        # Undoing escapes can take a copy's first letter, as in `C:\new…`, so the bytes are searched as they are too.
        as_sent = [] if self._views[0].text == self._data else [View(self._data)]
        for view in [*self._views, *as_sent]:
            plain, encoded = copies.find(view)
            yield from (_locate(view, span) for span in plain)
            for span in encoded:
                secret = _locate(view, span)
                # Base64 that could be decoded is masked inside, and stays base64.
                if not rewritten.holds(secret.start, secret.start + 1):
                    yield secret

    def _merged(self, edits: list[_Edit]) -> list[Replacement]:
        merged: list[_Edit] = []
        for edit in sorted(edits, key=lambda edit: edit.start):
            if merged and edit.start < merged[-1].end:
                merged[-1] = _Edit(merged[-1].start, max(merged[-1].end, edit.end))
            else:
                merged.append(edit)
        mask = MASK.encode()
        replacements = []
        for start, end, replacement in merged:
            if self._same_length and (replacement is None or len(replacement) != end - start):
                replacement = b"*" * (end - start)
            replacements.append(Replacement(start, end, mask if replacement is None else replacement))
        return replacements


class _Cover:
    """Tells whether a span lies inside one of many edits."""

    def __init__(self, edits: Iterable[_Edit]) -> None:
        self._starts: list[int] = []
        self._furthest_ends = [0]
        for edit in sorted(edits, key=lambda edit: edit.start):
            self._starts.append(edit.start)
            self._furthest_ends.append(max(self._furthest_ends[-1], edit.end))

    def holds(self, start: int, end: int) -> bool:
        return self._furthest_ends[bisect_right(self._starts, start)] >= end


class _Lines:
    """Gives line numbers by counting from the last place that was asked for."""

    def __init__(self, data: bytes, first_line: int) -> None:
        self._data = data
        self._place = 0
        self._line = first_line

    def at(self, place: int) -> int:
        self._line += self._data.count(b"\n", self._place, place) - self._data.count(b"\n", place, self._place)
        self._place = place
        return self._line


def _lines_with_own_secrets(opener: Opener, view: View, run: Embedded, whole: Part, depth: int) -> list[Embedded]:
    """Return the lines of a run of text that show a secret only by themselves.

    A list of values can look like one wrapped value. Joined, a token would run on from the value before it.
    """
    if not isinstance(whole, Text) or not (lines := embedded.lines_of_text(view, run)):
        return []
    # This reading has an opener of its own, so that a token which a line cuts short is not taken for a secret.
    apart = Text(Opener(opener.own, opener.codes), "", b"\n".join(line.content for _, line in lines), depth)
    edits = apart.replacements("", None, [])
    masked = _Cover([_Edit(start, end) for start, end, _ in whole.replacements("", None, [])] if edits else [])
    starts = list(accumulate((len(line.content) + 1 for _, line in lines), initial=0))
    wanted = {}
    for start, end, _ in edits:
        number = bisect_right(starts, start) - 1
        offset, line = lines[number]
        shift = offset - starts[number]
        if not masked.holds(start + shift, min(end + shift, offset + len(line.content))):
            wanted[number] = line
    return list(wanted.values())


def _with_replacements(data: bytes, replacements: list[Replacement]) -> bytes:
    if not replacements:
        return data
    # Joining many short pieces would take several times their size.
    changed = io.BytesIO()
    at = 0
    for start, end, replacement in replacements:
        changed.write(data[at:start])
        changed.write(replacement)
        at = end
    changed.write(data[at:])
    return changed.getvalue()


def _locate(view: View, span: Span) -> _Secret:
    start, end = view.source(span.start, span.end)
    return _Secret(start, end, span.kind, view.text[span.start : span.end], span.never)


def _is_json(data: bytes) -> bool:
    return body.is_json(data.decode("utf-8-sig", "replace"))
