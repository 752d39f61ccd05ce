"""`agent run` with files in a repository, and what its owner's commands then show and delete."""

import os

import pytest

from tests.support.git import commit_all, git
from tests.support.samples import AS_AGENT, GITHUB_TOKEN

CODE = """\
import shutil
shutil.copy(os.environ['AGENT_BRIDGE_FILES'], os.environ['AGENT_BRIDGE_OUT'])
open('.gitignore', 'w').write('cache'), open('cache', 'w')
"""


@pytest.mark.slow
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
