"""The real `claude` and `codex` programs, against a scripted model. Run with: uv run pytest -m agents"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import needs

pytestmark = [
    pytest.mark.agents,
    pytest.mark.timeout(300),
    needs.root,
    needs.need(all(map(needs.program, ("claude", "codex", "tmux"))), "needs claude, codex and tmux on PATH"),
]
# A process tree of its own, and a network that has only loopback.
ISOLATED = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


@pytest.mark.parametrize("scenario", ["claude_wait", "claude_hook", "claude_plugin", "codex_ring"])
def test_a_real_agent_is_woken_three_times_and_never_takes_a_peer_for_its_user(scenario, tmp_path_factory):
    # A short path, because the agents put Unix sockets under their home.
    folder = tmp_path_factory.mktemp("a")
    env = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin", "LANG": "C.UTF-8"}
    inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, "-m", "tests.agents.scenarios"]
    result = subprocess.run(
        [*ISOLATED, *inside, scenario, folder], cwd=Path(__file__).parents[2], env=env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-6000:]
