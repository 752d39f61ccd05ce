"""Two projects can each have an agent of one name."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_bridge import Agents
from agent_bridge.agents import condition, runners
from agent_bridge.agents import profile as profiles
from agent_bridge.agents.owner import Owner
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.system.context import PROCESS, Context

# It stores a memory with the command, as a runner with a shell does, and answers with its workspace.
RUNNER = """\
import os, subprocess, sys
subprocess.run(["agent-bridge", "memory", "store", sys.stdin.read()], check=True, capture_output=True)
print(os.getcwd())
"""


@pytest.mark.slow
def test_both_run_at_once_with_their_own_memory_runs_and_workspace(world):
    projects = [world.project("first"), world.project("second")]
    for project in projects:
        (project.path / "run.py").write_text(RUNNER)
        project.run("agent", "create", "helper", "--runner", "command", "--plain", "--command", "python run.py")
        project.run("agent", "start", "helper")
    for project in projects:
        agent = Agents(project.state).get("helper")
        assert project.json("ask", "helper", project.path.name)["answer"] == str(agent.path / "workspace")
        assert list(condition.in_folder(StateDir(project.state, PROCESS))) == [agent.peer_id]
        # A runner's MCP server has no more than this to go by.
        env = world.env | {"AGENT_BRIDGE_AGENT": "helper", runners.RUN_ID: f"run_a {agent.peer_id}"}
        assert profiles.find(Context(world.root, env), "helper").path == agent.path
    for project in projects:
        assert [memory.text for memory in Agents(project.state).recall("helper")] == [project.path.name]
        assert [run.prompt for run in Agents(project.state).runs()] == [project.path.name]

    first, second = projects
    third = world.project("third")
    assert [agent["project"] for agent in third.json("agent", "list")["agents"]] == [str(first.path), str(second.path)]
    assert f"helper idle · of {second.path}" in third.run("agent", "list").out
    assert str(second.path) in third.fails("agent", "delete", "helper")["fix"]

    second.run("down")
    moved = world.project("moved")
    second.state.rename(moved.state)
    assert [memory.text for memory in Agents(moved.state).recall("helper")] == ["second"]
    assert moved.json("agent", "show", "helper")["project"] == str(moved.path)

    # Once the name is one agent's again, any project may use it.
    first.run("agent", "delete", "helper")
    assert first.json("agent", "start", "helper")["project"] == str(first.path)
    assert [memory.text for memory in Agents(first.state).recall("helper")] == ["second"]
    moved.run("down")


def test_projects_that_create_one_name_at_once_get_a_folder_each(world):
    projects = [world.project(f"project{number}") for number in range(4)]
    with ThreadPoolExecutor(len(projects)) as pool:
        made = list(pool.map(lambda project: Agents(project.state).create("helper", "claude"), projects))
    assert len({agent.path for agent in made}) == len(projects)
    assert [Agents(project.state).get("helper").path for project in projects] == [agent.path for agent in made]
    assert projects[1].fails("agent", "create", "helper", "--runner", "codex")["code"] == "agent_exists"


@pytest.mark.slow
def test_another_project_takes_no_agent_that_its_project_still_wants(world, fleet):
    theirs = fleet.add("helper")
    other = world.project("other")
    owner = Owner(StateDir(other.state, PROCESS), None)
    own = owner.profile_for_program("helper", {})
    assert own.path != theirs.path
    shutil.rmtree(own.path)
    fleet.agents.stop("helper")
    assert owner.profile_for_program("helper", {}).path == theirs.path

    (fleet.project.path / "agent-bridge.toml").write_text(
        f'[agents.helper]\nrunner = "command"\ncommand = [{sys.executable!r}]'
    )
    fleet.project.run("up")
    fleet.agents.stop("helper")
    for verb in ("start", "delete"):
        assert other.fails("agent", verb, "helper")["code"] == "agent_elsewhere"
