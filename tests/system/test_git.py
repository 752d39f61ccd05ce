"""What git tracks is asked for once, and again whenever that may have changed."""

import pytest

from agent_bridge.system import git, git_stamps
from agent_bridge.system.context import PROCESS
from tests.support.git import commit_all, needs_git
from tests.support.git import git as run_git

pytestmark = needs_git


@pytest.fixture
def runs(monkeypatch):
    """The runs of git, in a repository that counts as having been left alone for long."""
    seen = []
    monkeypatch.setattr(git_stamps, "_COARSEST_DATE_SECONDS", -60)
    monkeypatch.setattr(git, "run", lambda *arguments, real=git.run: seen.append(arguments) or real(*arguments))
    return seen


def tracked(folder):
    return [file.path.name for file in git.tracked_files(PROCESS, folder / "state")]


def track_a_file(folder):
    (folder / "state").mkdir()
    (folder / "state" / "keys.json").write_text("{}")
    run_git(folder, "add", "state")


def plain(root):
    return root / "main"


def worktree(root):
    run_git(root / "main", "worktree", "add", root / "other")
    return root / "other"


def below_a_git_folder_that_is_none(root):
    (root / "main" / "inner" / ".git").mkdir(parents=True)
    return root / "main" / "inner"


@pytest.mark.parametrize("place", [plain, worktree, below_a_git_folder_that_is_none])
def test_git_is_asked_again_once_its_index_has_changed(tmp_path, runs, place):
    (tmp_path / "main").mkdir()
    commit_all(tmp_path / "main")
    folder = place(tmp_path)
    assert (tracked(folder), tracked(folder), len(runs)) == ([], [], 1)
    track_a_file(folder)
    assert tracked(folder) == ["keys.json"]


def test_an_answer_is_not_kept_just_after_a_change(tmp_path, runs, monkeypatch):
    monkeypatch.setattr(git_stamps, "_COARSEST_DATE_SECONDS", 3600)
    commit_all(tmp_path)
    assert (tracked(tmp_path), tracked(tmp_path), len(runs)) == ([], [], 2)


def test_a_failure_of_git_is_not_kept(tmp_path, runs, monkeypatch):
    commit_all(tmp_path)
    track_a_file(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(git, "_find_program", lambda _: None)
        assert tracked(tmp_path) == []
    assert tracked(tmp_path) == ["keys.json"]
