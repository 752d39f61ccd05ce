"""Codex and OpenCode, played by their hooks' events. tests/real_clients has the real programs."""

import json
import subprocess
import sys

import pytest

from tests.support.conversations import Conversation, notices, presence
from tests.support.projects import PROGRAM, until

pytestmark = pytest.mark.slow
_SERVER = "import subprocess, sys, time; subprocess.run(sys.argv[2:]); print(flush=True); time.sleep(170)"


def codex_event(thread, name):
    return json.dumps({"session_id": thread, "hook_event_name": name}).encode()


def in_thread(thread):
    return {"CODEX_THREAD_ID": thread}


def test_a_codex_thread_that_was_left_takes_no_mail_until_its_user_is_back(backend, mobile):
    def is_refused():
        return mobile.fails("wait", "--timeout", 0, env=in_thread("left"))["code"] == "conversation_closed"

    mobile.run("brief", "--take-over", env=in_thread("left"))
    for name in ("UserPromptSubmit", "SessionEnd"):
        mobile.run("hook", "--client", "codex", stdin=codex_event("left", name))
    backend.send("precious")
    mobile.send("Still here.", env=in_thread("left"))
    assert is_refused()
    mobile.run("brief", "--take-over", env=in_thread("new"))
    assert is_refused()
    mobile.run("hook", "--client", "codex", stdin=codex_event("left", "UserPromptSubmit"))
    assert "precious" in mobile.run("wait", "--timeout", 0, env=in_thread("left")).out


@pytest.mark.daemon
def test_a_codex_whose_own_server_is_killed_has_no_agent(world, backend, mobile):
    mobile.run("brief", "--take-over", env=in_thread("editor"))
    command = [sys.executable, "-c", _SERVER, "app-server", PROGRAM, "hook", "--client", "codex"]
    with subprocess.Popen(
        command, cwd=mobile.path, env=world.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        world.started.append(server)
        server.stdin.write(codex_event("editor", "UserPromptSubmit"))
        server.stdin.close()
        server.stdout.readline()
        backend.send("Hello?")
        until(lambda: presence(backend) == "working")
        server.kill()
    until(lambda: presence(backend) == "no_agent closed")


@pytest.mark.daemon
def test_a_codex_thread_whose_hooks_never_ran_does_not_count_as_an_agent(backend, mobile):
    mobile.run("brief", "--take-over", env=in_thread("untrusted"))
    backend.send("Hello?")
    until(lambda: presence(backend) == "no_agent")
    assert "1 unread" in Conversation(mobile).event("SessionStart", source="startup")


@pytest.mark.daemon
def test_an_agent_that_ignores_its_ring_is_waiting_for_its_user(world, backend, mobile):
    pid = Conversation(mobile).process.pid
    mobile.run("brief", "--take-over", env={"OPENCODE_PID": str(pid)})
    event = world.root / "event.json"
    event.write_text(json.dumps({"session_id": "s", "pid": pid, "turn": "idle", "cause": "command"}))
    mobile.run("hook", "--client", "opencode", stdin=event.read_bytes())
    with event.open() as stdin:
        mobile.start("hook", "--client", "opencode", "--listen", stdin=stdin)
    until(mobile.is_heard)
    backend.send("Hello?")
    until(lambda: presence(backend) == "waiting_for_user no_listener", 60)
    assert notices(backend, "held_up") and not mobile.json("status")["listening"]


@pytest.mark.no_daemon(reason="with a daemon, no hook asks the relay")
def test_new_conversations_do_not_each_ask_the_relay_to_count_the_mail(backend, mobile, proxy):
    backend.send("Hello?")
    proxy.requests.clear()
    counts = []
    for session in ("one", "two", "three"):
        assert "1 unread" in Conversation(mobile, session).event("SessionStart", source="startup")
        counts.append(len(proxy.requests))
    assert 0 < counts[0] == counts[-1]


@pytest.mark.daemon
def test_an_agent_whose_turns_leave_the_mail_is_waiting_for_its_user(world, backend, mobile):
    pid = Conversation(mobile).process.pid
    mobile.run("brief", "--take-over", env={"OPENCODE_PID": str(pid)})
    event = {"session_id": "s", "pid": pid, "turn": "idle", "cause": "command"}
    mobile.run("hook", "--client", "opencode", stdin=json.dumps(event).encode())
    (world.root / "event.json").write_text(json.dumps(event))
    with (world.root / "event.json").open() as stdin:
        mobile.start("hook", "--client", "opencode", "--listen", stdin=stdin)
    backend.send("Hello?")
    for rings in (1, 2):
        until(lambda rings=rings: mobile.mailbox.journal.wake_state.rings == rings)
        for turn in ("running", "idle"):
            mobile.run("hook", "--client", "opencode", stdin=json.dumps(event | {"turn": turn}).encode(), cold=True)
    assert mobile.json("status")["presence_reason"] == "no_listener"
