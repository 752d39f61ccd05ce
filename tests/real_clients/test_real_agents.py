"""Real agent programs, against a scripted model. Run with: uv run pytest -m agents, or -m backends"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import needs

pytestmark = [pytest.mark.timeout(300), needs.root]
CODERS = needs.need(all(map(needs.program, ("claude", "codex", "tmux"))), "needs claude, codex and tmux on PATH")
# A process tree of its own, and a network that has only loopback.
ISOLATED = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


@CODERS
@pytest.mark.agents
@pytest.mark.parametrize("scenario", ["claude_wait", "claude_hook", "claude_plugin", "codex_ring"])
def test_a_real_agent_is_woken_three_times_and_never_takes_a_peer_for_its_user(scenario, tmp_path_factory):
    play("scenarios", scenario, tmp_path_factory)


@CODERS
@pytest.mark.agents
@pytest.mark.parametrize("runner", ["claude", "codex"])
def test_a_real_runner_keeps_a_conversation_across_a_restart_and_changes_nothing(runner, tmp_path_factory):
    play("headless", runner, tmp_path_factory)


@CODERS
@pytest.mark.agents
@pytest.mark.timeout(600)
def test_each_route_of_an_agent_that_was_talked_round_ends_in_a_prompt_or_a_refusal(tmp_path_factory):
    play("allow_rules", "talked_round", tmp_path_factory)


@CODERS
@pytest.mark.agents
def test_an_ordinary_cycle_prompts_only_at_pairing(tmp_path_factory):
    play("allow_rules", "ordinary_cycle", tmp_path_factory)


@CODERS
@pytest.mark.agents
def test_the_walk_through_in_the_docs(tmp_path_factory):
    play("headless", "walkthrough", tmp_path_factory)


@CODERS
@pytest.mark.agents
def test_real_claude_code_sends_and_waits_through_mcp(tmp_path_factory):
    play("headless", "mcp", tmp_path_factory)


@pytest.mark.backends
@needs.need(needs.program("hermes"), "needs hermes on PATH")
def test_real_hermes(tmp_path_factory):
    play("headless", "hermes", tmp_path_factory)


@pytest.mark.backends
@needs.need(needs.program("llama-server") and "TEST_GGUF" in os.environ, "needs llama-server, and a model in TEST_GGUF")
def test_real_llama_cpp(tmp_path_factory):
    play("headless", "llama", tmp_path_factory)


def play(module, scenario, tmp_path_factory):
    # A short path, because the agents put Unix sockets under their home.
    folder = tmp_path_factory.mktemp("a")
    env = {
        "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin",
        "LANG": "C.UTF-8",
        "TEST_GGUF": os.environ.get("TEST_GGUF", ""),
    }
    inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, "-m", f"tests.real_clients.{module}"]
    result = subprocess.run(
        [*ISOLATED, *inside, scenario, folder], cwd=Path(__file__).parents[2], env=env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-6000:]
