"""Tasks and their results with files and a thread."""

from tests.support.large import MIB, sha256, write_noise
from tests.support.samples import GITHUB_TOKEN


def test_files_and_the_thread_go_with_a_task_and_come_back_with_its_result(backend, mobile, frontend):
    (backend.path / "spec.txt").write_text("the spec")
    line = ("--title", "Record it", "--to", "mobile", "--thread", "Check Out", "--file", "spec.txt")
    task = backend.json("task", "create", *line)["id"]
    files, offer = mobile.wait().mail
    assert (files["type"], offer["type"], offer["thread"]) == ("task_files", "task_assigned", "check-out")
    assert files["id"].startswith(offer["body"]["files"]) and files["thread"] == "check-out"
    frontend.wait(timeout=0, expect=2)
    assert frontend.api().tasks.get(task).files[0].path.read_text() == "the spec"

    video = write_noise(mobile.path / "run.mp4", 6 * MIB)
    assert mobile.fails("task", "complete", task, "--file", video)["code"] == "task_refused"
    mobile.run("task", "ack", task)
    mobile.run("task", "start", task)
    mobile.run("task", "complete", task, "--result", "Done", "--file", video, "--thread", "videos")
    files, result = backend.wait().mail
    assert (result["type"], result["thread"], result["body"]["result"]) == ("task_complete", "videos", "Done")
    backend.run("fetch", result["body"]["files"])
    assert sha256(backend.api().tasks.get(task).result_files[0].path) == sha256(video)
    assert "1-spec.txt" in (shown := backend.run("task", "show", task).out) and "1-run.mp4" in shown
    assert "which this peer does not have" in frontend.run("task", "show", task).out


def test_a_secret_in_a_tasks_file_stops_the_task_or_is_masked(backend, mobile):
    (backend.path / "ci.log").write_text(f"token {GITHUB_TOKEN}")
    line = ("task", "create", "--title", "Look", "--to", "mobile", "--file", "ci.log")
    assert backend.fails(*line)["code"] == "secret" and mobile.api().tasks.list() == []
    created = backend.json(*line, "--redact")
    assert any("Masked" in warning for warning in created["warnings"])
    assert mobile.api().tasks.get(created["id"]).files[0].path.read_text() == "token [REDACTED]"


def test_the_files_of_a_task_that_is_refused_are_taken_back(backend, mobile):
    (backend.path / "spec.txt").write_text("the spec")
    line = ("task", "create", "--title", "Look", "--to", "mobile", "--file", "spec.txt")
    assert backend.fails(*line, "--body", f"token {GITHUB_TOKEN}")["code"] == "secret"
    assert [message.retracted for message in mobile.api().inbox()] == [True]
