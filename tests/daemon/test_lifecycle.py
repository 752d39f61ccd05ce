"""When a daemon starts and ends."""

import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from agent_bridge import Bridge
from agent_bridge.system import channel
from tests.support import needs
from tests.support.projects import family, is_alive, until

from .helpers import SANDBOX, daemon_pid, is_thin, kill, our_processes

pytestmark = [pytest.mark.daemon, pytest.mark.cold]
NO_DAEMON = {"AGENT_BRIDGE_NO_DAEMON": "1"}


def test_host_connect_resume_up_and_a_listener_each_start_it(world):
    backend, mobile = world.project("backend"), world.project("mobile")
    invitation = backend.host()
    assert daemon_pid(backend)
    mobile.connect(invitation, "mobile")
    assert daemon_pid(mobile)
    for command, code in ((("resume", invitation["address"]), 0), (("up",), 0), (("wait", "--timeout", 0), 2)):
        kill(daemon_pid(mobile))
        mobile.run("status")
        assert daemon_pid(mobile) is None
        mobile.run(*command, expect=code)
        assert daemon_pid(mobile)


def test_neither_the_api_nor_a_command_with_no_daemon_or_in_a_sandbox_starts_one(world):
    backend, mobile = world.project("backend"), world.project("mobile")
    with Bridge.host("backend", folder=backend.state, local=True, port=0) as bridge:
        mobile.env = NO_DAEMON
        mobile.connect(vars(bridge.invite()), "mobile")
        mobile.send("hello")
        bridge.wait(timeout=30)
    mobile.wait(timeout=0, expect=2)
    assert "no daemon" in mobile.run("up").err
    mobile.env = {"CODEX_SANDBOX": "seatbelt"}
    mobile.wait(timeout=0, expect=2)
    assert mobile.fails("up", env=SANDBOX)["code"] == "sandbox"
    assert not any(project.daemon.process.log.exists() for project in (backend, mobile))


@pytest.mark.slow
def test_twenty_commands_that_race_to_start_it_get_one(backend, mobile):
    mobile.stop_daemon()
    (mobile.state / "daemon" / "daemon.log").unlink()
    commands = [("up",), ("wait", "--timeout", 0), ("resume", backend.invitation["address"]), ("up",)] * 5
    racers = [mobile.start(*command) for command in commands]
    assert {racer.finish(None).code for racer in racers} <= {0, 2, 4}
    assert [process.pid for process in our_processes(mobile)] == [daemon_pid(mobile)]
    assert (mobile.state / "daemon" / "daemon.log").read_text().count("INFO started") == 1


def test_it_ends_with_the_bridge_on_both_sides(backend, mobile):
    backend.send("last words")
    backend.run("close")
    until(lambda: not our_processes(backend) and not our_processes(mobile))
    assert mobile.wait().bodies == ["last words"]
    assert mobile.wait(expect=5).error["code"] == "closed"
    assert mobile.json("ps", "--all")["processes"] == []
    assert mobile.fails("up", expect=5)["code"] == "closed"


def test_a_new_bridge_straight_after_a_close_has_a_daemon(world, backend):
    backend.run("close")
    world.project("qa").connect(backend.host(), "qa")
    until(lambda: backend.rows("SELECT 1 FROM messages WHERE type = 'peer_joined'"))


@needs.posix
@pytest.mark.parametrize("accident", [shutil.rmtree, lambda state: state.rename(state.with_name("moved"))])
def test_it_ends_when_its_folder_goes_and_makes_nothing_again(mobile, accident):
    pid = daemon_pid(mobile)
    listener = mobile.listen()
    accident(mobile.state)
    assert listener.finish(1).error["code"] == "folder_gone"
    until(lambda: not is_alive(pid))
    assert not mobile.state.exists()


@pytest.mark.slow
def test_it_ends_when_unused_unless_it_has_a_listener_or_something_to_supervise(world, backend, mobile, frontend):
    world.env["AGENT_BRIDGE_IDLE_SECONDS"] = "2"
    for project in (backend, mobile):
        project.stop_daemon()
        project.start_daemon()
    mobile.listen()
    kept = [daemon_pid(backend), daemon_pid(mobile)]
    frontend.stop_daemon()
    frontend.start_daemon()
    until(lambda: daemon_pid(frontend) is None)
    assert "no use" in (frontend.state / "daemon" / "daemon.log").read_text()
    assert [daemon_pid(backend), daemon_pid(mobile)] == kept


def test_a_wrong_idle_time_is_named(mobile):
    mobile.stop_daemon()
    result = mobile.run("up", env={"AGENT_BRIDGE_IDLE_SECONDS": "soon"}, expect=1)
    assert "AGENT_BRIDGE_IDLE_SECONDS must be a number" in result.err


def test_up_replaces_one_that_has_other_proxy_settings(mobile):
    before = daemon_pid(mobile)
    mobile.run("up")
    assert daemon_pid(mobile) == before
    mobile.run("up", env={"NO_PROXY": "example.test"})
    assert psutil.Process(daemon_pid(mobile)).environ()["NO_PROXY"] == "example.test"


@needs.posix
@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_in_the_foreground_it_takes_over_and_a_signal_stops_everything(backend, mobile, name):
    backend.dashboard()
    listener = backend.listen()
    foreground = backend.start("up", "--foreground", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    until(lambda: daemon_pid(backend) == foreground.pid)
    assert backend.fails("up", "--foreground")["code"] == "daemon_running"
    mobile.send("still heard")
    assert listener.finish().bodies == ["still heard"]
    relay = backend.processes()["relay"]["pid"]
    kill(relay)
    until(lambda: backend.processes()["relay"]["pid"] not in (None, relay))
    os.kill(foreground.pid, getattr(signal, name))
    assert "dashboard" in foreground.finish(0).out
    assert our_processes(backend) == []
    assert {row["state"] for row in backend.processes().values()} == {"down"}


def test_down_ends_one_in_the_foreground_with_success(backend):
    foreground = backend.start("up", "--foreground")
    until(lambda: daemon_pid(backend) in family(foreground.pid))
    assert backend.json("down")["stopped"] == ["daemon", "relay"]
    foreground.finish(0)


def test_without_a_bridge_the_commands_say_so_and_make_nothing(world):
    project = world.project("empty")
    assert project.fails("up")["code"] == project.fails("down")["code"] == "no_bridge"
    assert project.run("ps").out.startswith("Nothing is running here.")
    assert not project.state.exists()


def test_one_that_has_died_is_named_and_one_that_was_stopped_is_not(backend):
    kill(daemon_pid(backend))
    assert backend.processes()["daemon"]["state"] == "dead"
    assert backend.run("ps").out.endswith("next: agent-bridge up\n")
    assert "daemon has died" in backend.run("status").err
    health = backend.json("health")
    assert not health["ok"] and [finding["condition"] for finding in health["findings"]] == ["daemon_dead"]
    socket_folder = Path(os.fsdecode(Path(channel.address_file(backend.state)).read_bytes().split(b"\0")[2])).parent
    backend.run("down")
    assert "daemon" not in backend.processes() and "daemon" not in backend.run("status").err
    assert os.name != "posix" or not socket_folder.exists()


@pytest.mark.slow
def test_of_an_up_and_a_down_at_once_one_decides(backend):
    backend.run("down")
    up = backend.start("up", "--json")
    until(backend.control.is_running)
    backend.run("down")
    assert {row["state"] for row in up.finish().json["processes"]} == {"running"}
    assert our_processes(backend) == []


@needs.posix
def test_it_goes_on_when_its_temporary_folder_is_deleted(world, backend):
    temporary = Path(tempfile.mkdtemp())
    backend.stop_daemon()
    backend.run("up", env={"TMPDIR": str(temporary)})
    shutil.rmtree(temporary)
    relay = backend.processes()["relay"]["pid"]
    kill(relay)
    until(lambda: backend.processes()["relay"]["pid"] not in (None, relay) and is_thin(backend, "status"))


@pytest.mark.slow
def test_it_stays_for_an_agent_whose_owner_alone_is_kicked(backend, mobile):
    mobile.run("agent", "create", "helper", "--runner", "command", "--command", sys.executable)
    pid = mobile.json("agent", "start", "helper", "--code", backend.json("code")["code"])["pid"]
    backend.run("kick", "mobile")
    mobile.wait(expect=5)
    kill(pid)
    until(lambda: mobile.processes()["agent helper"]["pid"] not in (None, pid))
    mobile.run("up")
    backend.run("close")
    until(lambda: our_processes(mobile) == [])
