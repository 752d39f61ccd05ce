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


def test_a_task_that_is_refused_sends_no_files(backend, mobile):
    (backend.path / "spec.txt").write_text("the spec")
    line = ("task", "create", "--title", "Look", "--to", "mobile", "--file", "spec.txt")
    assert backend.fails(*line, "--body", f"token {GITHUB_TOKEN}")["code"] == "secret"
    assert mobile.api().inbox() == [] and backend.api().tasks.list() == []
    task = backend.json(*line)["id"]
    assert len(mobile.api().tasks.list()) == 1
    mobile.run("task", "ack", task)
    mobile.run("task", "start", task)
    (mobile.path / "result.txt").write_text("the result")
    assert mobile.fails("task", "complete", task, "--result", GITHUB_TOKEN, "--file", "result.txt")["code"] == "secret"
    assert not [message for message in backend.api().inbox() if message.attachments]


def test_prune_keeps_the_files_of_a_task_until_it_is_over(backend, mobile):
    (backend.path / "spec.txt").write_text("the spec")
    task = backend.json("task", "create", "--title", "Look", "--to", "mobile", "--file", "spec.txt")["id"]
    mobile.wait()
    states = []
    for _ in range(2):
        mobile.run("prune", "--older-than", "0s", "--history")
        states.append(mobile.api().tasks.get(task).files[0].state)
        if len(states) == 1:
            backend.run("task", "cancel", task)
            mobile.wait()
    assert states == ["here", "removed"]
