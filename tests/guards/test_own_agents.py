"""Work for the user's own persistent agent needs the same consent by every route."""

import os
import sys

import pytest

from tests.support.projects import until
from tests.support.samples import AS_AGENT

pytestmark = pytest.mark.slow


@pytest.fixture
def helper(backend):
    command = f'"{sys.executable}" -c "print(\'done\')"'
    backend.run("agent", "create", "helper", "--runner", "command", "--command", command, "--write")
    backend.run("agent", "start", "helper")


def test_an_unprompted_agent_gives_it_no_work_and_cannot_act_as_it(backend, helper):
    for_mobile = backend.json("task", "create", "--title", "Work", "--to", "mobile")["id"]
    for command in (
        ["send", "--type", "question", "--to", "mobile", "--to", "helper", "--body", "Work"],
        ["task", "create", "--title", "Work", "--to", "helper"],
        ["task", "assign", for_mobile, "--to", "helper"],
        ["send", "--type", "question", "--to", "mobile", "--body", "Work", "--as", "helper"],
        ["log", "--as", "helper"],
    ):
        assert backend.fails(*command, env=AS_AGENT)["code"] == "needs_consent", command
    assert "needs your user's consent" in backend.fails("doctor", "--as", "helper", env=AS_AGENT)["message"]
    backend.fails("send", "--type", "question", "--to", "helper", "--confirm", env=AS_AGENT, expect=64)
    backend.send("An answer is no work.", "--to", "helper", type="answer", env=AS_AGENT)
    assert backend.json("runs", "list")["runs"] == []


def test_a_line_that_no_allow_rule_covers_gives_it_work(backend, helper):
    assert backend.json("ask", "helper", "Work", env=AS_AGENT)["answer"] == "done"
    backend.run("--confirm", "send", "--type", "question", "--to", "helper", "--body", "Work", env=AS_AGENT)
    assert backend.wait().bodies == ["done"]


def test_an_unprompted_task_that_a_coordinator_routes_to_it_waits_for_the_user(backend, helper):
    (backend.state / "coordinator.toml").write_text('default = "helper"\n')
    backend.run("coordinator", "start")
    task = backend.json("task", "create", "--title", "Work", env=AS_AGENT)["id"]
    until(lambda: "--confirm task assign ID --to helper" in backend.api().tasks.get(task).note)
    assert backend.fails("task", "assign", task, "--to", "helper", env=AS_AGENT)["code"] == "needs_consent"
    backend.run("--confirm", "task", "assign", task, "--to", "helper", env=AS_AGENT)
    assert backend.json("task", "wait", task, "--timeout", 30)["result"] == "done"


@pytest.mark.skipif(os.name == "nt", reason="Windows moves no folder that has open files")
def test_agents_follow_their_project_when_it_moves(world, backend, helper):
    moved = world.project("moved")
    backend.path.replace(moved.path)
    until(lambda: not moved.control.is_running())
    moved.host()
    assert [(one["name"], one["state"]) for one in moved.json("agent", "start", "--all")["agents"]] == [
        ("helper", "idle")
    ]
    assert moved.json("ask", "helper", "Work")["answer"] == "done"
