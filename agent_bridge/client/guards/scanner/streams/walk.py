"""One pass over a large file and whatever is packed in it."""

import io
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

from agent_bridge.protocol.limits import MIB

from .. import archives
from ..copies import Copies
from ..detectors import PairingCodes, key_stores, state_folders
from ..findings import Finding, OwnSecrets
from ..parts import BINARY_PROPERTY_LIST, MOST_NESTING, Opener, masked_name
from . import containers, content, wide
from .containers import Stream
from .formats import Watched

# A member up to this size is searched whole, as a small attachment is.
WHOLE_BYTES = MIB
# A binary property list can only be read whole, which takes many times its size in memory.
PROPERTY_LIST_BYTES = 2 * MIB
UNPACKED_BYTES = 4096 * MIB
MOST_MEMBERS = 50_000
# Each one is looked for in all of the send, which takes memory.
MOST_SECRETS = 10_000
SECRET_BYTES = 2 * MIB


class Pass:
    """Searches one file once, and can write it masked. It collects the findings, and the values of the secrets.

    A secret that stands in many places is one finding, at the first of them.
    """

    def __init__(self, own: OwnSecrets, known: set[bytes], sha256: str, folder: Path) -> None:
        """`known` is the secrets that the send has shown so far, which count towards the limits.

        `sha256` is the file's, and names what cannot be masked in it. `folder` has room for unpacked members.
        """
        self.copies = Copies(known) if known else None
        self.values = set(known)
        self._value_bytes = sum(map(len, known))
        self._finding_bytes = 0
        self._has_dropped_secrets = False
        self._own = own
        self._codes = PairingCodes(own)
        self._sha256 = sha256
        self._folder = folder
        self._findings: dict[tuple[str, str], Finding] = {}
        self._budget = archives.Budget(UNPACKED_BYTES, MOST_MEMBERS)

    @property
    def findings(self) -> list[Finding]:
        return list(self._findings.values())

    def run(self, name: str, place: str, file: Stream, output: Stream | None) -> None:
        """Search a file that can seek. What is written to `output` is whole only if every finding can be masked."""
        head = file.read(WHOLE_BYTES)
        # A zip may follow a script or a program, as in a self-extracting file.
        has_zip = not archives.is_readable(head) and zipfile.is_zipfile(file) and _opens_as_zip(file)
        file.seek(0)
        self._guarded(place, lambda: self._open(name, place, head, file, output, 0, has_zip=has_zip))
        if self._has_dropped_secrets:
            kind = f"more than {MOST_SECRETS:,} different secrets, or {SECRET_BYTES // MIB} MiB of them"
            self._note_unmaskable(place, kind)

    # For `containers` and `content`.

    def opener(self) -> Opener:
        return Opener(self._own, self._codes)

    def scratch(self) -> IO[bytes]:
        return tempfile.SpooledTemporaryFile(WHOLE_BYTES, dir=str(self._folder))

    def note(self, findings: Iterable[Finding], values: Iterable[bytes]) -> None:
        """Keep what has been found. Past the limits, keep only what no approval lets go."""
        for value in values:
            if value not in self.values and self._has_room():
                self.values.add(value)
                self._value_bytes += len(value)
        for finding in findings:
            key = (finding.kind, finding.value)
            if first := self._findings.get(key):
                self._findings[key] = first._replace(maskable=first.maskable and finding.maskable)
            elif self._has_room():
                self._findings[key] = finding
                self._finding_bytes += len(finding.value)
            elif finding.never:
                self._note_unmaskable(finding.place, finding.kind, never=True)

    def note_unsearchable(self, place: str, reason: str) -> None:
        self._note_unmaskable(place, f"an archive that cannot be searched ({reason})")

    def member_name(self, name: str, place: str) -> str:
        """Search the name of an archive's member, and return it masked."""
        opener = self.opener()
        found: list[Finding] = []
        masked = masked_name(opener.name(name), f"a name in {place}", self.copies, found)
        self.note(found, opener.values)
        return masked

    def member(self, name: str, place: str, source: Stream, output: Stream | None, depth: int) -> None:
        """Search one member of an archive. `source` need not be able to seek."""
        self._budget.count_member()
        if kind := state_folders.private_kind(name):
            self._note_unmaskable(place, kind, never=True)
            return
        counted = io.BufferedReader(_Counted(source, self._budget))
        head = counted.read(WHOLE_BYTES)
        is_long = bool(counted.peek(1))
        if archives.is_readable(head) or (is_long and wide.begins_as_text(head)):
            # These are read from their end, or twice.
            with self.scratch() as copy:
                copy.write(head)
                shutil.copyfileobj(counted, copy, MIB)
                copy.seek(0)
                self._guarded(place, lambda: self._open(name, place, head, copy, output, depth + 1))
        elif is_long:
            joined = io.BufferedReader(_Counted(counted, None, head))
            self._guarded(place, lambda: self._open(name, place, head, joined, output, depth + 1))
        else:
            self._whole(name, place, head, output, depth + 1)

    def leftovers(self, place: str, file: Stream) -> None:
        """Search what an archive holds outside its members. The rebuilt archive has none of it."""
        file.seek(0)
        binary = _Counted(file, None, b"\0")
        content.search(self, "", f"{place}, outside its members", io.BufferedReader(binary).read, None)

    def _open(
        self, name: str, place: str, head: bytes, file: Stream, output: Stream | None, depth: int, has_zip: bool = False
    ) -> None:
        if state_folders.is_database(head):
            self._note_unmaskable(place, state_folders.DATABASE, never=True)
        elif key_stores.is_key_store(head):
            self._note_unmaskable(place, key_stores.KIND)
        elif not (has_zip or archives.is_readable(head)):
            archives.refuse_unreadable(name, head)
            self._open_plain(name, place, head, file, output, depth)
        elif depth >= MOST_NESTING:
            raise archives.Unsearchable("it is nested too deeply")
        elif archives.is_tar(head):
            containers.search_tar(self, place, file, output, depth)
        elif has_zip or archives.is_zip(head):
            self._open_zip(place, file, output, depth)
        else:
            containers.search_compressed(self, name, place, file, output, depth)

    def _open_plain(self, name: str, place: str, head: bytes, file: Stream, output: Stream | None, depth: int) -> None:
        """Search a file that does not begin like an archive."""
        write = output.write if output else None
        if wide.begins_as_text(head) and wide.is_text(file):
            wide.search(self, name, place, file, write)
            return
        if head.startswith(BINARY_PROPERTY_LIST):
            data = file.read(PROPERTY_LIST_BYTES + 1)
            if len(data) <= PROPERTY_LIST_BYTES:
                self._whole(name, place, data, output, depth)
                return
            self._note_unmaskable(place, "a binary property list that is too large to be searched")
            file = io.BufferedReader(_Counted(file, None, data))
        watched = Watched(file, head)
        content.search(self, name, place, watched.read, write)
        if watched.is_database:
            self._note_unmaskable(place, state_folders.DATABASE, never=True)
        elif watched.is_key_store:
            self._note_unmaskable(place, key_stores.KIND)
        elif watched.ends_in_zip and depth:
            # Only a file that can seek is tried as a zip, and a copy of every member would take too much of the disk.
            self.note_unsearchable(place, "it follows other data, inside another archive")

    def _open_zip(self, place: str, file: Stream, output: Stream | None, depth: int) -> None:
        if output is None:
            containers.search_zip(self, place, file, None, depth)
            return
        # Written to a stream that cannot seek, a zip would have a form that some readers refuse.
        with self.scratch() as rebuilt:
            containers.search_zip(self, place, file, rebuilt, depth)
            rebuilt.seek(0)
            shutil.copyfileobj(rebuilt, output, MIB)

    def _whole(self, name: str, place: str, data: bytes, output: Stream | None, depth: int) -> None:
        opener = self.opener()
        found: list[Finding] = []
        masked = opener.file(name, data, depth).masked(place, self.copies, found)
        self.note(found, opener.values)
        if output:
            output.write(masked)

    def _guarded(self, place: str, search: Callable[[], None]) -> None:
        try:
            with containers.damage_as_unsearchable():
                search()
        except archives.Unsearchable as error:
            self.note_unsearchable(place, str(error))

    def _has_room(self) -> bool:
        """Tell whether one more secret may be kept, and remember if not."""
        # A secret may be two findings: where a detector saw it, and as a copy.
        are_too_many = len(self.values) > MOST_SECRETS or len(self._findings) > 2 * MOST_SECRETS
        if are_too_many or max(self._value_bytes, self._finding_bytes) > SECRET_BYTES:
            self._has_dropped_secrets = True
        return not self._has_dropped_secrets

    def _note_unmaskable(self, place: str, kind: str, *, never: bool = False) -> None:
        self._findings.setdefault((kind, self._sha256), Finding(place, kind, self._sha256, never, maskable=False))


def _opens_as_zip(file: Stream) -> bool:
    """Tell a zip from noise that only happens to end like one."""
    try:
        with containers.damage_as_unsearchable(), zipfile.ZipFile(file) as archive:
            return bool(archive.infolist())
    except archives.Unsearchable:
        return False


class _Counted(io.RawIOBase):
    """A stream with some bytes put back in front of it, whose reads are charged to a budget."""

    def __init__(self, source: Stream, budget: archives.Budget | None, head: bytes = b"") -> None:
        self._source = source
        self._budget = budget
        self._head = io.BytesIO(head)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._source.read(len(buffer))
        if self._budget:
            self._budget.spend(len(data))
        buffer[: len(data)] = data
        return len(data)
