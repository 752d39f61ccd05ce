"""The git commands on a user's repository and on an agent's worktrees of it. None touches the user's checkout.

No hook runs and nothing is signed, since either could refuse a commit or wait for a person, and the work would be lost.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from agent_bridge.system import git
from agent_bridge.system.git import GitError

_TIMEOUT_SECONDS = 600
_SETTINGS = ("-c", f"core.hooksPath={os.devnull}", "-c", "gc.auto=0", "-c", "submodule.recurse=false")
_SUBMODULE_MODE = "160000"


class Repository(NamedTuple):
    """One way into a repository: its shared git directory, or a worktree's own with the folder that it is for.

    Both are named to git, because a runner may have changed or deleted the `.git` file by which git would find them.
    """

    git_dir: Path
    env: Mapping[str, str]
    work_tree: Path | None = None

    @classmethod
    def of(cls, checkout: Path, env: Mapping[str, str]) -> "Repository":
        """Return the repository that a checkout belongs to."""
        shared = git.run(checkout, env, "rev-parse", "--git-common-dir").removesuffix("\n")
        return cls((checkout / shared).resolve(), env)

    def run(self, *arguments: str, variables: Mapping[str, str] | None = None) -> str:
        place = [f"--git-dir={self.git_dir}", *([f"--work-tree={self.work_tree}"] if self.work_tree else ())]
        printed = git.run(
            self.work_tree or self.git_dir,
            self.env,
            *_SETTINGS,
            *place,
            *arguments,
            variables={"LC_ALL": "C", **(variables or {})},
            timeout=_TIMEOUT_SECONDS,
        )
        return printed.removesuffix("\n")

    def answer(self, *arguments: str) -> str | None:
        """Return what a command prints, or None if its answer is no, which git gives by failing."""
        try:
            return self.run(*arguments)
        except GitError:
            return None

    def tip(self, branch: str) -> str | None:
        return self.answer("rev-parse", "--verify", f"refs/heads/{branch}")

    def is_ancestor(self, earlier: str, later: str) -> bool:
        return self.answer("merge-base", "--is-ancestor", earlier, later) is not None

    def latest_of(self, branches: Sequence[str]) -> str | None:
        """Return the tip of the branch that has the commits of all the others which exist, if there is one."""
        tips = list(filter(None, map(self.tip, branches)))
        return next((tip for tip in tips if all(self.is_ancestor(other, tip) for other in tips)), None)

    def checkout_of(self, branch: str) -> Path | None:
        """Return the worktree in which a branch is checked out, if there is one."""
        found = self.run("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}")
        return Path(found).resolve() if found else None

    def worktree_at(self, path: Path) -> "Repository | None":
        """Return the way into the worktree that this repository has at a path, if it has one."""
        for pointer in self.git_dir.glob("worktrees/*/gitdir"):
            try:
                target = pointer.parent / os.fsdecode(pointer.read_bytes()).rstrip("\r\n")
            except OSError:
                continue
            if target.parent.resolve() == path.resolve():
                return Repository(pointer.parent, self.env, path)
        return None

    def commit(self, tree: str, parents: Sequence[str], author: str, message: str) -> str:
        """Make a commit that no branch has yet. It is the agent's, so the user needs no git identity."""
        identity = {"NAME": author, "EMAIL": f"{author}@agent-bridge.invalid"}
        variables = {f"GIT_{who}_{part}": value for who in ("AUTHOR", "COMMITTER") for part, value in identity.items()}
        listed = [word for parent in parents for word in ("-p", parent)]
        return self.run("commit-tree", "--no-gpg-sign", *listed, "-m", message, tree, variables=variables)

    def stage_all(self) -> None:
        """Stage every change. `git add` would look into an inner repository, and so run the commands in its config."""
        assert self.work_tree
        inner = [path for path in self.inner_repositories() if (self.work_tree / path / ".git").exists()]
        self.run("add", "--all", "--", ".", *(f":(exclude,literal){path}" for path in inner))
        for path in inner:
            self.answer("update-index", "--", path)

    def has_ignored_files(self) -> bool:
        return bool(
            self.run("ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "--no-empty-directory")
        )

    def inner_repositories(self) -> list[str]:
        """Return the submodules and clones that have files here. A commit holds none of those files."""
        assert self.work_tree
        entries = [entry.partition("\t") for entry in self.run("ls-files", "--stage", "-z").split("\0")]
        paths = [path for details, _, path in entries if details.startswith(_SUBMODULE_MODE)]
        return [path for path in paths if any((self.work_tree / path).glob("*"))]

    def changes(self, base: str, tip: str) -> str:
        """Return in words what a commit adds to an earlier one."""
        count = int(self.run("rev-list", "--count", f"{base}..{tip}"))
        files = self.run("diff-tree", "-r", "--shortstat", "--find-renames", base, tip).strip() or "no file changed"
        return f"{count} commit{'' if count == 1 else 's'} on {base[:10]}: {files}"
