"""The life of a worktree, against real git and with no agent's process."""

import os
import shutil
from types import SimpleNamespace

import pytest

from agent_bridge.agents.workplace import worktrees
from agent_bridge.agents.workplace.worktrees import Worktree
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock
from agent_bridge.system.context import Context
from tests.support import needs
from tests.support.git import commit_all, git, needs_git

pytestmark = needs_git
BRANCH = "agent-bridge/coder/task_1"


class Rig:
    """A user's repository with no git identity, and the profile of an agent called coder."""

    def __init__(self, root):
        self.repository = root / "my repo"
        (self.repository / "src").mkdir(parents=True)
        (self.repository / "src" / "app.py").write_text("old\n")
        (self.repository / ".gitignore").write_text("build/\n")
        commit_all(self.repository)
        env = {"PATH": os.environ["PATH"], "HOME": str(root), "AGENT_BRIDGE_DATA": str(root)}
        self.profile = SimpleNamespace(name="coder", path=root / "coder", context=Context(root, env))
        self.profile.path.mkdir()

    def worktree(self, name="task_1"):
        return Worktree(self.profile.path / "worktrees" / name, "coder", self.profile.context)

    def work(self, files, name="task_1", after=()):
        worktree = self.worktree(name)
        folder = worktree.open(self.repository, after)
        for path, text in files.items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(text)
        return worktree.close("Work")

    def git(self, *arguments):
        return git(self.repository, *arguments)

    def refusal(self, cwd):
        with pytest.raises(BridgeError) as refused:
            self.worktree().open(cwd)
        return refused.value

    def left(self):
        return sorted(path.name for path in self.profile.path.glob("worktrees/*/"))


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path.resolve())


@needs.posix
def test_work_is_committed_past_hooks_and_signing_and_the_users_checkout_stays_as_it_was(rig):
    for name in ("pre-commit", "post-checkout", "reference-transaction"):
        hook = rig.repository / ".git" / "hooks" / name
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(f"#!/bin/sh\ntouch '{rig.repository}/hook-ran'\nexit 1\n")
        hook.chmod(0o700)
    rig.git("config", "commit.gpgSign", "true")
    (rig.repository / "src" / "app.py").write_text("the user's own\n")
    before = rig.git("status", "--porcelain", "--branch")
    saved = rig.work({"src/app.py": "new\n", "notes.md": "n\n"})
    assert saved.summary.startswith(f"Branch {BRANCH} has 1 commit on {rig.git('rev-parse', 'HEAD')[:10]}: 2 files")
    assert rig.git("show", f"{BRANCH}:src/app.py") == "new\n"
    assert rig.git("log", "-1", "--format=%an", BRANCH) == "coder\n"
    assert rig.git("status", "--porcelain", "--branch") == before
    assert list(rig.profile.path.glob("worktrees/*")) == [] and len(rig.git("worktree", "list").splitlines()) == 1


def test_a_run_that_changes_nothing_leaves_no_branch(rig):
    saved = rig.work({})
    assert (saved.branch, saved.is_changed, rig.left()) == (None, False, [])
    assert "agent-bridge" not in rig.git("branch")


def test_a_retry_goes_on_from_the_branch_though_the_user_has_moved_on(rig):
    rig.work({"a": "1"})
    (rig.repository / "later").write_text("x")
    commit_all(rig.repository)
    assert "2 commits" in rig.work({"b": "2"}).summary
    again = rig.work({})
    assert not again.is_changed and "2 files changed" in again.summary


def test_a_branch_that_the_user_has_checked_out_is_not_worked_on(rig):
    rig.work({"a": "1", "build/out": "x"})
    rig.git("checkout", "-q", BRANCH)
    assert rig.refusal(rig.repository).code == "branch_in_use"


def test_a_later_task_starts_from_the_earlier_branch_that_has_all_the_others(rig):
    first = rig.work({"a": "1"}).branch
    second = rig.work({"b": "2"}, "task_2", [first]).branch
    apart = rig.work({"c": "3"}, "task_3").branch
    joined = rig.work({"d": "4"}, "task_4", [first, second, "agent-bridge/nobody/task_0"])
    assert "1 file changed" in joined.summary and rig.git("show", f"{joined.branch}:b") == "2"
    undecided = rig.work({"e": "5"}, "task_5", [second, apart]).branch
    assert rig.git("rev-parse", f"{undecided}^") == rig.git("rev-parse", "HEAD")


def test_work_is_kept_when_the_runner_leaves_its_branch_and_breaks_its_git_file(rig):
    rig.git("branch", "develop")
    worktree = rig.worktree()
    folder = worktree.open(rig.repository)
    (folder / "own").write_text("1")
    commit_all(folder)
    own_commit = git(folder, "rev-parse", "HEAD").strip()
    git(folder, "checkout", "-q", "develop")
    (folder / "loose").write_text("2")
    (folder / ".git").unlink()
    (rig.repository / ".git" / "worktrees" / "task_1" / "index.lock").touch()
    worktree.close("Work")
    assert rig.git("show", f"{BRANCH}:loose") == "2" and own_commit in rig.git("rev-list", BRANCH)
    assert rig.git("rev-parse", "develop") == rig.git("rev-parse", "HEAD")


def test_a_subfolder_is_the_same_subfolder_of_the_worktree(rig):
    worktree = rig.worktree()
    assert worktree.open(rig.repository / "src") == worktree.path / "src"
    worktree.close("Work")


def test_a_cwd_that_can_have_no_worktree_is_refused_with_the_reason(rig):
    (rig.repository / "untracked").mkdir()
    assert "is in no commit" in rig.refusal(rig.repository / "untracked").message
    empty = rig.repository / "empty"
    empty.mkdir()
    git(empty, "init", "-q")
    assert "has no commit" in rig.refusal(empty).message
    assert list(rig.profile.path.glob("worktrees/*")) == []


def test_ignored_files_keep_a_worktree_for_a_while_and_only_so_many_are_kept(rig, monkeypatch):
    monkeypatch.setattr(worktrees, "MOST_KEPT", 2)
    for name in ("task_1", "task_2", "task_3"):
        rig.work({"a": "1", "build/out": "x"}, name)
    worktrees.sweep(rig.profile, clock.now_ms())
    assert rig.left() == ["task_2", "task_3"]
    busy = rig.worktree("task_3")
    assert (busy.open(rig.repository) / "build" / "out").exists()
    (busy.path.parent / "task_2" / "by-hand").write_text("kept")
    worktrees.sweep(rig.profile, clock.now_ms() + worktrees.KEPT_MS + 1000)
    assert rig.left() == ["task_3"] and rig.git("show", "agent-bridge/coder/task_2:by-hand") == "kept"
    busy.close("Work")


@pytest.mark.parametrize("has_commit", [True, False])
def test_a_repository_inside_a_worktree_is_named_and_never_deleted(rig, has_commit):
    worktree = rig.worktree()
    inner = worktree.open(rig.repository) / "vendor"
    inner.mkdir()
    (inner / "lib").write_text("work")
    commit_all(inner) if has_commit else git(inner, "init", "-q")
    summary = worktree.close("Work").summary
    assert "vendor" in summary and "its worktree" in summary
    with pytest.raises(BridgeError, match="could not be committed"):
        worktrees.delete_all(rig.profile)
    assert (inner / "lib").read_text() == "work"
    shutil.rmtree(worktree.path)
    worktrees.delete_all(rig.profile)
    assert len(rig.git("worktree", "list").splitlines()) == 1


def test_work_stays_in_its_worktree_if_the_repository_goes_during_the_run(rig):
    worktree = rig.worktree()
    (worktree.open(rig.repository) / "a").write_text("work")
    rig.repository.rename(rig.repository.with_name("moved"))
    assert "stays in its worktree" in worktree.close("Work").summary
    worktrees.sweep(rig.profile, clock.now_ms() + worktrees.KEPT_MS + 1000)
    assert (worktree.path / "a").read_text() == "work"
    shutil.rmtree(worktree.path)
    worktrees.delete_all(rig.profile)
    assert list(rig.profile.path.glob("worktrees/*")) == []


def test_a_half_made_worktree_is_made_again_and_not_taken_for_changes(rig):
    path = rig.worktree().path
    rig.git("worktree", "add", "-q", "--no-checkout", "--lock", "-b", BRANCH, path)
    assert "1 file changed, 1 insertion(+)." in rig.work({"a": "1"}).summary


@needs.posix
def test_committing_runs_no_command_from_the_config_of_an_inner_repository(rig):
    worktree = rig.worktree()
    inner = worktree.open(rig.repository) / "inner"
    inner.mkdir()
    (inner / "file").write_text("x")
    (inner / ".gitattributes").write_text("file filter=planted\n")
    commit_all(inner)
    ran = rig.profile.path / "ran"
    git(inner, "config", "filter.planted.clean", f"touch {ran}; cat")
    (inner / "file").write_text("y")
    worktree.close("Work")
    assert "2 commits" in rig.work({"src/app.py": "new\n"}).summary
    assert not ran.exists()
