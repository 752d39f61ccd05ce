"""A new runner is one module and one row. Each test adds the one in docs/extending.md to a copy of the package."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from agent_bridge.agents import runners
from tests.support.extended import PackageCopy, code_blocks

MODULE, ROW, _ = code_blocks("A runner")


@pytest.fixture
def with_runner(world):
    """Return a function that makes a project whose commands run a copy of the package with one more runner."""

    def add(row=ROW, module=MODULE):
        package = PackageCopy(world)
        package.add_module("agents/runners/count.py", module)
        package.insert("agents/runners/table.py", after="_ROWS = (\n", text=f"{row}\n")
        return package.run_in(world.project("extended"))

    return add


@pytest.mark.skipif(sys.platform == "win32", reason="the docs' example runs wc, which Windows lacks")
def test_the_runner_in_the_docs_answers(with_runner):
    project = with_runner()
    project.run("agent", "create", "counter", "--runner", "count")
    assert project.run("agent", "run", "counter", "one two three").out == '"3 words"\n'


def test_the_help_names_a_new_runner_among_the_choices_and_at_the_flags_that_it_uses(with_runner):
    project = with_runner('Runner("count", Writes.NEVER, uses=("base_url",)),')
    shown = " ".join(project.run("agent", "create", "--help").out.split())
    assert "count|claude" in shown
    assert "For the count and openai runners: the endpoint" in shown
    assert "For the openai runner: the variable" in shown


def test_the_mcp_schemas_offer_a_new_runner(with_runner):
    project = with_runner()
    code = (
        "import json; from agent_bridge.gateways.mcp.agents import TOOLS;"
        "print(json.dumps({t.name: t.properties['runner']['enum'] for t in TOOLS if 'runner' in t.properties}))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=project.path, env=project.world.env | project.env
    )
    choices = ["count", *runners.choices()]
    assert json.loads(printed) == {"create_agent": choices, "update_agent_config": choices}


def test_a_new_profile_says_what_a_new_runner_reads_and_that_it_may_write(with_runner):
    project = with_runner('Runner("count", Writes.IF_ALLOWED, uses=("args",)),')
    made = project.json("agent", "create", "counter", "--runner", "count")
    text = Path(made["path"], "agent.toml").read_text(encoding="utf-8")
    assert re.search(r"With false, count, .* may change things\.", text)
    assert re.search(r"For count, .*: more arguments\.", text)


def test_a_profile_without_what_a_new_runner_requires_is_refused(with_runner):
    project = with_runner('Runner("count", Writes.NEVER, uses=("base_url",), requires=("base_url",)),')
    error = project.fails("agent", "create", "counter", "--runner", "count")
    assert error["code"] == "bad_profile"
    assert error["message"].endswith("base_url is needed by that runner.")
    assert error["fix"] == "Give --base-url."


@pytest.mark.slow
@pytest.mark.parametrize(("has_tools", "answer"), [(True, "mcp"), (False, "no server")])
def test_only_a_runner_whose_row_has_memory_tools_is_given_their_server(with_runner, has_tools, answer):
    module = (
        "from .turn import Reply\n"
        "def run(turn):\n"
        "    return Reply(turn.memory_server.args[-1] if turn.memory_server else 'no server')\n"
    )
    project = with_runner(f'Runner("count", Writes.NEVER, has_memory_tools={has_tools}),', module)
    project.run("agent", "create", "counter", "--runner", "count")
    assert project.json("agent", "run", "counter", "x")["answer"] == answer
