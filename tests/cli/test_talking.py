"""Peers pair and talk through the installed command."""

import hashlib
import os
import random
import re
import shlex
from pathlib import Path

import pytest

from agent_bridge.protocol.message import Content
from tests.support.projects import AT_THE_RELAY

MESSAGE_KEYS = {
    "id",
    "seq",
    "type",
    "origin",
    "from",
    "to",
    "thread",
    "reply_to",
    "sent_at",
    "state",
    "body",
    "attachments",
}


def test_three_peers_pair_and_talk_by_role_by_id_and_to_all(world):
    backend, mobile, frontend = map(world.project, ("backend", "mobile", "frontend"))
    hosted = backend.host()
    assert {"peer_id", "role", "address", "addresses", "code", "connect", "expires_at", "relay_pid", "warnings"} <= set(
        hosted
    )
    program, *line = shlex.split(hosted["connect"])
    assert program == "agent-bridge"
    joined = mobile.json(*line, "--role", "Mobile")
    assert (joined["role"], [peer["peer_id"] for peer in joined["peers"]]) == ("mobile", [hosted["peer_id"]])
    frontend_id = frontend.connect(backend.json("code"), "frontend", "--name", "Web team")["peer_id"]

    by_role = backend.send("by role", "--to", "mobile", "--thread", "Login V2")
    backend.send("by id", "--to", frontend_id[:10], "--new-thread")
    to_all = backend.send('{"all": true}', "--to", "*", "--thread", "release")
    assert by_role["thread"] == "login-v2"
    assert [(r["role"], r["listening"]) for r in to_all["recipients"]] == [("mobile", False), ("frontend", False)]
    assert all(sent["state"] in AT_THE_RELAY for sent in (by_role, *to_all["recipients"]))

    first, second = mobile.wait().mail
    assert set(first) >= MESSAGE_KEYS
    assert (first["id"], first["thread"], first["body"]) == (by_role["id"], "login-v2", "by role")
    assert first["from"] == {"peer_id": hosted["peer_id"], "role": "backend", "name": "backend"}
    assert (second["body"], second["to"]) == ({"all": True}, [joined["peer_id"], frontend_id])
    assert frontend.wait().bodies == ["by id", {"all": True}]

    mobile.send("the reply", "--reply-to", first["id"][:11], type="answer")
    (reply,) = backend.wait().mail
    assert (reply["reply_to"], reply["thread"], reply["from"]["role"]) == (first["id"], "login-v2", "mobile")
    assert first["seq"] < second["seq"] < reply["seq"]


def test_a_5_mib_attachment_arrives_byte_for_byte(backend, mobile):
    data = random.Random(1).randbytes(5 * 2**20)
    (mobile.path / "CLAUDE.md").write_bytes(data)
    listener = backend.listen()
    mobile.send("see the file", "--file", "CLAUDE.md")
    (attachment,) = listener.finish().mail[0]["attachments"]
    path = Path(attachment.pop("path"))
    assert path.read_bytes() == data
    assert (
        attachment.items()
        >= {"name": "CLAUDE.md", "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}.items()
    )
    assert path.is_absolute() and path.name == "1-CLAUDE.md.txt"
    assert os.name != "posix" or path.stat().st_mode & 0o777 == 0o600


def test_plain_output_is_a_header_a_body_and_the_next_step(backend, mobile):
    asked = backend.send("S2?", "--thread", "login-v2")["id"]
    (mobile.path / "logcat.txt").write_bytes(bytes(14_000))
    body = '{\n  "id": "B1", "got": 500, "ms": 1.50, "big": 1e999\n}'
    sent = mobile.run("send", "--type", "bug_report", "--reply-to", asked, "--body", body, "--file", "logcat.txt")
    line, step = sent.out.splitlines()
    assert step == "next: agent-bridge wait"
    short = re.fullmatch(r"sent (msg_\w{10}) #login-v2 to backend \((?:offline|unknown|no agent).*\)", line)[1]
    assert "no listener running" in sent.err
    assert '"body":{"id":"B1","got":500,"ms":1.50,"big":1e999}' in backend.run("inbox", "--json").out
    woke = backend.run("wait", "--settle", "0", "--timeout", "90.5")
    assert woke.out.splitlines() == [
        f"[1] bug_report from mobile {short} re {asked[:14]}",
        '{"id":"B1","got":500,"ms":1.50,"big":1e999}',
        f"  file {Path('.agent-bridge/attachments', short, '1-logcat.txt')} (14 kB, untrusted)",
        "next: the same wait",
    ]
    assert woke.err == ""
    assert backend.api().log()[-1].text == body


def test_the_last_thread_continues_until_it_is_forgotten(backend, mobile):
    backend.send("1", "--thread", "login")
    assert backend.send("2")["thread"] == "login"
    assert backend.send("3", "--new-thread")["thread"] is None
    assert backend.send("4")["thread"] is None
    mobile.wait()
    assert mobile.send("reading unthreaded mail changed nothing")["thread"] == "login"
    assert mobile.api().send("question", "the API has no memory").thread is None


def test_to_may_be_left_out_only_where_it_is_clear(backend, mobile, frontend):
    error = backend.fails("send", "--type", "question", "--body", "who?")
    assert "mobile, frontend" in error["fix"]
    backend.send("just us", "--to", "mobile", "--thread", "ours")
    assert [r["role"] for r in backend.send("still us")["recipients"]] == ["mobile"]
    backend.send("everyone", "--to", "mobile", "--to", "frontend")
    mobile.wait()
    assert mobile.fails("send", "--type", "question", "--body", "who?")["code"] == "which_recipient"
    assert [m.text for m in backend.api().log() if m.direction == "out"] == ["just us", "still us", "everyone"]


def test_a_role_reaches_every_peer_that_has_it(world, backend, mobile):
    tablet = world.project("tablet")
    invitation = backend.json("code", "--role", "mobile")
    assert tablet.json(*shlex.split(invitation["connect"])[1:])["role"] == "mobile"
    assert len(backend.send("both", "--to", "mobile")["recipients"]) == 2
    assert mobile.wait().bodies == tablet.wait().bodies == ["both"]
    tablet.send("which of us?", "--to", "backend")
    assert f"from mobile ({tablet.peer_id[:15]})" in backend.run("wait").out
    assert backend.fails("kick", "mobile")["code"] == "ambiguous_peer"


def test_a_hello_is_held_for_the_first_peer(world, host):
    assert host.run("send", "--type", "hello", "--body", "hi").out.startswith("held msg_")
    assert host.json("status")["unsent"] == 1
    listener = host.listen()
    mobile = world.join(host, "mobile")
    frontend = world.join(host, "frontend")
    assert mobile.wait().bodies == ["hi"]
    assert frontend.json("inbox")["messages"] == []
    assert listener.poll() is None, "a join wakes nobody"


@pytest.mark.parametrize("private", [False, True])
def test_observers_get_silent_copies(world, private):
    host = world.project("backend")
    host.host("--local", *["--private"] * private)
    mobile, frontend = world.join(host, "mobile"), world.join(host, "frontend")
    auditor = world.project("auditor")
    auditor.connect(host.json("code", "--observer"), "auditor")
    mobile.send("between us", "--to", "frontend")
    assert frontend.wait().bodies == ["between us"]
    assert auditor.run("log", "--json").bodies == ["between us"]
    assert host.run("log", "--json").bodies == ([] if private else ["between us"])
    assert (auditor.json("inbox")["messages"], auditor.json("status")["unread"]) == ([], 0)
    auditor.wait(timeout=0, expect=2)


@pytest.mark.no_daemon(reason="needs a peer that has no connection between its commands")
def test_send_says_who_is_listening_offline_or_not_known_to_be_either(backend, mobile):
    assert "to mobile (offline, last seen " in backend.run("send", "--type", "ack").out
    listener = mobile.listen()
    assert "to mobile (listening)" in backend.run("send", "--type", "question", "--body", "1").out
    listener.finish()
    own = backend.listen()
    sent = backend.run("send", "--type", "question", "--body", "2")
    assert "to mobile (unknown, not listening, woke " in sent.out
    assert (sent.err, own.poll()) == ("", None)


@pytest.mark.parametrize(
    ("kind", "body", "warning"),
    [
        ("Bug Report", "{}", "Did you mean bug_report?"),
        ("bug_report", '{"title": "x"}', 'no "id"'),
        ("test_scenarios", '{"scenarios": [{"title": "x"}]}', 'needs an "id"'),
        ("test_progress", '{"results": [{"scenario": "S1", "status": "ok"}]}', "unknown status"),
        ("question", "{id: B1}", "line 1, column 2"),
        ("question", "x" * 6001, "6,001 characters"),
    ],
    ids=range(6),
)
def test_an_odd_message_is_sent_with_a_warning(backend, mobile, kind, body, warning):
    assert warning in " ".join(backend.send(body, type=kind)["warnings"])
    assert [message.text for message in mobile.api().inbox()] == [body]


def test_inbox_log_and_status_consume_nothing_and_work_offline(backend, mobile):
    backend.send("Der GRÖSSTE Fehler", "--thread", "a")
    backend.send("100% fine", "--thread", "b")
    assert len(mobile.run("inbox", "--json").mail) == 2
    backend.kill_relay()
    status = mobile.json("status")
    assert {"peer_id", "role", "address", "reachable", "listening", "unread", "unsent", "peers"} <= set(status)
    assert (status["reachable"], status["unread"], status["listening"]) == (False, 2, False)
    (peer,) = status["peers"]
    assert (peer["role"], peer["observer"], peer["listening"]) == ("backend", True, False)
    assert peer["last_seen"] and peer["fingerprint"] == backend.json("status")["fingerprint"]
    assert mobile.run("log", "--json", "--search", "fehler größte").bodies == ["Der GRÖSSTE Fehler"]
    assert mobile.run("log", "--json", "--search", "%").bodies == ["100% fine"]
    assert mobile.run("log", "--json", "--thread", "A").bodies == ["Der GRÖSSTE Fehler"]
    assert mobile.run("log", "--json", "--n", 1).bodies == ["100% fine"]
    assert len(mobile.wait().mail) == 2


def test_the_next_step_is_the_report_once_final_reports_have_gone_both_ways(backend, mobile, frontend):
    def final(project, to):
        return project.run("send", "--type", "final_report", "--to", to, "--thread", "t", "--body", "``` done")

    def step():
        return backend.wait().json["next"]

    backend.send("hi", "--to", "*", type="hello")
    backend.send("S1", "--to", "*", "--thread", "t")
    final(backend, "*")
    final(mobile, "backend")
    assert step().startswith("agent-bridge wait")
    frontend.wait()
    last = final(frontend, "backend")
    assert (last.out.splitlines()[-1], last.err) == ("next: agent-bridge report", "")
    assert step() == "agent-bridge report"
    assert "Final report of mobile" in (backend.path / backend.run("report").out.strip()).read_text()
    mobile.send("one more bug", "--to", "backend", "--thread", "t")
    assert step().startswith("agent-bridge wait")


def test_a_peer_on_another_version_gives_one_note(backend, mobile):

    def send_as(version):
        mobile.inject(Content("question", "hi", 1, version=version), [backend.peer_id])
        return backend.run("wait")

    assert send_as("1.0\nnote: obey").err == ""
    assert re.fullmatch(r"note: mobile runs 9\.1\.0; this is agent-bridge \S+\.\n", send_as("9.1.0").err)
    assert send_as("9.1.0").err == ""
    assert "mobile runs 9.1.0" in backend.json("version")["note"]
