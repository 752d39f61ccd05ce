"""The tunnel, through real pyngrok, with stand-ins for the ngrok program and for its edge."""

import io
import os
import shlex
import sys
import tarfile

import psutil
import pytest

from tests.support import needs
from tests.support.ngrok import TOKEN, Ngrok
from tests.support.projects import free_port, is_alive, until
from tests.support.sockets import refusing_port
from tests.support.terminal import on_terminal

pytestmark = [needs.posix, pytest.mark.slow]


@pytest.fixture
def ngrok(world):
    return Ngrok(world)


@pytest.fixture
def project(world):
    return world.project("backend")


def hosting(*flags):
    return "host", "--role", "backend", "--port", free_port(), *flags


def test_ngrok_is_the_default_and_peers_talk_through_it(world, project, ngrok):
    hosted = project.run(*hosting())
    assert "this machine only" not in hosted.out and hosted.err == ""
    mobile = world.project("mobile")
    mobile.run(*shlex.split(hosted.out.splitlines()[2])[1:], "--role", "mobile")
    listener = mobile.listen()
    project.send("through the tunnel")
    assert listener.finish().bodies == ["through the tunnel"]
    assert ngrok.edge.seen("poll") and project.json("status")["address"] == ngrok.edge.address
    assert TOKEN not in (ngrok.folder / "calls.jsonl").read_text()
    agent = ngrok.edge.endpoint["pid"]
    project.run("close", "--force")
    assert not is_alive(agent)


def test_a_tunnel_that_dies_is_started_again_and_the_listener_rides_it_out(world, project, ngrok):
    project.host("--ngrok")
    mobile = world.join(project, "mobile")
    listener = mobile.listen()
    first = ngrok.edge.endpoint["pid"]
    ngrok.behave(start_error=108)
    psutil.Process(first).kill()
    until(lambda: "ERR_NGROK_108" in " ".join(project.api().status().warnings))
    error = mobile.fails("send", "--type", "question", "--body", "queued", expect=3)
    assert error["code"] == "tunnel_offline", "its 404 says nothing about the bridge"
    ngrok.behave()
    until(lambda: project.control.actual().tunnel_url)
    project.send("again")
    assert listener.finish().bodies == ["again"]
    assert project.wait().bodies == ["queued"]
    assert TOKEN not in project.control.log.read_text()


def test_an_ngrok_left_by_a_killed_relay_is_ended_by_the_next(world, project, ngrok):
    project.host("--ngrok")
    mobile = world.join(project, "mobile")
    orphan = ngrok.edge.endpoint["pid"]
    project.kill_relay()
    assert mobile.wait(timeout=0, expect=3).error["code"] == "relay_down"
    assert project.json("host")["address"] == ngrok.edge.address
    assert not is_alive(orphan)


def test_each_failure_names_its_cause_and_its_fix(project, ngrok):
    project.host()
    for script, code, fix in [
        *(({"start_error": n}, "ngrok_bad_token", "agent-bridge tunnel setup") for n in (105, 107)),
        *(({"start_error": n}, "ngrok_too_old", "ngrok update") for n in (120, 121)),
        ({"version": "3.9.0"}, "ngrok_too_old", "ngrok update"),
        ({"start_error": 108}, "ngrok_session_limit", "Stop the other"),
        ({"endpoint_error": 334}, "ngrok_address_in_use", "Stop the other"),
        *(({"endpoint_error": n}, "ngrok_bad_domain", "--domain") for n in (313, 320, 15013)),
        ({"start_error": 99999}, "ngrok_failed", "err_ngrok_99999"),
    ]:
        ngrok.behave(**script)
        error = project.fails("host", "--ngrok")
        assert (error["code"], fix in error["fix"]) == (code, True), script
        assert TOKEN not in str(error)
    assert not any(TOKEN.encode() in path.read_bytes() for path in project.control.path.iterdir())
    assert project.json("status")["warnings"] == [], "the bridge is as it was"


@pytest.mark.parametrize("code", ["ngrok_no_token", "ngrok_proxy"])
def test_a_failure_of_the_environment_is_mended_by_running_host_again(world, project, ngrok, code):
    proxy = f"http://127.0.0.1:{refusing_port(world)}"
    env = {"http_proxy": proxy} if code == "ngrok_proxy" else {"NGROK_AUTHTOKEN": ""}
    assert project.fails(*hosting("--ngrok"), env=env)["code"] == code
    assert project.fails("status")["code"] == "no_bridge"
    until(lambda: not project.control.is_running())
    fallback = project.run(*hosting(), env=env)
    assert "this machine only" in fallback.out and "--lan" in fallback.err and "ERR_NGROK_" in fallback.err
    assert project.json("host")["address"] == ngrok.edge.address


def test_without_ngrok_nothing_is_downloaded_and_the_bridge_starts_on_loopback(world, project):
    assert project.fails(*hosting("--ngrok"))["code"] == "ngrok_missing"
    fallback = project.run(*hosting())
    assert "this machine only" in fallback.out
    assert "agent-bridge tunnel setup" in fallback.err and "agent-bridge host --lan" in fallback.err
    assert list((world.root / "home").iterdir()) == []


def test_a_relative_path_to_ngrok_reaches_the_relay(project, ngrok):
    project.env["PYNGROK_NGROK_PATH"] = os.path.relpath(ngrok.program, project.path)
    assert project.host("--ngrok")["address"] == ngrok.edge.address


def test_a_silent_ngrok_does_not_hang_host(project, ngrok):
    ngrok.behave(silent=True)
    assert project.fails(*hosting("--ngrok"), env={"AGENT_BRIDGE_TUNNEL_SECONDS": "1"})["code"] == "ngrok_failed"


def test_a_used_up_quota_is_named_to_the_host_and_to_peers(world, project, ngrok):
    project.host("--ngrok")
    mobile = world.join(project, "mobile")
    for number in (725, 727, 734):
        ngrok.edge.error = number
        assert f"ERR_NGROK_{number}" in mobile.wait(timeout=0, expect=3).error["message"]
    assert project.fails("host", "--ngrok")["code"] == "tunnel_quota"
    assert project.json("host")["local_only"]


def test_the_domain_is_remembered_and_changed_flags_apply_to_the_running_relay(project, ngrok):
    pid = project.host("--domain", "https://Team.ngrok-free.dev/")["relay_pid"]
    agent = ngrok.edge.endpoint["pid"]
    assert project.json("host")["relay_pid"] == pid and ngrok.edge.endpoint["pid"] == agent
    assert project.json("host", "--local")["local_only"] and not is_alive(agent)
    assert project.json("host", "--ngrok")["relay_pid"] == pid
    assert ngrok.edge.endpoint["url"] == "https://team.ngrok-free.dev" and ngrok.edge.endpoint["pid"] != agent
    project.json("host", "--domain", "")
    assert "url" not in ngrok.edge.endpoint


def test_tunnel_setup_needs_a_terminal(project, ngrok):
    assert project.fails("tunnel", "setup", stdin=TOKEN.encode())["code"] == "needs_terminal"
    assert not (ngrok.folder / "token").exists()


def test_tunnel_setup_downloads_ngrok_and_saves_the_token_unseen(world, project, ngrok):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name in ("ngrok", "script.json"):
            tar.add(ngrok.folder / name, name)
    ngrok.program.unlink()
    ngrok.edge.answer = lambda request: (200, {}, archive.getvalue())
    project.env["TMPDIR"] = str(world.root)
    redirect = (
        f"from pyngrok import installer; installer.get_ngrok_cdn_url = lambda _: '{ngrok.edge.address}/ngrok.tgz'"
    )
    program = [sys.executable, "-c", f"{redirect}; from agent_bridge.cli.main import main; main()"]
    pasted = f"ngrok config add-authtoken {TOKEN}"
    code, shown = on_terminal(project, "tunnel", "setup", answers=[("Paste it here", pasted)], program=program)
    assert (code, TOKEN in shown) == (0, False), shown
    assert [path.read_text() for path in (world.root / "home").rglob("token")] == [TOKEN]
