"""A `wait` whose agent has died, with whatever stood between the two."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from tests.support.projects import PROGRAM, have_ended, until

AGENT = "import subprocess, sys; subprocess.call(sys.argv[1:], stdout=open('out.json', 'wb'))"
WAIT = ["wait", "--json", "--timeout", "100"]
# The last word keeps a POSIX shell from becoming the command.
SHELL = [os.environ["COMSPEC"], "/c"] if sys.platform == "win32" else ["/bin/sh", "-c", '"$0" "$@"; exit']
on_windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows has launchers that stay")


@pytest.mark.parametrize(
    "command",
    [
        pytest.param([*SHELL, PROGRAM], id="a shell and the installed program"),
        pytest.param([sys.executable, "-m", "agent_bridge"], id="a virtual environment's Python", marks=on_windows),
        pytest.param([PROGRAM], id="in the daemon", marks=[on_windows, pytest.mark.daemon]),
    ],
)
def test_it_exits_and_consumes_nothing(world, backend, mobile, command):
    # On Windows, the virtual environment's Python would end its child with itself.
    python = sys._base_executable
    agent = subprocess.Popen([python, "-c", AGENT, *command, *WAIT], cwd=mobile.path, env=world.env)
    world.started.append(agent)
    until(mobile.is_heard, 60)
    orphans = psutil.Process(agent.pid).children(recursive=True)
    agent.kill()
    printed = until((mobile.path / "out.json").read_bytes)
    assert json.loads(printed)["error"]["code"] == "agent_gone"
    until(lambda: have_ended(orphans))
    backend.send("precious")
    assert mobile.wait().bodies == ["precious"]
