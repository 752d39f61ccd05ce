"""Which evidence a report shows, and what an exported folder keeps."""

import dataclasses
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from agent_bridge.client.storage import history
from agent_bridge.protocol import limits, names
from agent_bridge.report import document, evidence, export
from agent_bridge.states import FileState, ReportFormat

from .messages import message
from .test_report import PASSWORD, report, say

LOG = f"logging in with {PASSWORD}\n"


@pytest.fixture
def bug(backend, mobile):
    """The id of a bug report with a log."""
    (mobile.path / "app.log").write_text(LOG)
    say(backend, "data_ready", {"id": "D1", "data": {"password": PASSWORD}})
    return say(mobile, "bug_report", {"id": "B1"}, files=[mobile.path / "app.log"])


def exported(project, *flags):
    written = project.json("report", "--format", "folder", *flags)
    return Path(written["path"]), " ".join(written["warnings"])


def contents(folder):
    return [path.read_text() for path in folder.glob("evidence/*/*")]


def lose_sources(project):
    shutil.rmtree(project.state / "attachments")


def test_each_bug_of_a_batch_has_its_own_files_and_those_that_none_names(backend, mobile):
    (mobile.path / "traces").mkdir()
    for name in ("a.log", "traces/b.log", "all.log"):
        (mobile.path / name).write_text(name)
    bugs = [{"id": "B1", "files": ["out/a.log"]}, {"id": "B2", "files": "traces/"}, {"id": "B3"}]
    say(mobile, "bug_report", {"bugs": bugs}, files=[mobile.path / name for name in ("a.log", "traces", "all.log")])
    written = json.loads(report(backend, "--format", "json"))["bugs"]
    shown = [[Path(file["path"]).name for file in one["history"][0]["files"]] for one in written]
    assert shown == [["1-a.log", "3-all.log"], ["2-traces.zip", "3-all.log"], ["3-all.log"]]


def test_evidence_outlasts_prune_and_is_masked_if_it_was_not(bug, backend):
    backend.wait()
    exported(backend, "--unmasked")
    backend.run("prune", "--older-than", "0s")
    assert list(backend.state.glob("attachments/*/*")) == []
    folder, warnings = exported(backend, "--unmasked")
    assert contents(folder) == [LOG] and warnings == ""
    assert "deleted from" not in (folder / "report.md").read_text(encoding="utf-8")
    assert contents(exported(backend)[0]) == ["logging in with [REDACTED]\n"]


@pytest.mark.parametrize("is_source_gone", [True, False])
def test_an_earlier_cycles_evidence_stays_only_if_it_is_the_last_copy(bug, backend, mobile, is_source_gone):
    exported(backend)
    for project in (mobile, backend):
        say(project, "final_report", {})
    say(backend, "test_scenarios", [{"id": "S1"}], thread="next")
    if is_source_gone:
        lose_sources(backend)
    assert len(contents(exported(backend)[0])) == int(is_source_gone)


def test_a_last_copy_that_cannot_be_masked_moves_out_of_the_folder(bug, backend, monkeypatch):
    exported(backend, "--unmasked")
    lose_sources(backend)
    monkeypatch.setattr(evidence.secrets, "can_mask", lambda _: False)
    folder = export.write(backend.mailbox.peer_dir, None, ReportFormat.FOLDER, is_masked=True).path
    assert contents(folder) == []
    assert [path.read_text() for path in folder.with_name("report.withheld").iterdir()] == [LOG]


def test_an_export_that_is_interrupted_leaves_the_folder_whole(bug, backend, monkeypatch):
    folder, _ = exported(backend)
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(evidence.files, "write", interrupt)
    with pytest.raises(KeyboardInterrupt):
        export.write(backend.mailbox.peer_dir, None, ReportFormat.FOLDER, is_masked=True)
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before


def test_a_retracted_messages_evidence_is_neither_kept_nor_listed(bug, backend, mobile):
    exported(backend)
    lose_sources(backend)
    mobile.run("retract", bug)
    folder, _ = exported(backend)
    text = (folder / "report.md").read_text(encoding="utf-8")
    assert contents(folder) == [] and "evidence/" not in text and "since its message was retracted" in text


def test_a_file_that_is_not_downloaded_comes_with_its_fetch_line(bug, backend, monkeypatch):
    backend.wait()
    lose_sources(backend)
    monkeypatch.setattr(history, "_state_of_absent", lambda *_: FileState.ON_REQUEST)
    (warning,) = export.write(backend.mailbox.peer_dir, None, ReportFormat.FOLDER, is_masked=True).warnings
    assert f"not downloaded. Run `agent-bridge fetch {names.short(bug)}`" in warning


def test_a_withdrawn_notice_is_not_called_retracted():
    notice = dataclasses.replace(message("file_failed", ""), origin="bridge", retracted=True)
    assert document._marked_type(notice) == "file_failed"


def test_bugs_that_are_not_known_here_are_counted_apart(bug, backend):
    say(backend, "fix_ready", {"bugs": ["B7"]})
    assert "Bugs: 0 of 1 verified; 1 open; and 1 more not known here" in report(backend)


def test_a_large_files_last_copy_is_kept_and_status_does_not_list_it_once_fetched(backend, mobile):
    data = b"GET /cart 200\n" * (limits.ATTACHMENT_BYTES // 14 + 1)
    (mobile.path / "big.log").write_bytes(data)
    sent = say(mobile, "bug_report", {"id": "B1"}, files=[mobile.path / "big.log"])
    backend.wait()
    backend.run("fetch", sent)
    assert "big.log" not in backend.run("status").out
    exported(backend)
    lose_sources(backend)
    folder, warnings = exported(backend)
    assert next(folder.glob("evidence/*/*")).read_bytes() == data and warnings == ""


def test_a_large_log_is_masked_as_a_small_one_is(backend, mobile, monkeypatch):
    log = "typed sunflower, then PIN: 4821, on the sunflowers page\n"
    (mobile.path / "app.log").write_text(log * 3 + log.strip() * 3)
    say(backend, "data_ready", {"id": "D1", "data": {"password": "sunflower", "pin": "4821"}})
    say(mobile, "bug_report", {"id": "B1"}, files=[mobile.path / "app.log"])
    (small,) = contents(exported(backend)[0])
    assert small.count("typed [REDACTED], then PIN: [REDACTED], on the sunflowers") == 6
    monkeypatch.setattr(evidence, "limits", SimpleNamespace(ATTACHMENT_BYTES=0, MIB=70))
    written = export.write(backend.mailbox.peer_dir, None, ReportFormat.FOLDER, is_masked=True)
    assert contents(written.path) == [small]
