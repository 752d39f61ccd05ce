"""Writing a report into the state folder. It goes nowhere else, since an agent may run `report` with no prompt."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.presentation import plain
from agent_bridge.protocol import names
from agent_bridge.records import Attachment
from agent_bridge.states import FileState, ReportFormat
from agent_bridge.system import files

from . import as_junit, source
from .as_json import JsonReport
from .document import Document
from .evidence import Evidence
from .places import Place, PlaceOf
from .source import Source

_ENDINGS = {ReportFormat.MARKDOWN: ".md", ReportFormat.JSON: ".json", ReportFormat.JUNIT: ".xml"}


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
    files.write(path, _rendered(found, form, partial(_on_this_machine, found.peer_dir)))
    return WrittenReport(path, [])


def _rendered(found: Source, form: ReportFormat, place_of: PlaceOf) -> bytes:
    if form is ReportFormat.JUNIT:
        return as_junit.text(found).encode()
    text = JsonReport(found, place_of).text() if form is ReportFormat.JSON else Document(found, place_of).markdown()
    return text.encode()


def _on_this_machine(peer_dir: PeerDir, file: Attachment) -> Place:
    return Place(peer_dir.context.shown(file.path), file.state, plain.FILE_STATE_WORDS.get(FileState(file.state)))


def _write_folder(found: Source, folder: Path) -> WrittenReport:
    """Bring a folder up to date in place. What only the old report listed goes last, so a kill loses nothing."""
    evidence = Evidence(found, folder)
    evidence.gather()
    for form, ending in _ENDINGS.items():
        files.write(folder / f"report{ending}", _rendered(found, form, evidence.place_of))
    evidence.tidy()
    return WrittenReport(folder, evidence.warnings)
