"""Pairing, moving, leaving and closing."""

import os
import shlex
import shutil
import socket
import subprocess

import pytest

from agent_bridge.client.membership import changes
from agent_bridge.system import clock
from tests.support import needs
from tests.support.projects import free_port, is_alive, until


def connecting(invitation, *flags, code=None):
    return "connect", invitation["address"], "--code", code or invitation["code"], *flags


def test_wrong_used_and_expired_codes_each_get_their_own_message(world, host, monkeypatch):
    late = world.project("late")
    monkeypatch.setattr(changes.clock, "now_ms", lambda real=clock.now_ms: real() - 16 * 60_000)
    expired = host.api().invite().code
    monkeypatch.undo()
    world.project("mobile").connect(host.invitation, "mobile")
    codes = ("00000-00000-00000-00000", host.invitation["code"], expired, "12345")
    errors = [late.fails(*connecting(host.invitation, "--role", "qa", code=code)) for code in codes]
    assert [error["code"] for error in errors] == ["code_wrong", "code_used", "code_expired", "bad_code"]
    assert len({error["message"] for error in errors}) == 4
    assert not late.state.exists()
    host.json("code")
    assert "revoked" in [invite.state for invite in host.mailbox.peer_dir.roster().invites.values()]


def test_a_failed_try_burns_nothing(world, host):
    mobile = world.project("mobile")
    assert mobile.fails(*connecting(host.invitation))["code"] == "which_role"
    assert mobile.fails(*connecting(host.invitation, "--role", "backend"))["code"] == "role_taken"
    assert mobile.fails(*connecting(host.invitation, "--role", "user"))["code"] == "bad_role"
    mobile.fails("connect", f"127.0.0.1:{free_port()}", "--code", host.invitation["code"], "--role", "a", expect=3)
    (mobile.path / "pubspec.yaml").write_text("dependencies:\n  flutter:\n")
    typed = host.invitation["code"].lower().replace("-", " ").replace("0", "o").replace("1", "l")
    joined = mobile.run("connect", f"localhost:{host.port}", "--code", "-", stdin=f"{typed}\r\n".encode("utf-16"))
    assert joined.out.startswith("Connected as mobile (inferred from the project). Peers: backend")


def test_connect_succeeds_again_after_a_lost_reply(world, host, proxy):
    mobile, line = (
        world.project("mobile"),
        ("connect", proxy.address, "--code", host.invitation["code"], "--role", "mobile"),
    )
    proxy.drops_reply = lambda request: request.operation == "join"
    mobile.fails(*line, expect=3)
    assert mobile.fails("status")["code"] == "no_bridge"
    proxy.drops_reply = lambda request: False
    assert mobile.json(*line)["peer_id"] == mobile.json(*line)["peer_id"]
    assert [peer["peer_id"] for peer in host.json("status")["peers"]] == [mobile.peer_id]


def test_a_raced_code_admits_one_and_different_codes_admit_all(world, host):
    invitations = [host.invitation] * 3 + [host.json("code") for _ in range(3)]
    racers = [world.project(f"p{n}").start(*connecting(i, "--role", f"r{n}")) for n, i in enumerate(invitations)]
    codes = [racer.finish(None).code for racer in racers]
    assert (sorted(codes[:3]), codes[3:]) == ([0, 1, 1], [0, 0, 0])


def test_only_the_host_invites_and_kicks_and_a_kick_revokes_open_codes(world, backend, mobile):
    assert mobile.fails("code")["code"] == mobile.fails("kick", "backend")["code"] == "not_host"
    backend.run("kick", mobile.peer_id[:9])
    assert world.project("late").fails(*connecting(backend.invitation, "--role", "qa"))["code"] == "code_revoked"


def test_the_host_restarts_on_another_port_and_mail_from_both_sides_arrives_in_order(backend, mobile):
    backend.send("b0")
    mobile.api().send("question", "m0")
    backend.kill_relay()
    for n in (1, 2):
        for project, letter in ((backend, "b"), (mobile, "m")):
            error = project.fails("send", "--type", "question", "--body", f"{letter}{n}", expect=3)
            assert "is saved and will go by itself" in error["message"]
    backend.port, peer_id = free_port(), backend.peer_id
    again = backend.host()
    assert (again["peer_id"], again["resume"]) == (peer_id, f"agent-bridge resume http://127.0.0.1:{backend.port}")
    assert mobile.json(*shlex.split(again["resume"])[1:])["reachable"]
    assert mobile.wait().bodies == ["b0", "b1", "b2"]
    assert backend.wait().bodies == ["m0", "m1", "m2"]


def test_a_running_listener_follows_resume(backend, mobile):
    listener = mobile.listen()
    pid, backend.port = backend.control.actual().pid, free_port()
    assert backend.host()["relay_pid"] == pid
    mobile.run("resume", f"127.0.0.1:{backend.port}")
    backend.send("at the new address")
    assert listener.finish().bodies == ["at the new address"]


def test_a_failed_resume_changes_nothing(world, backend, mobile):
    other = world.project("other").host()
    error = mobile.fails("resume", other["address"], expect=3)
    assert "may have closed it" in error["message"] and "new connect line" in error["fix"]
    mobile.fails("resume", f"127.0.0.1:{free_port()}", expect=3)
    status = mobile.json("status")
    assert (status["address"], status["reachable"]) == (backend.invitation["address"], True)


def test_the_same_send_after_an_outage_reports_the_first_and_nothing_else_is_merged(backend, mobile):
    backend.kill_relay()
    saved = [mobile.fails("send", "--type", "question", "--body", "once", expect=3)["id"] for _ in range(2)]
    backend.host()
    assert mobile.send("once")["id"] == saved[0] == saved[1]
    assert backend.wait().bodies == ["once"]
    until(lambda: mobile.send("once")["state"] == "read")
    assert mobile.send("twice")["id"] != mobile.send("twice")["id"]
    mobile.rows("UPDATE stalled SET until = until - 600000")
    assert mobile.send("once")["id"] != saved[0]


@pytest.mark.no_daemon(reason="needs a peer that fetches nothing between its commands")
def test_the_host_closes_while_the_peer_is_busy_and_its_final_report_still_arrives(backend, mobile):
    pid = backend.control.actual().pid
    backend.send('{"summary": "done"}', type="final_report")
    assert [peer["role"] for peer in backend.json("close")["waiting"]] == ["mobile"]
    assert is_alive(pid)
    assert mobile.wait().bodies == [{"summary": "done"}]
    assert mobile.wait(expect=5).error["code"] == "closed"
    until(lambda: not is_alive(pid))
    backend.wait(expect=5)
    for project in (backend, mobile):
        assert project.run("log", "--json").bodies == [{"summary": "done"}]


def test_a_send_that_meets_the_close_fails_and_loses_none_of_the_remaining_mail(backend, mobile):
    backend.send("last words")
    backend.run("close")
    mobile.fails("send", "--type", "question", "--body", "too late", expect=5)
    until(lambda: not backend.control.is_running())
    assert mobile.wait().bodies == ["last words"]


@pytest.mark.no_daemon(reason="needs mail that stays unsent between commands")
def test_mail_saved_offline_is_reported_as_failed_once_the_bridge_has_closed(backend, mobile):
    backend.kill_relay()
    saved = mobile.fails("send", "--type", "question", "--body", "never goes", expect=3)["id"]
    backend.run("close")
    (notice,) = mobile.wait().json["messages"]
    assert (notice["type"], notice["reply_to"]) == ("undelivered", saved)
    mobile.wait(expect=5)


def test_a_folder_hosts_and_pairs_again_at_once_and_keeps_its_history(backend, mobile):
    backend.send("in the first bridge")
    first = backend.peer_id
    backend.run("close")
    again = backend.host()
    assert again["peer_id"] != first and again["resume"] is None
    assert mobile.wait().bodies == ["in the first bridge"]
    assert mobile.connect(again, "mobile")["warnings"] == []
    backend.send("in the second")
    assert mobile.run("wait").out.endswith("next: agent-bridge wait\n")
    assert mobile.run("log", "--json").bodies == ["in the first bridge", "in the second"]
    assert backend.run("log", "--json", "--as", first).bodies == ["in the first bridge"]


@pytest.mark.no_daemon(reason="needs a peer that fetches nothing between its commands")
def test_force_stops_the_relay_now_or_leaves_without_it(backend, mobile):
    backend.send("never fetched")
    assert [peer["role"] for peer in backend.json("close", "--force")["waiting"]] == ["mobile"]
    assert not backend.control.is_running()
    assert "close --force" in mobile.fails("close", expect=3)["fix"]
    assert mobile.json("status")["ended"] is None
    assert mobile.json("close", "--force")["ended"] == "left"
    mobile.wait(expect=5)


def test_a_bridge_closed_while_its_relay_was_down_does_not_keep_the_next_relay_up(backend, mobile):
    backend.kill_relay()
    backend.run("close", "--force")
    backend.host()
    assert mobile.wait(expect=5).error["code"] == "closed"


def test_host_reuses_its_relay_and_keeps_its_network_and_role(host):
    again = host.json("host", "--role", "other")
    assert (again["relay_pid"], again["role"], again["resume"]) == (host.invitation["relay_pid"], "backend", None)
    assert again["code"] != host.invitation["code"]
    assert len(again["warnings"]) == 1 and "exists already" in again["warnings"][0]


def test_host_tries_its_last_port_first_and_a_taken_port_is_an_error_only_when_asked_for(host):
    host.kill_relay()
    assert host.json("host")["address"] == host.invitation["address"]
    host.kill_relay()
    with socket.create_server(("127.0.0.1", host.port)):
        assert host.fails("host", "--port", host.port)["code"] == "port_taken"
        moved = host.json("host")
        assert moved["address"] != host.invitation["address"]
        assert host.fails("host", "--port", host.port)["code"] == "port_taken"
    assert host.json("status")["reachable"]


def test_two_hosts_started_together_make_one_bridge(world):
    project = world.project("backend")
    both = [project.start("host", "--json", "--local", "--role", "backend", "--port", 0) for _ in range(2)]
    assert len({(found["peer_id"], found["relay_pid"]) for found in (one.finish().json for one in both)}) == 1


def test_the_relay_stops_when_its_folder_is_deleted(host):
    pid = host.invitation["relay_pid"]
    host.control.wanted_file.unlink()
    until(lambda: not is_alive(pid))
    assert "stopped" in host.control.log.read_text()


def test_the_state_folder_is_found_from_a_subfolder_or_by_name(world, backend):
    inside = backend.path / "src" / "deep"
    inside.mkdir(parents=True)
    elsewhere = world.project("elsewhere")
    assert backend.json("status", cwd=inside)["role"] == "backend"
    assert elsewhere.json("status", env={"AGENT_BRIDGE_DIR": str(backend.state)})["role"] == "backend"
    assert "agent-bridge host" in elsewhere.fails("status")["fix"]
    (elsewhere.path / "main.py").touch()
    assert elsewhere.fails("host", "--local", "--role", "a", env={"AGENT_BRIDGE_DIR": "."})["code"] == "folder_in_use"


@needs.posix
@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_state_folder_is_private_and_ignores_itself(backend, mobile):
    (mobile.path / "a.sh").write_text("#!/bin/sh")
    mobile.send("x" * 4000, "--file", "a.sh")
    backend.run("wait")
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in (backend.state, *backend.state.rglob("*"))}
    assert modes == {(True, 0o700), (False, 0o600)}
    assert (backend.state / "outbox").is_dir()
    git = {"cwd": backend.path, "env": {"PATH": os.environ["PATH"]}, "capture_output": True, "check": True}
    subprocess.run(["git", "init"], **git)
    assert subprocess.run(["git", "status", "--porcelain"], **git).stdout == b""


def test_close_says_that_the_relay_stays_until_a_peer_has_heard(backend, mobile):
    assert "stays up until the others have heard" in backend.run("close").out
    assert mobile.json("status", expect=None)["ended"] == "closed"


def test_the_host_learns_that_its_last_mail_arrived_before_the_relay_stops(backend, mobile):
    mobile.run("down")
    backend.send("last words")
    backend.run("close")
    assert mobile.wait().bodies == ["last words"]
    until(lambda: not backend.control.is_running())
    assert backend.run("close").out == "The bridge is closed.\n"
    assert [one.state for one in backend.api().log() if one.text == "last words"] in (["delivered"], ["read"])


def test_the_brief_of_a_host_whose_relay_is_down_says_how_to_start_it(host):
    host.run("down")
    assert host.json("brief", expect=None)["next"].endswith("agent-bridge up")
    host.run("up")
    assert host.json("brief")["next"] == "agent-bridge wait"
