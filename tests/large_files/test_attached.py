"""What becomes of the files and folders that a send names."""

import os
import random
import sys
import zipfile

import pytest

from tests.support import needs
from tests.support.large import PeakMemory
from tests.support.samples import AS_AGENT

SEND = ["send", "--type", "answer", "--file"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, and file names of any bytes")


def names_in(recipient, sent):
    (file,) = recipient.json("fetch", sent["id"])["attachments"]
    with zipfile.ZipFile(file["path"]) as archive:
        return archive.namelist()


@pytest.fixture
def results(mobile):
    folder = mobile.path / "results"
    folder.mkdir()
    (folder / "run.log").write_text("failed")
    return folder


def test_a_temporary_folder_that_holds_the_home_needs_approval(world, backend, mobile):
    temporary = world.root / "temporary"
    home = temporary / "users" / "me"
    home.mkdir(parents=True)
    (home / "diary.txt").write_text("Nothing here looks like a secret.")
    (temporary / "run").mkdir()
    (temporary / "run" / "a.log").write_text("failed")
    env = AS_AGENT | {"TMPDIR": str(temporary), "HOME": str(home), "USERPROFILE": str(home)}
    for folder in (temporary, home.parent, home):
        assert mobile.fails(*SEND, folder, env=env)["code"] == "outside_project"
    mobile.run(*SEND, temporary / "run", env=env)


@pytest.mark.parametrize(
    "command", [SEND[:-1], ["task", "create", "--title", "Look"], ["approval", "request", "--title", "Share"]]
)
def test_an_empty_path_is_not_taken_for_the_working_folder(backend, mobile, command):
    error = mobile.fails(*command, "--file", "", expect=64)
    assert error["code"] == "usage" and "variable" in error["fix"]


def test_an_empty_folder_is_refused_with_what_to_do(backend, mobile, results):
    (results / "run.log").unlink()
    assert "writes its files" in mobile.fails(*SEND, results)["fix"]


@needs.posix
def test_a_pipe_in_a_folder_is_left_out_with_a_warning(backend, mobile, results):
    os.mkfifo(results / "events")
    sent = mobile.send("See", "--file", results)
    assert names_in(backend, sent) == ["results/run.log"]
    assert "results/events" in sent["warnings"][0]
    task = mobile.json("task", "create", "--title", "Look", "--to", "backend", "--file", results)
    assert "results/events" in task["warnings"][0]


@on_linux
def test_names_that_are_not_utf_8_stay_apart_with_a_warning(backend, mobile, results):
    for name in (b"bad\xfe.txt", b"bad\xff.txt"):
        (results / os.fsdecode(name)).write_text("x")
    sent = mobile.send("See", "--file", results)
    assert names_in(backend, sent) == ["results/bad?.txt", "results/bad?.txt.1", "results/run.log"]
    assert "not UTF-8" in sent["warnings"][0] and "results/bad?.txt" in sent["warnings"][0]
    assert "not UTF-8" in mobile.send("Alone", "--file", results / os.fsdecode(name))["warnings"][0]


@pytest.mark.slow
@pytest.mark.cold
@on_linux
@pytest.mark.parametrize(("count", "length", "is_masked"), [(9_900, 200, True), (9_000, 700, False)])
def test_redacting_many_long_secrets_stays_within_the_memory_limit(world, backend, mobile, count, length, is_masked):
    numbers = random.Random(1)
    letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
    with (mobile.path / "a.log").open("w") as log:
        for _ in range(count):
            token = "".join(numbers.choices(letters, k=length))
            log.write(f"{'12:00 GET /cart ' * 20}Authorization: Bearer {token}\n")
    with PeakMemory(world) as memory:
        result = mobile.start(*SEND, "a.log", "--redact").finish(0 if is_masked else 1)
    assert ("Masked" if is_masked else "2 MiB of them") in result.err
    assert memory.most < 150_000_000
