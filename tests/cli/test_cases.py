"""Ways in which other mailboxes for agents have failed their users."""

import json
import os
import re
import subprocess
import sys

import pytest

from agent_bridge.system import files, processes
from tests.support import needs
from tests.support.projects import until


def test_a_wait_killed_after_fetching_consumes_nothing(backend, mobile):
    listener = mobile.listen("--settle", 60)
    backend.send("precious")
    until(lambda: mobile.rows("SELECT 1 FROM messages WHERE body = 'precious'"))
    listener.kill()
    assert listener.finish(None).out == ""
    assert mobile.wait().bodies == ["precious"]


@needs.posix
def test_a_wait_that_cannot_write_consumes_nothing(backend, mobile):
    backend.send("precious")
    reader, writer = os.pipe()
    os.close(reader)
    assert "Cannot write the output" in mobile.run("wait", stdout=writer, expect=1).err
    os.close(writer)
    mobile.run("wait", preexec_fn=lambda: os.close(1), expect=1)
    assert mobile.wait().bodies == ["precious"]


def test_a_mistyped_role_gets_a_suggestion_and_saves_nothing(backend, mobile):
    assert "Did you mean mobile?" in backend.run("send", "--type", "question", "--to", "mobil", expect=1).err
    assert backend.run("log", "--json").mail == []


def test_a_100_kb_body_is_cut_and_is_whole_on_disk(backend, mobile):
    body = "".join(f"line {n:05}\n" for n in range(10_000))
    backend.run("send", "--type", "question", "--body-file", "-", stdin=body.encode())
    cut = re.search(r'^(".*")…\[\+(\d+) characters cut; full body: (.+)\]$', mobile.run("wait").out, re.MULTILINE)
    assert (json.loads(cut[1]), int(cut[2])) == (body[:3000], len(body) - 3000)
    assert (mobile.path / cut[3]).read_bytes() == body.encode()


def test_wait_straight_after_sigterm_is_not_refused_and_loses_nothing(backend, mobile):
    for n in range(3):
        listener = mobile.listen("--settle", 60)
        backend.api().send("question", str(n))
        listener.terminate()
        assert mobile.wait().bodies == [str(n)]


@pytest.mark.no_daemon(reason="needs a peer that fetches nothing between its commands")
def test_the_sender_is_told_of_an_absent_peer_and_later_sees_its_message_read(backend, mobile):
    assert "(offline, last seen" in backend.run("send", "--type", "question", "--body", "anyone?").out
    assert backend.run("log").out.splitlines()[-2].endswith(" relayed")
    mobile.run("inbox")
    assert backend.run("log", "--json").mail[0]["state"] == "delivered"
    mobile.wait()
    assert backend.run("log").out.splitlines()[-2].endswith(" read")
    assert backend.rows("SELECT id FROM outbox JOIN messages USING (id) WHERE type != 'presence'") == []


def test_a_second_listener_exits_4_and_names_the_first_and_takeover_replaces_it(backend, mobile):
    first = mobile.listen()
    refused = mobile.run("wait", expect=4)
    pid = files.read_json(mobile.mailbox.peer_dir.path / "listener.json")["pid"]
    assert f"pid {pid}" in refused.err and "normal" in refused.err and (pid == first.pid or os.name != "posix")
    second = mobile.start("wait", "--takeover", "--settle", 0)
    assert first.finish(4).error["code"] == "replaced"
    backend.send("for the second")
    out = second.finish().out
    assert "for the second" in out and "--takeover" not in out


def test_a_recorded_pid_that_now_belongs_to_another_program_is_left_alone(world, backend, mobile):
    stranger = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
    world.started.append(stranger)

    def reboot():
        backend.kill_relay()
        born = processes.birth(stranger.pid) - 1000
        backend.control.publish(
            backend.control.actual()._replace(pid=stranger.pid, tunnel_pid=stranger.pid, tunnel_born=born)
        )
        files.write_json(backend.mailbox.peer_dir.path / "listener.json", {"pid": stranger.pid, "expendable": True})

    reboot()
    assert backend.host()["relay_pid"] != stranger.pid
    mobile.send("after the reboot")
    assert backend.wait("--takeover").bodies == ["after the reboot"]
    reboot()
    backend.run("close")
    reboot()
    backend.run("close", "--force")
    processes.end_holder(stranger.pid, backend.control.relay_lock)
    assert stranger.poll() is None


def test_two_peers_in_one_folder_never_get_each_others_mail(world, backend, mobile):
    joined = mobile.run("connect", backend.invitation["address"], "--code", backend.invitation["code"], "--role", "web")
    assert joined.out.endswith("--body JSON --as web\n")
    backend.send("for mobile", "--to", "mobile")
    backend.send("for web", "--to", "web")
    assert mobile.fails("wait")["fix"] == "Add one of: --as mobile, --as web"
    assert mobile.wait("--as", "web").bodies == ["for web"]
    woke = mobile.run("wait", env={"AGENT_BRIDGE_AS": "mobile"}).out
    assert "for mobile" in woke and "for web" not in woke and woke.endswith("wait --as mobile\n")
    mobile.run("--as", "web", "close")
    assert mobile.json("status")["role"] == "mobile"


@pytest.mark.parametrize("lost", [1, 2])
@pytest.mark.no_daemon(reason="needs mail that stays unsent between commands")
def test_a_commit_whose_reply_is_lost_gives_exactly_one_copy(backend, mobile, proxy, lost):
    proxy.drops_reply = lambda request: request.operation == "send" and len(proxy.seen("send")) <= lost
    if lost == 2:
        mobile.send("once", expect=3)
    mobile.send("once")
    assert len(proxy.seen("send")) == 2
    assert backend.wait().bodies == ["once"]
    backend.wait(timeout=0, expect=2)


def test_the_same_wait_gets_the_next_message_after_the_relay_restarts(backend, mobile):
    listener = mobile.listen()
    backend.kill_relay()
    backend.host()
    backend.send("after the restart")
    assert listener.finish().bodies == ["after the restart"]


def test_text_arrives_and_prints_whatever_the_files_encoding_and_the_consoles(backend, mobile):
    encodings = ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")
    for encoding in encodings:
        (backend.path / "body.json").write_bytes('{"t":"é 日本 🙂"}\r\n'.encode(encoding))
        backend.run("send", "--type", "question", "--body-file", "body.json")
    woke = mobile.run("wait", env={"PYTHONIOENCODING": "cp1252", "LANG": "C", "PYTHONUTF8": "0"})
    assert woke.out.splitlines()[1::2] == ['{"t":"é 日本 🙂"}'] * len(encodings)


def test_backticks_substitutions_and_markup_arrive_unchanged(backend, mobile):
    body = "`id` $(x) ${HOME} %PATH% [red]hot[/red] [/oops] :smile: *"
    backend.send(body)
    assert mobile.run("wait").out.splitlines()[1] == f'"{body}"'
