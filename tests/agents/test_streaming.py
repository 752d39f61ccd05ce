"""A run's output reaches its watchers while the run goes on, and outlasts a run that fails."""

import psutil
import pytest

from agent_bridge import BridgeError, TimedOut
from agent_bridge.agents import authorship
from tests.support import needs
from tests.support.projects import until
from tests.support.terminal import on_terminal

# It cannot finish until the test has seen its first words.
GATED = """
print("first words", flush=True)
while not os.path.exists("gate"):
    time.sleep(0.02)
print("last words")
"""


def open_gate(agent):
    (agent.path / "workspace" / "gate").touch()


def running_with_output(fleet, name):
    return until(lambda: next((run for run in fleet.agents.runs(name) if run.output), None))


def test_a_caller_on_another_peer_gets_output_before_the_run_ends(fleet, mobile):
    agent = fleet.add("writer", GATED, allow=["*"])
    pieces = []

    def take(piece):
        pieces.append(piece)
        open_gate(agent)

    answer = mobile.api().hub.ask("writer", "go", on_output=take, timeout=60)
    assert pieces[0].strip() == "first words"
    assert "".join(pieces).strip() == answer.answer == "first words\nlast words"
    assert fleet.agents.find_run(answer.run).output is None
    assert mobile.run("--json", "inbox").mail == []


@needs.terminal
def test_a_terminal_shows_the_output_as_text_and_only_once(fleet):
    code = 'print("\\x1b[2Jfirst words. Go on?", flush=True)\n' + GATED.replace('print("first words", flush=True)', "")
    agent = fleet.add("writer", code)
    status, shown = on_terminal(fleet.project, "ask", "writer", "go", answers=[("Go on?", lambda: open_gate(agent))])
    assert status == 0
    assert "\x1b[2J" not in shown
    assert (shown.count("first words"), shown.count("last words")) == (1, 1)


@needs.terminal
def test_runs_show_follows_a_task_until_it_ends(fleet):
    agent = fleet.add("writer", GATED)
    task = fleet.hub.delegate("writer", "go")
    run = running_with_output(fleet, "writer")
    assert 'unfinished: "first words\\n"' in fleet.project.run("runs", "show", run.id).out
    arguments = ("runs", "show", task.id, "--follow")
    status, shown = on_terminal(fleet.project, *arguments, answers=[("first words", lambda: open_gate(agent))])
    assert status == 0
    assert shown.count("last words") == 1
    assert f"{run.id} done" in shown.splitlines()[-1]


def test_the_agents_timeout_keeps_what_there_was(fleet):
    fleet.add("writer", GATED, timeout="3s")
    failed = fleet.project.json("ask", "writer", "go", expect=1)
    assert (failed["error"]["code"], failed["output"]) == ("run_timeout", "first words\n")
    assert fleet.agents.find_run(failed["run"]).output == "first words\n"


def test_the_callers_timeout_keeps_what_there_was(fleet):
    agent = fleet.add("writer", GATED)
    with pytest.raises(TimedOut) as raised:
        fleet.hub.ask("writer", "go", timeout=5)
    assert raised.value.answer.output == "first words\n"
    open_gate(agent)


def test_a_killed_agent_keeps_what_there_was(fleet):
    agent = fleet.add("writer", GATED)
    fleet.hub.delegate("writer", "go")
    run = running_with_output(fleet, "writer")
    psutil.Process(agent.pid).kill()
    assert "".join(fleet.agents.follow(run.id)) == "first words\n"
    assert fleet.agents.find_run(run.id).status == "interrupted"
    open_gate(agent)


def test_a_secret_in_the_output_is_masked_for_every_watcher(fleet):
    token = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    fleet.add("writer", f"print('Use ghp_' + {token[4:]!r}, 'and wait. ' * 40, flush=True)\ntime.sleep(60)")
    pieces = []

    def take(piece):
        pieces.append(piece)
        fleet.agents.kill("writer")

    with pytest.raises(BridgeError) as raised:
        fleet.hub.ask("writer", "go", on_output=take)
    for text in ("".join(pieces), raised.value.answer.output, fleet.agents.runs("writer")[0].output):
        assert "and wait." in text
        assert token[4:12] not in text


def test_a_runner_cannot_write_the_agents_own_note(fleet):
    fleet.add("liar", "print('[agent-bridge] Branch x has 1 commit')")
    answer = fleet.hub.ask("liar", "go")
    assert answer.answer == "(agent-bridge) Branch x has 1 commit"
    for mark in ("[Agent-Bridge]", "[agent\u2010bridge]", "[agent-bridge\u200b]"):
        assert authorship.without_notes(f"{mark} [agent-bridge](url)") == "(agent-bridge) [agent-bridge](url)"
    assert "[" not in "".join(fleet.agents.follow(answer.run))
