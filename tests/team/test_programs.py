"""A Python `Agent` is started from the file, or else named as missing. It never runs without its methods."""

import sys

import psutil
import pytest

from agent_bridge.agents import program, team_entry
from agent_bridge.agents.profile import Profile
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context
from tests.daemon.helpers import kill
from tests.support import needs
from tests.support.projects import Running, free_port, is_alive, until

from .conftest import ECHO, PROGRAM, WORKER, changes, pids, write

pytestmark = pytest.mark.slow


def doubled(project):
    return project.run("call", "risk", "risk.double", '{"n": 4}').out.strip()


@pytest.mark.daemon
def test_the_daemon_keeps_a_program_running_and_up_follows_its_source(shop):
    port = free_port()
    write(shop, f'[agents.risk]\n{PROGRAM}description = "From the file"\nport = {port}')
    shop.run("up")
    shown = shop.json("agent", "show", "risk")
    assert (shown["description"], shown["port"], doubled(shop)) == ("From the file", port, "8")
    assert shop.json("up")["changes"] == [], "what only the program sets is left to it"

    kill(shown["pid"])
    until(lambda: pids(shop)["agent risk"] not in (None, shown["pid"]))
    assert doubled(shop) == "8" and shop.processes()["agent risk"]["port"] == port

    (shop.path / "worker.py").write_text(WORKER.replace("2 * n", "3 * n"))
    assert changes(shop.json("up")) == [("agent risk", "program.worker.py")] and doubled(shop) == "12"

    (shop.path / "worker.py").write_text(WORKER.replace('"risk"', '"other"'))
    (missing,) = shop.run("--json", "up", expect=1).json["missing"]
    assert (
        "started as the agent risk" in shop.run("agent", "logs", "risk").out and "exited with 1" in missing["problem"]
    )
    assert [agent["name"] for agent in shop.json("agent", "list")["agents"]] == ["risk"]


def test_a_program_that_never_serves_is_ended_with_what_it_started(world, host):
    host.run("agent", "create", "risk", "--runner", "claude")
    profile = Profile(Context(host.path, world.env), "risk")
    child = "import subprocess as s, sys; p = s.Popen([sys.executable, '-c', 'import time; time.sleep(99)'])"
    entry = team_entry.TeamEntry(
        program=(sys.executable, "-c", f"{child}; print(p.pid); p.wait()"), folder=str(host.path)
    )
    with pytest.raises(BridgeError, match="did not serve it within"):
        program.start(profile, profile.peer_dir(), entry, seconds=1.5)
    assert not any(is_alive(int(pid)) for pid in profile.process.log.read_text().split())


@needs.posix
@pytest.mark.daemon
@pytest.mark.parametrize("command", [("host", "--local"), ("agent", "start", "--all")])
def test_after_a_reboot_all_is_back_or_named_and_the_file_is_not_applied(world, shop, command):
    text = f"[agents.one]\n{ECHO}port = 0\n[gateways.rpc]\nport = 0\n[coordinator]\n"
    write(shop, text)
    shop.host()
    shop.run("up")
    (shop.path / "worker.py").write_text(WORKER.replace('timeout="3m"', 'runner="claude"'))
    world.started.append(Running([sys.executable, "worker.py"], cwd=shop.path, env=world.env))
    until(lambda: pids(shop).get("agent risk"))
    before = shop.processes()
    for row in before.values():
        psutil.Process(row["pid"]).suspend()
    for row in before.values():
        kill(row["pid"])

    write(shop, f"{text}[agents.pulled]\n{ECHO}")
    (warning,) = [line for line in shop.json(*command)["warnings"] if "not running" in line]
    assert "agent risk" in warning and "Python program" in warning
    after = shop.processes()
    assert after.pop("agent risk")["state"] == "dead"
    del before["agent risk"]
    assert {name: (row["state"], row["port"]) for name, row in after.items()} == {
        name: ("running", row["port"]) for name, row in before.items()
    }
    for starting in (("start", "risk"), ("run", "risk", "hello")):
        assert "agent update risk --runner claude" in shop.fails("agent", *starting)["fix"]
    assert shop.fails("agent", "show", "pulled")["code"] == "unknown_agent"
