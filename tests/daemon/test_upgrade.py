"""After an upgrade, the next command replaces the daemon and what it supervises."""

import shutil
import sys
from pathlib import Path

import psutil
import pytest

import agent_bridge
from tests.support import needs, release
from tests.support.projects import have_ended, is_alive, until

from .helpers import daemon_pid, is_thin

pytestmark = [pytest.mark.cold, pytest.mark.daemon, pytest.mark.slow]
PACKAGE = Path(agent_bridge.__file__).parent


@pytest.fixture
def reinstall(world):
    """Have the world's commands run a copy of the package, and return a function that installs that anew."""
    site = world.root / "site"
    shutil.copytree(PACKAGE, site / PACKAGE.name)
    if not (PACKAGE / "data").exists():
        shutil.copy(PACKAGE.parent / ".agent-bridge.gitignore", site)
    world.env["PYTHONPATH"] = str(site)
    world.runs_in_process = False
    path = site / PACKAGE.name / "protocol" / "version.py"

    def reinstall(version=agent_bridge.__version__):
        text = path.read_text().replace(agent_bridge.__version__, version)
        path.unlink()
        path.write_text(text)

    return reinstall


@pytest.fixture
def paired(world, reinstall):
    backend, mobile = world.project("backend"), world.project("mobile")
    mobile.connect(backend.host(), "mobile")
    backend.dashboard()
    return backend, mobile


def pids(project):
    return [row["pid"] for row in project.processes().values()]


@pytest.mark.parametrize(("version", "command"), [("99.0.0", "status"), (agent_bridge.__version__, "log")])
def test_the_next_command_replaces_them_and_a_wait_goes_on(paired, reinstall, version, command):
    backend, mobile = paired
    listener = backend.listen()
    before = list(map(psutil.Process, pids(backend)))
    reinstall(version)
    backend.run(command)
    until(lambda: have_ended(before))
    assert backend.control.actual().version == backend.daemon.process.read()["version"] == version
    after = pids(backend)
    assert len(after) == 3 and is_thin(backend, "status") and pids(backend) == after
    mobile.send("hello")
    assert listener.finish().bodies == ["hello"]


@needs.posix
def test_one_in_the_foreground_stays_its_service_managers_process(paired, reinstall):
    backend, _ = paired
    foreground = backend.start("up", "--foreground")
    until(lambda: daemon_pid(backend) == foreground.pid)
    reinstall("99.0.0")
    backend.run("status")
    assert daemon_pid(backend) == foreground.pid
    assert backend.control.actual().version == backend.daemon.process.read()["version"] == "99.0.0"


def test_an_agent_is_replaced_only_once_its_run_has_ended(world, paired, reinstall):
    backend, _ = paired
    gate = world.root / "gate"
    script = world.root / "slow.py"
    script.write_text(f"import os, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.1)\nprint('finished')")
    backend.run("agent", "create", "slow", "--runner", "command", "--command", f'"{sys.executable}" "{script}"')
    before = backend.json("agent", "start", "slow")["pid"]
    asking = backend.start("--json", "ask", "slow", "work")
    until(lambda: backend.json("agent", "status", "slow")["state"] == "busy")
    reinstall("99.0.0")
    assert "earlier installation" in backend.processes()["agent slow"]["problem"]
    gate.touch()
    assert asking.finish().json["answer"] == "finished"
    until(lambda: backend.processes()["agent slow"]["pid"] not in (None, before))


@release.needed
def test_what_the_first_release_left_running_is_replaced_and_supervised(world):
    backend = release.use(world.project("backend"))
    relay = backend.host()["relay_pid"]
    url = backend.dashboard()
    backend.run("agent", "create", "helper", "--runner", "command", "--plain", "--command", "/bin/cat")
    agent = backend.json("agent", "start", "helper", "--port", 0)
    release.upgrade(backend).run("up")
    rows = backend.processes()
    assert list(rows) == ["daemon", "relay", "dashboard", "agent helper"] and not any(
        map(is_alive, (relay, agent["pid"]))
    )
    assert (backend.json("dashboard")["url"], rows["agent helper"]["port"]) == (url, agent["port"])
    assert backend.json("ask", "helper", "hello")["answer"] == "hello"
