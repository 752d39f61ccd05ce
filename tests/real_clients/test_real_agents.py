"""Real agent programs, against a scripted model. Run with: uv run pytest -m agents, or -m backends"""

import json
import os
from pathlib import Path

import pytest

from tests.real_clients import isolation
from tests.support import needs

pytestmark = [pytest.mark.timeout(600), needs.root]
CLIENTS = {"claude": "Claude Code", "codex": "Codex", "gemini": "Gemini CLI", "opencode": "OpenCode"}
CODERS = needs.need(all(map(needs.program, (*CLIENTS, "tmux", "rg"))), f"needs {', '.join(CLIENTS)}, tmux and rg")
# This is a promise that the docs make, and fixed delays take up most of it. It is no measure of speed.
TOLD_WITHIN_SECONDS = 15
DOCS = Path(__file__).parents[2] / "docs" / "agents.md"


def documented_outcomes(client):
    """Return one client's column of the table of cases, by each case's name."""
    lines = DOCS.read_text(encoding="utf-8").partition("\n| Mail ")[2].partition("\n\n")[0].splitlines()
    heading, _, *rows = ([cell.strip(" `") for cell in line.strip("|").split("|")] for line in lines)
    column = heading.index(CLIENTS[client])
    return {row[0].lower().replace(" ", "_").replace("-", "_"): row[column] for row in rows}


@CODERS
@pytest.mark.agents
@pytest.mark.parametrize("client", CLIENTS)
def test_an_agent_hears_or_its_sender_is_told_as_the_docs_say(client):
    results = [json.loads(line) for line in play("cases", client).splitlines()]
    assert {result["case"]: result["outcome"] for result in results} == documented_outcomes(client)
    assert [result for result in results if result["seconds"] > TOLD_WITHIN_SECONDS] == []


@CODERS
@pytest.mark.agents
@pytest.mark.parametrize("client", CLIENTS)
def test_unrelated_work_costs_no_request_and_is_not_woken(client):
    assert json.loads(play("bystanders", client, 0))["requests"] == []


@CODERS
@pytest.mark.agents
@pytest.mark.parametrize("client", ["claude", "gemini"])
def test_a_short_form_of_the_long_run(client):
    assert json.loads(play("long_run", client, 12))["answered"] == 12


@CODERS
@pytest.mark.agents
@pytest.mark.parametrize("scenario", ["claude_wait", "claude_hook", "claude_plugin", "codex_ring"])
def test_a_real_agent_is_woken_three_times_and_never_takes_a_peer_for_its_user(scenario):
    play("scenarios", scenario)


@CODERS
@pytest.mark.agents
@pytest.mark.parametrize("runner", ["claude", "codex"])
def test_a_real_runner_keeps_a_conversation_across_a_restart_and_changes_nothing(runner):
    play("headless", runner)


@CODERS
@pytest.mark.agents
@pytest.mark.parametrize("runner", ["gemini", "opencode"])
def test_a_real_acp_runner_writes_and_runs_nothing_until_it_may_write(runner):
    play("headless", runner)


@CODERS
@pytest.mark.agents
def test_each_route_of_an_agent_that_was_talked_round_ends_in_a_prompt_or_a_refusal():
    play("allow_rules", "talked_round")


@CODERS
@pytest.mark.agents
def test_an_ordinary_cycle_prompts_only_at_pairing():
    play("allow_rules", "ordinary_cycle")


@CODERS
@needs.need(needs.program("pwsh"), "needs PowerShell")
@pytest.mark.agents
def test_in_powershell_routine_commands_need_no_prompt_and_all_others_do():
    play("windows_shells", "powershell_tool")


@CODERS
@pytest.mark.agents
@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_whose_settings_a_variable_has_moved_sees_what_setup_wrote(client):
    play("moved_settings", client)


@CODERS
@pytest.mark.agents
def test_the_walk_through_in_the_docs():
    play("headless", "walkthrough")


@CODERS
@pytest.mark.agents
def test_real_claude_code_sends_and_waits_through_mcp():
    play("headless", "mcp")


@pytest.mark.backends
@needs.need(needs.program("hermes"), "needs hermes on PATH")
def test_real_hermes():
    play("headless", "hermes")


@pytest.mark.backends
@needs.need(needs.program("llama-server") and "TEST_GGUF" in os.environ, "needs llama-server, and a model in TEST_GGUF")
def test_real_llama_cpp():
    play("headless", "llama")


def play(module, name, *arguments):
    result = isolation.run(module, name, *arguments, capture_output=True, text=True)
    print(result.stdout)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-9000:]
    return result.stdout
