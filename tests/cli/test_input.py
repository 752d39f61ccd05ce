"""Wrong input, limits, full disks and damaged files."""

import os
import subprocess
import sys

import pytest

from agent_bridge import __version__
from agent_bridge.config import input_files
from agent_bridge.protocol import limits
from agent_bridge.system.context import PROCESS
from tests.support import needs
from tests.support.projects import Project


@pytest.mark.parametrize(
    "line",
    [
        "wait --timout 5",
        "wait --timeout soon",
        "wait --timeout nan",
        "wiat",
        "send",
        "send --type a --thread b --new-thread",
        "send --type a --body b --body-file c",
        "host --local --lan",
        "host --port 70000",
        "tunnel",
    ],
)
def test_a_usage_error_exits_64_in_words_or_as_json(world, line):
    project = world.project("empty")
    plain = project.run(*line.split(), expect=64)
    assert plain.out == "" and plain.err.startswith("error: ")
    assert project.run(*line.split(), "--json", expect=64).error["code"] == "usage"
    assert not project.state.exists()


def test_json_goes_before_or_after_the_command_and_is_not_confused_with_a_value(backend, mobile):
    expected = {"version": __version__, "protocol": 1}
    assert backend.run("--json", "version").json == backend.run("version", "--json").json == expected
    assert backend.run("send", "--type", "question", "--body", "--json").out.startswith("sent ")
    assert mobile.wait().bodies == ["--json"]


@pytest.mark.parametrize(
    "data",
    [
        *(text.encode("utf-16-le") for text in ("─" * 80 + " It has failed", "“It has failed”", "Сборка упала\n")),
        b"a\0src/main.py\0",
    ],
)
def test_a_body_whose_encoding_is_not_known_is_refused_and_not_garbled(host, data):
    (host.path / "body.txt").write_bytes(data)
    assert host.fails("send", "--type", "question", "--body-file", "body.txt")["code"] == "bad_encoding"


@pytest.mark.parametrize(
    "text", ["Log: ビルドが失敗しました。確認してください", "Log\n" + "─" * 80, "Log: сборка упала"]
)
def test_utf_16_with_no_mark_that_starts_with_ascii_is_read(tmp_path, text):
    (tmp_path / "body.txt").write_bytes(text.encode("utf-16-le"))
    assert input_files.text_from_file(PROCESS, tmp_path / "body.txt") == text


def test_each_limit_is_named_and_nothing_is_saved(backend, mobile):
    path = backend.path
    (path / "small").write_bytes(b"x")
    (path / "big.txt").write_bytes(b"x" * (limits.BODY_BYTES + 1))
    with (path / "huge").open("wb") as huge:
        huge.truncate(limits.BLOB_BYTES + 1)
    for flags, limit in {
        ("--body-file", "big.txt"): "1 MiB",
        ("--body", "[" * 65 + "]" * 65): "limit of 64",
        ("--file", "small", "--file", "huge"): "1 GiB",
        ("--file", "small") * 33: "limit of 32",
        ("--thread", "t" * 65): "1 to 64",
        ("--type", "日本"): "1 to 64",
    }.items():
        assert limit in backend.fails("send", "--type", "question", *flags)["message"]
    assert backend.rows("SELECT * FROM messages WHERE direction = 'out' AND type != 'presence'") == []
    (path / "big.txt").write_bytes(("x" * limits.BODY_BYTES).encode("utf-16"))
    backend.run("send", "--type", "question", "--body-file", "big.txt", *("--file", "small") * 32)
    (message,) = mobile.wait().mail
    assert (len(message["body"]), len(message["attachments"])) == (limits.BODY_BYTES, 32)


@pytest.mark.skipif(sys.platform != "linux", reason="counts the bytes read through /proc")
@pytest.mark.parametrize(("flag", "name"), [("--file", "huge"), ("--body-file", "huge"), ("--body-file", "/dev/zero")])
def test_a_2_gb_file_is_never_read(backend, flag, name):
    with (backend.path / "huge").open("wb") as file:
        file.truncate(2 * 2**30)

    def bytes_read(*flags):
        process = backend.start("send", "--json", "--type", "question", *flags, cold=True)
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        with open(f"/proc/{process.pid}/io") as counters:  # noqa: PTH123
            return int(counters.readline().split()[1]), process.finish(1).error

    baseline, _ = bytes_read(flag, "missing")
    count, error = bytes_read(flag, name)
    assert "limit" in error["message"]
    assert count - baseline < (100_000 if name == "huge" else 5 * limits.BODY_BYTES)


def test_bad_files_name_the_cause(backend):
    (backend.path / "broken.json").write_text('{\n  "id": "B1",\n  oops\n}')
    (backend.path / "ansi.txt").write_bytes("one\ncafé".encode("cp1252"))
    for flags, cause in {
        ("--body-file", "broken.json"): "line 3, column 3",
        ("--body-file", "ansi.txt"): "not UTF-8 or UTF-16 text (line 2)",
        ("--body-file", "missing"): "Cannot read missing",
        ("--file", os.devnull): "not a regular file",
        ("--reply-to", "msg_zzz"): "No message has that id",
        ("--to", "backend"): "this peer itself",
    }.items():
        assert cause in backend.fails("send", "--type", "question", *flags)["message"]


def test_newer_or_damaged_state_is_refused_and_left_as_it_is(backend, mobile):
    home = mobile.mailbox.peer_dir
    (home.path / "keys.json").write_text("{}")
    assert mobile.fails("send", "--type", "ack")["code"] == "keys_damaged"
    mobile.rows("UPDATE schemas SET version = version + 1")
    before = (home.path / "journal.db").read_bytes()
    assert mobile.fails("status")["code"] == "needs_upgrade"
    assert (home.path / "journal.db").read_bytes() == before
    (home.path / "journal.db").write_bytes(b"not a database" * 100)
    assert mobile.fails("log")["code"] == "database_damaged"
    (mobile.state / "format.json").write_text('{"format": 2}')
    assert mobile.fails("wait")["code"] == "needs_upgrade"
    backend.kill_relay()
    backend.control.database.write_bytes(b"not a database" * 100)
    for side_file in backend.control.path.glob("relay.db-*"):
        side_file.unlink()
    assert backend.fails("host")["code"] == "database_damaged"


class SmallDisk(Project):
    def fill(self):
        with pytest.raises(OSError, match="No space"):
            (self.path / "filler").write_bytes(bytes(8 * 2**20))

    def free(self):
        (self.path / "filler").unlink()


@pytest.fixture
def small_disk(world):
    project = SmallDisk(world, world.root / "small")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", project.path], check=True)
    world.projects.append(project)
    world.closers.append(lambda: subprocess.run(["umount", "--lazy", project.path], check=True))
    return project


@needs.root
def test_a_peers_full_disk_gives_an_error_and_loses_nothing(host, small_disk):
    small_disk.connect(host.invitation, "mobile")
    small_disk.send("reported")
    small_disk.fill()
    host.send("x" * 50_000)
    assert small_disk.fails("wait")["code"] == "disk_full"
    assert small_disk.fails("send", "--type", "question", "--body", "y" * 50_000)["code"] == "disk_full"
    assert small_disk.run("log", "--json").bodies == ["reported"]
    assert host.run("log", "--json").mail[-1]["state"] == "relayed"
    small_disk.free()
    assert small_disk.wait().bodies == ["x" * 50_000]
    assert host.wait().bodies == ["reported"]


@needs.root
def test_a_relays_full_disk_gives_an_error_and_loses_nothing(world, small_disk):
    small_disk.host()
    mobile = world.join(small_disk, "mobile")
    mobile.send("reported")
    small_disk.fill()
    error = mobile.fails("send", "--type", "question", "--body", "z" * 50_000, expect=3)
    assert "cannot use its storage" in error["message"] and "is saved" in error["message"]
    small_disk.free()
    assert mobile.json("status")["unsent"] == 0
    assert small_disk.wait().bodies == ["reported", "z" * 50_000]
