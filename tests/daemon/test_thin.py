"""Commands that are handed to the daemon, and all that can happen to either process meanwhile."""

import json
import os
import re
import select
import subprocess
import sys
import time

import psutil
import pytest

from agent_bridge.system import channel, locks
from tests.support import needs
from tests.support.projects import PROGRAM, family, until
from tests.support.terminal import on_terminal

from .helpers import SANDBOX, daemon_pid, is_thin, kill, unread

pytestmark = pytest.mark.daemon
SEND = ("send", "--type", "question")
# With an expiry, a send asks the relay before it saves, and a test can hold it there.
ASKING_SEND = (*SEND, "--expires", "1h")


def test_the_frequent_commands_are_thin(backend, mobile):
    (backend.path / "body.txt").write_text("from a file")
    assert is_thin(backend, *SEND, "--body", "plain")
    assert is_thin(backend, "--as", "backend", "--json", *SEND, "--body-file", "body.txt", "--file", "body.txt")
    assert is_thin(backend, *SEND, "--body-file", "-", stdin="piped é".encode())
    assert is_thin(backend, "send", "--no-such-flag", expect=64)
    assert is_thin(mobile, "status") and is_thin(mobile, "inbox") and is_thin(mobile, "hook", stdin=b"{}")
    assert unread(mobile) == ["plain", "from a file", "piped é"]
    assert is_thin(mobile, "wait", "--settle", 0)
    assert unread(mobile) == []


@pytest.mark.parametrize("env", [{"AGENT_BRIDGE_NO_DAEMON": "1"}, SANDBOX, {"TZ": "Asia/Tokyo"}])
def test_a_command_that_the_daemon_could_not_run_alike_runs_by_itself(backend, mobile, env):
    assert not is_thin(backend, *SEND, "--body", "itself", env=env)
    assert mobile.wait(env=env).bodies == ["itself"]


def test_a_thin_command_loads_nothing_slow(world, mobile):
    elsewhere = world.project("elsewhere")
    event = json.dumps({"session_id": "s", "cwd": str(elsewhere.path), "message": 'a "cwd": "/" \\'}).encode()
    for project, command, stdin in ((mobile, "status", None), (elsewhere, "hook", event)):
        report = project.run(command, env={"PYTHONPROFILEIMPORTTIME": "1"}, stdin=stdin).err
        ours = report[report.index(" site\n") :]
        assert not {"typing", "pathlib", "json", "socket", "contextlib"} & set(re.findall(r"\| +(\S+)$", ours, re.M))


def test_a_command_has_its_own_folder_and_variables(backend, mobile):
    below = backend.path / "below"
    below.mkdir()
    (below / "body.txt").write_text("from below")
    assert is_thin(backend, *SEND, "--body-file", "body.txt", cwd=below)
    assert backend.fails("status", env={"AGENT_BRIDGE_AS": "nobody"})["code"] == "unknown_peer"
    assert is_thin(backend, "status", env={"AGENT_BRIDGE_DIR": str(mobile.state)}, cwd=backend.world.root)
    assert mobile.wait().bodies == ["from below"]


@needs.posix
def test_a_path_that_means_the_callers_own_descriptor_is_read_there(backend, mobile):
    (backend.path / "link").symlink_to("/dev/stdin")
    for path in ("/dev/stdin", "/dev/fd/0", "link"):
        backend.run(*SEND, "--body-file", path, stdin=path.encode())
    assert mobile.wait().bodies == ["/dev/stdin", "/dev/fd/0", "link"]


def test_the_file_gate_still_knows_a_file_on_stdin(world, backend):
    outside = world.root / "home" / ".git-credentials"
    outside.write_text("nothing that looks secret")
    with outside.open() as stdin:
        refused = backend.start("--json", *SEND, "--body-file", "-", stdin=stdin, env={"CLAUDECODE": "1"}).finish(1)
    assert ".git-credentials" in refused.error["message"]


@needs.posix
def test_a_terminal_gets_what_it_would_without_the_daemon(backend, mobile):
    # "Last seen" would change between the two.
    backend.listen()
    through_daemon = on_terminal(mobile, "status")
    mobile.env = {"AGENT_BRIDGE_NO_DAEMON": "1"}
    assert through_daemon == on_terminal(mobile, "status")
    assert "\x1b[" in through_daemon[1] and "Fingerprint" in through_daemon[1]


def test_a_killed_wait_stops_listening_and_consumes_nothing(backend, mobile):
    mobile.listen().kill()
    backend.send("precious")
    until(lambda: not mobile.is_heard())
    assert mobile.wait().bodies == ["precious"]


@needs.posix
def test_a_suspended_wait_stops_listening_consumes_nothing_and_goes_on_when_resumed(backend, mobile):
    listener = mobile.listen()
    psutil.Process(listener.pid).suspend()
    backend.send("for another")
    until(lambda: not mobile.is_heard() and not mobile.json("status")["listening"])
    assert mobile.wait().bodies == ["for another"]
    psutil.Process(listener.pid).resume()
    until(lambda: mobile.is_heard() or listener.poll() is not None)
    backend.send("for the first")
    assert listener.finish().bodies == ["for the first"]


@needs.posix
def test_a_wait_that_loses_its_stdout_ends_without_any_mail(backend, mobile):
    listener = mobile.listen()
    listener.stdout.close()
    assert listener.wait(30) == 1 and b"Cannot write the output" in listener.stderr.read()
    until(lambda: not mobile.is_heard())


def test_a_takeover_names_the_wait_and_spares_the_daemon(backend, mobile):
    daemon = daemon_pid(mobile)
    first = mobile.listen()
    refusal = mobile.wait(expect=4).error["message"]
    assert any(f"pid {pid}" in refusal for pid in family(first.pid))
    second = mobile.start("wait", "--json", "--settle", 0, "--takeover")
    assert first.finish(4).error["code"] == "replaced"
    backend.send("hello")
    assert second.finish().bodies == ["hello"] and daemon_pid(mobile) == daemon


@pytest.mark.parametrize("moment", ["sync", "send"], ids=["before it is saved", "once the relay has it"])
def test_a_send_whose_daemon_dies_finishes_by_itself_and_goes_once(backend, mobile, proxy, moment):
    daemon = [daemon_pid(mobile)]
    proxy.before_reply = lambda request: request.operation == moment and daemon and kill(daemon.pop())
    sent = mobile.json(*ASKING_SEND, "--thread", "t", "--body-file", "-", stdin=b"once")
    assert not daemon and sent["thread"] == "t" and sent["recipients"][0]["role"] == "backend"
    assert [(message["id"], message["body"]) for message in backend.wait().mail] == [(sent["id"], "once")]
    assert mobile.rows("SELECT count(*) FROM messages WHERE direction = 'out' AND type != 'presence'") == [(1,)]


def test_a_send_that_is_killed_before_it_is_saved_never_goes(backend, mobile, proxy):
    senders = []

    def kill_sender(request):
        if request.operation == "sync" and until(lambda: senders)[0].poll() is None:
            senders[0].kill()
            senders[0].wait()
            # The daemon's thread that notices has nothing to show for it, so it is simply given time.
            time.sleep(0.5)

    proxy.before_reply = kill_sender
    senders.append(mobile.start(*ASKING_SEND, "--body", "killed"))
    senders[0].wait(30)
    mobile.send("next")
    assert backend.wait().bodies == ["next"]


def test_a_wait_whose_daemon_dies_starts_another_and_hears(backend, mobile):
    listener = mobile.listen()
    first = daemon_pid(mobile)
    kill(first)
    until(lambda: daemon_pid(mobile) not in (None, first) and mobile.is_heard())
    backend.send("hello")
    assert listener.finish().bodies == ["hello"]


@needs.posix
def test_a_wait_whose_daemon_dies_as_it_prints_confirms_by_itself(backend, mobile):
    body = "x " * 100_000
    backend.api().send("question", body)
    # The pipe holds less than this mail, so the wait is still printing until it is read.
    listener = mobile.start("wait", "--json", "--settle", 0)
    assert select.select([listener.stdout], [], [], 30)[0]
    kill(daemon_pid(mobile))
    mobile.wait(expect=4)
    assert listener.finish().bodies == [body]
    assert unread(mobile) == []


def test_a_wait_goes_on_by_itself_after_down(backend, mobile):
    listener = mobile.listen()
    mobile.run("down")
    until(lambda: mobile.is_heard() and mobile.json("status")["listening"])
    backend.send("hello")
    assert listener.finish().bodies == ["hello"] and daemon_pid(mobile) is None


@needs.posix
@pytest.mark.slow
def test_a_suspended_daemon_is_replaced(backend, mobile):
    listener = mobile.listen()
    first = daemon_pid(mobile)
    psutil.Process(first).suspend()
    assert mobile.json("status")["reachable"]
    assert daemon_pid(mobile) not in (None, first)
    backend.send("hello")
    assert listener.finish().bodies == ["hello"]


def test_it_works_in_a_deeply_nested_project(world, backend):
    deep = world.project("a-rather-long-folder-name/" * (12 if os.name == "posix" else 2))
    deep.env = {"TMPDIR": str(deep.path)}
    deep.connect(backend.json("code"), "deep")
    assert is_thin(deep, *SEND, "--body", "from the deep", "--to", "backend")
    assert backend.wait().bodies == ["from the deep"]


@needs.posix
def test_a_hook_finds_its_bridge_by_the_event_alone(world, backend):
    project = world.project('näme "with" \\ quotes')
    project.connect(backend.json("code"), "qa")
    env = world.env | {"CLAUDE_CODE_SESSION_ID": "s"}
    project.run(*SEND, "--body", "hello", "--to", "backend", env=env)
    backend.send("wake up", "--to", "qa")
    event = json.dumps({"session_id": "s", "cwd": str(project.path)}).encode()
    hook = subprocess.run([PROGRAM, "hook"], cwd=world.root, env=env, input=event, capture_output=True, timeout=60)
    assert hook.returncode == 2 and b"wake up" in hook.stderr


def suspended_until_given_up(project, listener):
    psutil.Process(listener.pid).suspend()
    until(lambda: not project.mailbox.peer_dir.is_listening())


@needs.posix
@pytest.mark.slow
def test_a_wait_whose_agent_ended_while_it_was_suspended_consumes_nothing(world, backend, mobile):
    world.started.append(agent := subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE))
    listener = mobile.listen(env={"AGENT_BRIDGE_AGENT_PID": str(agent.pid)})
    suspended_until_given_up(mobile, listener)
    agent.kill()
    agent.wait()
    backend.send("precious")
    psutil.Process(listener.pid).resume()
    assert listener.finish(1).error["code"] == "agent_gone"
    assert mobile.wait().bodies == ["precious"]


@needs.posix
@pytest.mark.slow
def test_a_resumed_takeover_does_not_displace_a_later_listener(backend, mobile):
    first = mobile.listen("--takeover")
    suspended_until_given_up(mobile, first)
    later = mobile.listen()
    psutil.Process(first.pid).resume()
    assert first.finish(4).error["code"] == "listener_running"
    backend.send("hello")
    assert later.finish().bodies == ["hello"]


@needs.posix
@pytest.mark.slow
def test_a_wait_that_was_suspended_through_down_does_not_undo_it(mobile):
    listener = mobile.listen()
    suspended_until_given_up(mobile, listener)
    mobile.run("down")
    psutil.Process(listener.pid).resume()
    until(mobile.is_heard)
    assert daemon_pid(mobile) is None


@needs.posix
@pytest.mark.slow
def test_a_wait_that_went_on_by_itself_joins_the_next_daemon(mobile):
    listener = mobile.listen()
    priority = mobile.mailbox.peer_dir.path / "priority.lock"
    mobile.run("down")
    until(lambda: locks.is_held(priority))
    mobile.run("up")
    until(lambda: not locks.is_held(priority) and mobile.is_heard())
    killed = daemon_pid(mobile)
    kill(killed)
    until(lambda: daemon_pid(mobile) not in (None, killed) and not locks.is_held(priority) and mobile.is_heard())
    suspended_until_given_up(mobile, listener)


@needs.posix
@pytest.mark.slow
def test_a_wait_with_a_slow_reader_stays_the_listener_until_a_takeover(backend, mobile):
    backend.api().send("question", "x " * 100_000)
    listener = mobile.start("wait", "--json", "--settle", 0)
    assert select.select([listener.stdout], [], [], 30)[0]
    time.sleep(channel.SILENCE_SECONDS + 1)
    mobile.wait(expect=4)
    assert len(mobile.wait("--takeover").bodies) == 1
    backend.send("later")
    assert mobile.wait().bodies == ["later"] and listener.poll() is None


def test_a_send_that_is_tried_again_needs_no_file_and_says_what_was_masked(backend, mobile, proxy):
    draft = mobile.path / "draft.txt"
    draft.write_text("Authorization: Bearer 8xLOxBtZp8a7f3k2mQ9vYc1dR4")
    daemon = [daemon_pid(mobile)]

    def kill_daemon(request):
        if request.operation == "send" and daemon:
            draft.unlink()
            kill(daemon.pop())

    proxy.before_reply = kill_daemon
    sent = mobile.json(*SEND, "--body-file", draft, "--redact")
    assert sent["warnings"][0].startswith("Masked") and len(backend.wait().mail) == 1


def test_a_send_that_is_tried_again_in_an_outage_is_still_known_as_a_repeat(backend, mobile, proxy):
    daemon = [daemon_pid(mobile)]

    def fail_from_the_send_on(request):
        if request.operation == "send" and daemon:
            kill(daemon.pop())
        return None if daemon else (502, {}, b"")

    proxy.answer = fail_from_the_send_on
    first, second = (mobile.fails(*SEND, "--body", "once", expect=3) for _ in range(2))
    assert first["id"] == second["id"]


@needs.posix
def test_the_file_gate_goes_by_the_commands_temporary_folder(world, backend, mobile):
    theirs = world.root / "home" / "tmp"
    theirs.mkdir()
    (theirs / "private.txt").write_text("nothing that looks secret")
    backend.stop_daemon()
    backend.run("up", env={"TMPDIR": str(theirs)})
    attach = (*SEND, "--body", "see", "--file", theirs / "private.txt")
    assert is_thin(backend, *attach, env={"CLAUDECODE": "1", "TMPDIR": str(theirs)})
    by_itself = backend.run(*attach, env={"CLAUDECODE": "1", "AGENT_BRIDGE_NO_DAEMON": "1"}, expect=None)
    assert is_thin(backend, *attach, env={"CLAUDECODE": "1"}, expect=by_itself.code)


def test_a_large_send_is_searched_in_its_own_process(backend, mobile):
    (backend.path / "large.log").write_text("a line\n" * 20_000)
    assert not is_thin(backend, *SEND, "--body", "see", "--file", "large.log")
    assert not is_thin(backend, *SEND, "--body-file", "-", stdin=b"a line\n" * 20_000)
    assert until(lambda: len(unread(mobile)) == 2) and unread(mobile)[1] == "a line\n" * 20_000


def test_doctor_names_what_keeps_commands_from_the_daemon(mobile):
    assert "differ from it in: TZ." in mobile.run("doctor", env={"TZ": "Asia/Tokyo", "NO_PROXY": "example.test"}).out


@pytest.mark.slow
def test_a_listener_that_the_daemon_declines_hears_through_down_and_up(backend, mobile):
    listener = mobile.listen(env={"TZ": "Asia/Tokyo"})
    mobile.run("down")
    mobile.run("up")
    # It looks for a new daemon once a second, and has to settle down again after being declined.
    time.sleep(2)
    backend.send("hello")
    assert listener.finish().bodies == ["hello"]
