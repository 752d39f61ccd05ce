"""`agent run` with files in a repository, and what its owner's commands then show and delete."""

import os

import pytest

from tests.support import needs
from tests.support.git import commit_all, git, needs_git
from tests.support.projects import until
from tests.support.samples import AS_AGENT, GITHUB_TOKEN

CODE = """\
import shutil
shutil.copy(os.environ['AGENT_BRIDGE_FILES'], os.environ['AGENT_BRIDGE_OUT'])
open('.gitignore', 'w').write('cache'), open('cache', 'w')
"""


@pytest.mark.slow
@needs_git
def test_a_stopped_agent_is_run_with_a_file_and_deleting_it_keeps_its_branch(fleet):
    project = fleet.project
    (project.path / "a.log").write_text(GITHUB_TOKEN)
    commit_all(project.path, "a.log")
    fleet.add("coder", CODE, start=False, cwd=str(project.path), read_only=False)
    assert project.fails("agent", "run", "coder", "x", "--file", os.__file__, env=AS_AGENT)["code"] == "outside_project"
    answer = project.json("agent", "run", "coder", "x", "--file", "a.log", "--redact")
    assert answer["warnings"][0].startswith("Masked") and answer["files"][0]["name"] == "1-a.log"
    worktree, branch, file = project.run("runs", "show", answer["run"]).out.splitlines()[-3:]
    assert worktree.endswith(answer["session"]) and file.endswith("1-a.log")
    fleet.agents.delete("coder")
    assert len(git(project.path, "worktree", "list").splitlines()) == 1
    assert git(project.path, "show", f"{branch.removeprefix('branch: ')}:.gitignore") == "cache"


@needs.posix
def test_files_are_not_written_through_a_link_that_the_runner_left(fleet, tmp_path):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    plant = f"os.symlink({str(elsewhere)!r}, os.path.join(os.environ['AGENT_BRIDGE_OUT'], '..', 'in'))"
    fleet.add("planter", f"last == 'plant' and {plant}\nprint(os.environ['AGENT_BRIDGE_FILES'] or 'none')")
    (fleet.project.path / "x.txt").write_text("x")
    fleet.hub.ask("planter", "plant", key="k")
    assert fleet.hub.ask("planter", "read", key="k", files=[fleet.project.path / "x.txt"]).answer.endswith("1-x.txt")
    assert list(elsewhere.iterdir()) == []


def test_a_tasks_files_are_returned_by_a_retry_that_comes_after_its_conversation_has_expired(fleet):
    code = """
if not os.path.exists("tried"):
    open("tried", "w").close()
    open(os.path.join(os.environ["AGENT_BRIDGE_OUT"], "report.txt"), "w").write("found")
    sys.exit(1)
print("done")
"""
    agent = fleet.add("slow", code)
    tasks = fleet.project.api().tasks
    task = fleet.hub.delegate("slow", "look")
    until(lambda: tasks.list(state="blocked"))
    fleet.agents.delete_session(fleet.agents.sessions("slow")[0].id)
    tasks.unblock(task.id, "again")
    assert [file.name for file in tasks.wait(task.id, 60).result_files] == ["report.txt"]
    until(lambda: not list(agent.path.glob("files/task_*")))
