"""Codex leaves its variable set for a command that it runs outside its sandbox, so only a socket shows which it is."""

import subprocess
import sys

from tests.support import needs

ASK = "from agent_bridge.system import sandbox; print(sandbox.blocks_network({'CODEX_SANDBOX_NETWORK_DISABLED': '1'}))"


def is_blocked(*prefix):
    return subprocess.check_output([*prefix, sys.executable, "-c", ASK], text=True).strip()


def test_the_variable_alone_is_no_sandbox():
    assert is_blocked() == "False"


@needs.root
def test_with_no_loopback_it_is_one():
    assert is_blocked(needs.program("unshare"), "--net") == "True"
