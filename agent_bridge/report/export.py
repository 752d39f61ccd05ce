"""Writing a report into the state folder. It goes nowhere else, since an agent may run `report` with no prompt."""

import shutil
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, NamedTuple

from agent_bridge.client.guards import secrets
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.staging import Staging
from agent_bridge.presentation import plain, wording
from agent_bridge.protocol import limits, names
from agent_bridge.protocol.message import File
from agent_bridge.records import Attachment
from agent_bridge.states import FileState, ReportFormat
from agent_bridge.system import files

from . import as_junit, source
from .as_json import JsonReport
from .document import Document
from .source import Source

_ENDINGS = {ReportFormat.MARKDOWN: ".md", ReportFormat.JSON: ".json", ReportFormat.JUNIT: ".xml"}
_LEFT_OUT = "is left out, since it holds a secret that cannot be masked"
_MASKED = "has the credentials that were found masked, so its digest differs"


class WrittenReport(NamedTuple):
    path: Path
    warnings: list[str]


def write(peer_dir: PeerDir, thread: str | None, form: ReportFormat, *, is_masked: bool) -> WrittenReport:
    """Write the latest cycle's report, or one thread's."""
    found = source.find(peer_dir, None if thread is None else names.slug(thread, "thread"), is_masked=is_masked)
    name = f"report-{found.threads[0]}" if thread and found.threads else "report"
    reports = files.make_folder(peer_dir.state_dir.path / "reports")
    if form is ReportFormat.FOLDER:
        return _write_folder(found, reports / name)
    path = reports / f"{name}{_ENDINGS[form]}"
    files.write(path, _rendered(found, form, has_evidence=False))
    return WrittenReport(path, [])


def _rendered(found: Source, form: ReportFormat, *, has_evidence: bool) -> bytes:
    def place_of(file: Attachment) -> str:
        return _in_folder(file) if has_evidence else found.peer_dir.context.shown(file.path)

    if form is ReportFormat.JUNIT:
        return as_junit.text(found).encode()
    text = JsonReport(found, place_of).text() if form is ReportFormat.JSON else Document(found, place_of).markdown()
    return text.encode()


def _write_folder(found: Source, folder: Path) -> WrittenReport:
    # An earlier export may have files that were not masked, or that have been retracted since.
    with files.writing(folder), suppress(FileNotFoundError):
        shutil.rmtree(folder)
    files.make_folder(folder)
    for form, ending in _ENDINGS.items():
        files.write(folder / f"report{ending}", _rendered(found, form, has_evidence=True))
    attached = [file for message in found.messages if not message.retracted for file in message.attachments]
    problems = [(file, _copy(found, file, folder / _in_folder(file))) for file in attached]
    return WrittenReport(folder, [f"{wording.escape(_in_folder(file))} {what}." for file, what in problems if what])


def _copy(found: Source, file: Attachment, target: Path) -> str | None:
    """Copy one piece of evidence, and return what its reader should know about the copy."""
    if file.state != FileState.HERE:
        return f"is missing: {plain.FILE_STATE_WORDS[FileState(file.state)]}"
    files.make_folder(target.parent, parents=True)
    try:
        source = file.path.open("rb")
    except OSError as error:
        return f"is missing, since it cannot be read here ({error.strerror})"
    with source:
        if file.size > limits.ATTACHMENT_BYTES:
            return _copy_large(found, file, source, target)
        data = source.read()
    masked = data
    if found.masker:
        scan = secrets.search(found.peer_dir, "", attached=[File(file.name, data)], known=_known(found))
        if not secrets.can_mask(scan):
            return _LEFT_OUT
        masked = scan.files[0].data
        # A picture or an archive has NUL bytes, and a log may have bytes of any other kind.
        if b"\0" not in masked:
            masked = found.masked(masked.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    files.write(target, masked)
    return None if masked == data else _MASKED


def _copy_large(found: Source, file: Attachment, source: IO[bytes], target: Path) -> str | None:
    with closing(Staging(found.peer_dir.staging_folder)) as staging:
        original = staging.copy(source.read, file.size)
        copy = original
        if found.masker:
            named = [File(file.name, b"")]
            scan = secrets.search(found.peer_dir, "", "", named, _known(found), large={0: original}, mask_large=True)
            if not secrets.can_mask(scan):
                return _LEFT_OUT
            copy = scan.large[0]
        files.move(copy.path, target)
        return None if copy.sha256 == original.sha256 else _MASKED


def _known(found: Source) -> list[str]:
    """Return the cycle's credentials for the guard, which would mask a plain word or number inside longer ones too."""
    values = found.masker.distinctive if found.masker else []
    return [value for value in values if not (value.isalpha() or value.isdigit())]


def _in_folder(file: Attachment) -> str:
    """The stored name is kept, because it is one that no tool runs."""
    return f"evidence/{file.path.parent.name}/{file.path.name}"
