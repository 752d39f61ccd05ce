"""Processes that are killed come back, and those that were stopped do not."""

import json
import os
import shlex
import socket
import sys
import urllib.request

import psutil
import pytest

from agent_bridge.client.storage.process_records import Kind
from tests.support import needs, stand_ins
from tests.support.ngrok import Ngrok
from tests.support.projects import Running, have_ended, is_alive, until

from .helpers import daemon_pid, kill, our_processes

pytestmark = [pytest.mark.cold, pytest.mark.daemon, pytest.mark.slow]
KEY = {"OPENAI_API_KEY": "a-key-for-the-agent"}
SECRET = {"AGENT_BRIDGE_WEBHOOK_SECRET": "a-secret-for-the-webhook"}
# The stand-in for ngrok is a POSIX script.
TUNNEL = ["tunnel"] if os.name == "posix" else []
EVERYTHING = ["daemon", "relay", *TUNNEL, "dashboard", "coordinator", "agent helper", "serve gateway", "mcp gateway"]


@pytest.fixture
def ngrok(world):
    return Ngrok(world) if TUNNEL else None


@pytest.fixture
def with_agent(world, ngrok):
    """A host with a tunnel and an agent, each on a port that was left to the system."""
    project = world.project("backend")
    project.run("host", "--role", "backend", "--port", 0, *(() if TUNNEL else ["--local"]))
    echo = stand_ins.shell_line(world.root / "echo.py", "import sys; print(sys.stdin.read())")
    project.run("agent", "create", "helper", "--runner", "command", "--plain", "--command", echo)
    project.run("agent", "start", "helper", "--port", 0, env=KEY)
    return project


@pytest.fixture
def with_gateway(with_agent):
    with_agent.run("serve", "--background", "--port", 0, "--webhook", "sms=helper", env=SECRET)
    return with_agent


@pytest.fixture
def full(with_gateway):
    """A host that runs one process of every kind."""
    with_gateway.run("dashboard", "--port", 0)
    with_gateway.run("coordinator", "start")
    with_gateway.run("mcp", "--http", "--background", "--port", 0, "--with", "kanban")
    return with_gateway


def column(project, key):
    return {name: row[key] for name, row in project.processes().items()}


def kill_all(project):
    """As a power cut does. They are all frozen first, so that none sees another end."""
    pids = column(project, "pid").values()
    for pid in pids:
        psutil.Process(pid).suspend()
    for pid in pids:
        kill(pid)


def await_restart(project, name, old_pid):
    until(lambda: (row := project.processes()[name])["state"] == "running" and row["pid"] != old_pid)


def post(project, name, path):
    token = json.loads((project.state / "gateway.json").read_text())["token"]
    url = f"http://127.0.0.1:{project.processes()[name]['port']}{path}"
    request = urllib.request.Request(url, b"", {"authorization": f"Bearer {token}"})
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()


def test_ps_shows_each_with_its_state_memory_and_log(world, full):
    rows = full.processes()
    assert list(rows) == EVERYTHING
    for row in rows.values():
        assert row["state"] == "running" and is_alive(row["pid"]) and row["memory"] > 1_000_000
        assert (full.path / row["log"]).is_file()
    mobile = world.project("mobile")
    mobile.connect(full.json("code"), "mobile")
    everywhere = world.project("elsewhere").json("ps", "--all")["processes"]
    assert [row["folder"] for row in everywhere] == [str(full.state)] * len(rows) + [str(mobile.state)]


@needs.not_wine("Wine reports a suspended process as running")
def test_ps_shows_a_process_that_is_suspended(backend):
    backend.dashboard()
    psutil.Process(backend.processes()["dashboard"]["pid"]).suspend()
    assert backend.processes()["dashboard"]["state"] == "suspended"


def test_each_that_is_killed_comes_back_with_its_port_and_environment(full):
    ports = column(full, "port")
    for name in EVERYTHING[1:]:
        pid = until(lambda name=name: full.processes()[name]["pid"])
        kill(pid)
        await_restart(full, name, pid)
    rows = full.processes()
    assert column(full, "port") == ports and not any(column(full, "problem").values())
    assert KEY.items() <= psutil.Process(rows["agent helper"]["pid"]).environ().items()
    assert not KEY.keys() & psutil.Process(rows["dashboard"]["pid"]).environ().keys()
    assert full.json("ask", "helper", "still there")["answer"] == "still there"


def test_a_new_daemon_takes_over_with_their_environments(with_gateway):
    before = column(with_gateway, "pid")
    kill(before.pop("daemon"))
    with_gateway.run("up")
    assert before.items() <= column(with_gateway, "pid").items()
    kill(before["serve gateway"])
    await_restart(with_gateway, "serve gateway", before["serve gateway"])


def test_no_key_is_written_to_disk(world, with_gateway):
    for path in filter(
        lambda path: path.is_file(), [*with_gateway.state.rglob("*"), *(world.root / "data").rglob("*")]
    ):
        assert not any(value.encode() in path.read_bytes() for value in (KEY | SECRET).values()), path


def test_after_all_are_killed_up_restores_all_and_down_leaves_none(full, ngrok):
    ports = column(full, "port")
    flags = [process.info["cmdline"][-1] for process in our_processes(full) if "sms=helper" in str(process.info)]
    kill_all(full)
    assert set(column(full, "state").values()) == {"dead"}
    assert full.json("up", env=KEY | SECRET)["missing"] == []
    assert column(full, "port") == ports and set(column(full, "state").values()) == {"running"}
    assert len(flags) == 1 and any("sms=helper" in str(process.info) for process in our_processes(full))
    running = list(map(psutil.Process, column(full, "pid").values()))
    assert set(full.json("down")["stopped"]) == set(EVERYTHING) - {"tunnel"}
    assert have_ended(running) and our_processes(full) == []
    full.run("up", env=KEY | SECRET)
    assert column(full, "port") == ports


def test_up_names_what_it_cannot_restore_and_restores_the_rest(full):
    ports = column(full, "port")
    kill_all(full)
    with socket.create_server(("127.0.0.1", ports["dashboard"])):
        result = full.run("up", "--json", expect=1).json
    missing = {one["name"]: one["problem"] for one in result["missing"]}
    assert missing.keys() == {"dashboard", "serve gateway"}
    assert f"Port {ports['dashboard']} is taken" in missing["dashboard"]
    assert "AGENT_BRIDGE_WEBHOOK_SECRET" in missing["serve gateway"]
    assert "without OPENAI_API_KEY" in full.processes()["agent helper"]["problem"]
    full.run("up", env=KEY | SECRET)
    assert not any(column(full, "problem").values()) and column(full, "port") == ports


def test_what_the_user_stopped_stays_stopped(full):
    full.run("dashboard", "--stop")
    full.run("coordinator", "stop")
    full.run("agent", "stop", "helper")
    full.run("mcp", "--stop")
    post(full, "serve gateway", "/shutdown")
    until(lambda: list(full.processes()) == ["daemon", "relay", *TUNNEL])
    kill_all(full)
    assert full.json("up")["started"] == ["relay"]
    assert len(our_processes(full)) == 2


def test_an_agent_that_is_shut_down_on_its_port_stays_stopped(with_agent):
    post(with_agent, "agent helper", "/shutdown")
    until(lambda: "agent helper" not in with_agent.processes())


def test_after_down_a_listener_brings_back_nothing_else(backend):
    backend.dashboard()
    backend.run("down")
    backend.wait(timeout=0, expect=3)
    assert column(backend, "state") == {"daemon": "running", "relay": "down", "dashboard": "down"}
    assert "agent-bridge up" in backend.run("status").err
    assert "Still stopped by `down`: dashboard." in backend.host()["warnings"][0]
    assert column(backend, "state") == {"daemon": "running", "relay": "running", "dashboard": "down"}


def test_a_crash_loop_is_reported_everywhere_and_ends_when_it_is_mended(backend, mobile):
    backend.dashboard()
    row = backend.processes()["dashboard"]
    psutil.Process(daemon_pid(backend)).suspend()
    kill(row["pid"])
    with socket.create_server(("127.0.0.1", row["port"])):
        psutil.Process(daemon_pid(backend)).resume()
        until(lambda: backend.processes()["dashboard"]["state"] == "crash_loop")
        assert "is taken" in backend.processes()["dashboard"]["problem"]
        assert "crash loop" in backend.run("status").err
        assert "crash loop" in backend.run("doctor", expect=None).out
        assert [message["type"] for message in backend.json("inbox")["messages"]] == ["process_trouble"]
    backend.run("up")
    until(lambda: backend.processes()["dashboard"]["state"] == "running")
    # Once the port is free, the daemon's own next try may come before `up`, and it then says so for a while.
    until(lambda: all("only just started again" in warning for warning in backend.json("status")["warnings"]))


@needs.posix
def test_a_tunnel_that_fails_as_it_is_restored_is_named_and_tried_again(world, ngrok):
    project = world.project("backend")
    project.run("host", "--role", "backend", "--port", 0)
    project.run("down")
    ngrok.behave(start_error=334)
    assert "already online" in project.run("up", expect=1).err
    ngrok.behave()
    until(lambda: project.processes()["tunnel"]["state"] == "running")


def test_an_agent_in_a_python_program_is_named_and_never_replaced(world, host):
    program = "from agent_bridge import Agent; Agent('pricing').serve()"
    world.started.append(agent := Running([sys.executable, "-c", program], cwd=host.path, env=world.env))
    until(lambda: host.processes().get("agent pricing", {}).get("pid"))
    kill(agent.pid)
    assert "Python program" in host.run("up", expect=1).err
    assert host.processes()["agent pricing"]["state"] == "dead"
    host.run("agent", "stop", "pricing")
    host.run("up")


def test_nothing_in_the_state_folder_chooses_what_is_started(backend, mobile):
    backend.stop_daemon()
    peer = backend.mailbox.peer_dir.path
    for kind in (Kind.SERVE, Kind.DASHBOARD):
        (peer / f"{kind}.json").write_text(json.dumps({"pid": 1, "port": 1, "lan": True}))
    assert backend.json("up")["started"] == []


def test_a_project_that_has_moved_is_restored_there(world, fleet):
    fleet.add("helper")
    fleet.project.run("down")
    moved = world.project("moved")
    fleet.project.state.rename(moved.state)
    assert moved.json("up")["started"] == ["relay", "agent helper"]
    assert moved.json("ask", "helper", "here")["answer"] == "here"


@pytest.mark.skipif(os.name == "nt", reason="Windows moves no folder that has open files")
@pytest.mark.parametrize("is_at_once", [False, True])
def test_a_project_that_is_moved_as_it_runs_loses_none_of_its_processes(world, full, is_at_once):
    pids = column(full, "pid")
    # An idle agent looks at its folder only twice a minute, and `up` has to do without that.
    del pids["agent helper"]
    moved = world.project("moved")
    full.state.rename(moved.state)
    until(lambda: is_at_once or not any(map(is_alive, pids.values())))
    moved.run("up", env=KEY | SECRET)
    assert column(moved, "state") == dict.fromkeys(EVERYTHING, "running")
    assert moved.json("ask", "helper", "here", "--timeout", 30)["answer"] == "here"


def test_a_key_that_an_agents_settings_name_is_missed_by_name(backend):
    flags = ("--runner", "openai", "--model", "m", "--base-url", "http://127.0.0.1:9/v1", "--api-key-env", "MY_KEY")
    backend.run("agent", "create", "helper", *flags)
    backend.run("agent", "start", "helper", env={"MY_KEY": "its value"})
    backend.run("down")
    assert "without MY_KEY" in backend.json("up")["warnings"][0]


def test_broken_settings_of_an_agent_that_runs_are_named(fleet):
    with (fleet.add("helper").path / "agent.toml").open("a") as settings:
        settings.write("x = [")
    assert "agent.toml" in fleet.project.processes()["agent helper"]["problem"]
    assert "agent.toml" in fleet.project.run("doctor").out


def test_the_advice_for_a_gateways_taken_port_keeps_its_flags(with_gateway):
    port = with_gateway.processes()["serve gateway"]["port"]
    with_gateway.run("down")
    with socket.create_server(("127.0.0.1", port)):
        (missing,) = with_gateway.run("up", "--json", env=KEY | SECRET, expect=1).json["missing"]
        with_gateway.run(
            *shlex.split(missing["problem"].partition("move it: ")[2].replace("PORT", "0"))[1:], env=SECRET
        )
    assert with_gateway.processes()["serve gateway"]["port"] != port
    assert any("sms=helper" in str(process.info) for process in our_processes(with_gateway))
