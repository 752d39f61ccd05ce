"""Quick tunnels through the real commands, with stand-ins for the cloudflared program and for Cloudflare's edge."""

import os
import shlex

import psutil
import pytest

from tests.support import needs
from tests.support.cloudflared import Cloudflared
from tests.support.middlebox import Holds
from tests.support.ngrok import Ngrok
from tests.support.projects import free_port, is_alive, until

pytestmark = [needs.posix, pytest.mark.slow]

QUICK = ("--tunnel", "cloudflared")


@pytest.fixture
def cloudflared(world):
    return Cloudflared(world)


@pytest.fixture
def project(world):
    return world.project("backend")


def tunnel_check(project):
    return next(check for check in project.json("doctor", expect=None)["checks"] if check["name"] == "tunnel")


def notices(result):
    return [message["body"] for message in result.json["messages"] if message["type"] == "process_trouble"]


def test_peers_talk_through_a_quick_tunnel_that_serves_only_the_relay_and_ends_with_it(world, project, cloudflared):
    assert "host --tunnel cloudflared" in tunnel_check(project)["detail"]
    project.env = {"TUNNEL_NAME": "production", "TUNNEL_LOGLEVEL": "fatal", "TUNNEL_EDGE_IP_VERSION": "6"}
    hosted = project.host(*QUICK)
    assert (hosted["address"], hosted["warnings"]) == (cloudflared.edge.address, [])
    [run] = cloudflared.runs
    assert (run["--config"], run["--protocol"], run["--no-autoupdate"]) == (os.devnull, "http2", True)
    assert run["variables"] == ["TUNNEL_EDGE_IP_VERSION"]
    mobile = world.project("mobile")
    mobile.connect(hosted, "mobile")
    listener = mobile.listen()
    project.send("through the tunnel")
    assert listener.finish().bodies == ["through the tunnel"] and cloudflared.edge.seen("poll")
    assert project.processes()["tunnel"]["pid"] == run["pid"]
    assert tunnel_check(project)["detail"] == hosted["address"]

    again = project.json("host", env={"PATH": ""})
    assert (again["address"], again["resume"]) == (hosted["address"], None), "a plain `host` keeps an open tunnel"
    cloudflared.edge.error = 429
    assert mobile.wait(timeout=0, expect=3).error["code"] == "tunnel_busy"
    assert "a request through it from here failed" in project.json("host")["warnings"][0]
    project.run("close", "--force")
    assert not is_alive(run["pid"])


def test_mail_crosses_an_edge_that_holds_back_even_server_sent_events(world, project, cloudflared):
    """Cloudflare's documentation says that a quick tunnel does not support them."""
    project.host(*QUICK)
    cloudflared.edge.buffer.holds = Holds.EVERYTHING
    mobile = world.join(project, "mobile")
    listener = mobile.listen()
    project.send("held back")
    assert listener.finish().bodies == ["held back"]
    mobile.send("and back")
    assert project.wait().bodies == ["and back"]


def test_a_lost_connection_is_shown_everywhere_and_a_deleted_tunnel_is_replaced(world, project, cloudflared):
    old_address = project.host(*QUICK)["address"]
    mobile = world.join(project, "mobile")
    cloudflared.behave(is_connected=False)
    until(lambda: project.control.actual().tunnel_error)
    assert project.processes()["tunnel"]["state"] == "restarting"
    assert "lost its connection" in " ".join(project.json("status")["warnings"])
    assert tunnel_check(project)["status"] == "fail"
    assert "lost its connection" in project.run("health", expect=None).out
    cloudflared.behave()
    until(lambda: project.control.actual().tunnel_url == old_address)
    assert len(cloudflared.runs) == 1

    listener = project.listen()
    cloudflared.behave(is_connected=False, deletes=old_address)
    until(lambda: len(cloudflared.runs) == 2)
    assert not is_alive(cloudflared.runs[0]["pid"]) and project.control.actual().tunnel_url is None
    error = mobile.fails("send", "--type", "question", "--body", "queued", expect=3)
    assert error["code"] == "tunnel_offline" and "resume ADDRESS" in error["fix"]
    cloudflared.behave()
    [notice] = notices(listener.finish())
    resume_line = notice.rpartition("run: ")[2]
    assert resume_line == f"agent-bridge resume {cloudflared.edge.address}"
    mobile.run(*shlex.split(resume_line)[1:])
    assert project.wait().bodies == ["queued"]
    assert project.json("host")["resume"] == resume_line, "the next `host` prints it, for a user with no agent"


def test_each_start_gives_the_line_for_peers_and_ends_what_a_killed_relay_left(world, project, cloudflared):
    project.host(*QUICK)
    mobile = world.join(project, "mobile")
    project.kill_relay()
    assert mobile.wait(timeout=0, expect=3).error["code"] == "relay_down"
    # The path in the state folder is never run.
    project.control.want(project.control.wanted()._replace(tunnel_path="/bin/false"))
    restored = project.run("up")
    assert f"agent-bridge resume {cloudflared.edge.address}" in restored.err
    assert not is_alive(cloudflared.runs[0]["pid"])
    until(lambda: project.rows("SELECT 1 FROM messages WHERE type = 'process_trouble'"))

    project.kill_relay()
    hosted = project.json("host")
    assert hosted["resume"] == f"agent-bridge resume {cloudflared.edge.address}" and len(cloudflared.runs) == 3
    assert "given out before" in hosted["warnings"][0]
    assert notices(project.run("--json", "inbox")) == [], "the notice of the address in between is taken back"

    project.run("down")
    assert not is_alive(cloudflared.runs[-1]["pid"])
    assert "cannot learn of this" in project.run("close").err and len(cloudflared.runs) == 3


def test_a_tunnel_that_does_not_open_is_an_error_and_leaves_nothing(project, cloudflared):
    hosting = ("host", "--role", "backend", "--port", free_port(), *QUICK)
    assert project.fails(*hosting, env={"PATH": ""})["code"] == "cloudflared_missing"
    cloudflared.behave(exits_with='failed to request quick Tunnel: Post "https://api.trycloudflare.com/tunnel": EOF')
    assert project.fails(*hosting)["code"] == "cloudflared_offline"
    assert 'tunnel": EOF' in project.control.log.read_text()
    until(lambda: not project.control.is_running())
    cloudflared.behave(is_connected=False)
    assert project.fails(*hosting, env={"AGENT_BRIDGE_TUNNEL_SECONDS": "3"})["code"] == "cloudflared_blocked"
    assert project.fails("status")["code"] == "no_bridge"
    assert not is_alive(cloudflared.runs[0]["pid"])


def test_providers_are_switched_and_a_failed_switch_goes_back(world, project, cloudflared):
    ngrok = Ngrok(world)
    relay = project.host("--tunnel", "ngrok")["relay_pid"]
    switched = project.json("host", *QUICK)
    assert (switched["relay_pid"], switched["resume"]) == (relay, f"agent-bridge resume {cloudflared.edge.address}")
    assert not is_alive(ngrok.edge.endpoint["pid"])
    ngrok.behave(start_error=105)
    assert "at a new address" in project.fails("host", "--ngrok")["message"]
    assert f"resume {cloudflared.edges[1].address}" in notices(project.wait())[0]


def test_a_second_project_on_one_ngrok_account_is_told_of_the_first_and_of_the_way_round(world, project, cloudflared):
    ngrok = Ngrok(world)
    project.host("--ngrok")
    ngrok.behave(endpoint_error=334)
    second = world.project("second")
    error = second.fails("host", "--role", "backend", "--port", free_port(), "--ngrok")
    assert "one project at a time" in error["message"] and str(project.path) in error["message"]
    assert "--lan" in error["fix"] and "--relay URL" in error["fix"]
    offered = shlex.split(error["fix"].rpartition(": ")[2])[2:]
    assert second.host(*offered)["address"] == cloudflared.edge.address


def test_a_running_relay_that_knows_only_ngrok_is_replaced(project, cloudflared):
    old_relay = project.host()["relay_pid"]
    # A relay writes this file only when its state changes, so the edit stands.
    project.control.publish(project.control.actual()._replace(providers=None))
    hosted = project.json("host", *QUICK)
    assert hosted["address"] == cloudflared.edge.address and not is_alive(old_relay)


def test_the_real_program_behind_a_package_managers_shim_is_ended_too(project, cloudflared):
    real = cloudflared.program.rename(cloudflared.folder / "real")
    cloudflared.program.write_text(f'#!/bin/sh\n{real} "$@"\nexit $?\n')
    cloudflared.program.chmod(0o755)
    project.host(*QUICK)
    [run] = cloudflared.runs
    assert psutil.Process(run["pid"]).ppid() == project.control.actual().tunnel_pid
    project.kill_relay()
    project.run("down")
    until(lambda: not is_alive(run["pid"]))
