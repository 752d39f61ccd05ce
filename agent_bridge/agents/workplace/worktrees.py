"""The git worktrees in which an agent that may write does its work: one for each task, and for each conversation.

The branch is what lasts. After every run, all that is in the worktree is committed to it, and the worktree lets go of
it, so that the user can check it out. A worktree is deleted at once if it holds nothing that its branch lacks, after a
while if that is only files which git ignores, and never if it is work that could not be committed.

Beside each worktree are its record, which is written once the checkout is whole, and the lock of whoever uses it.
"""

import logging
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from agent_bridge.agents.profile import Profile
from agent_bridge.presentation import wording
from agent_bridge.protocol import crypto, limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock, files, git
from agent_bridge.system.context import Context
from agent_bridge.system.git import GitError
from agent_bridge.system.locks import Lock

from .repository import Repository

log = logging.getLogger("agent_bridge.agent")

FOLDER = "worktrees"
BAD_CWD = "bad_cwd"
BRANCH_IN_USE = "branch_in_use"
KEPT_MS = 7 * 24 * 60 * limits.MINUTE_MS
MOST_KEPT = 20
_LOCK_SECONDS = 600
_REASON_CHARACTERS = 200


class _Record(NamedTuple):
    """What is stored of a worktree."""

    git_dir: str
    branch: str
    base: str
    """The commit that the branch's changes are counted from."""
    is_new_branch: bool
    head: str
    """The worktree's commit when a run last began or ended there."""
    is_in_use: bool
    """A run has begun there, and what it left has not been committed."""
    used_at: int


class Saved(NamedTuple):
    """What a run has left on its branch."""

    branch: str | None
    """None if the branch had nothing of its own, and has been deleted."""
    summary: str
    is_changed: bool
    """This run has changed something."""


def branch_name(agent: str, name: str) -> str:
    return f"agent-bridge/{agent}/{name}"


class Worktree:
    """Owns one worktree, which need not exist, from `open` until `close`. One thread may call it."""

    def __init__(self, path: Path, agent: str, context: Context) -> None:
        self.path = path
        self._context = context
        self._agent = agent
        self.branch = branch_name(self._agent, path.name)
        self._record_file = path.with_suffix(".json")
        self._lock = Lock(path.with_suffix(".lock"))

    def open(self, cwd: Path, earlier_branches: Sequence[str] = ()) -> Path:
        """Check the branch out, and return the worktree's counterpart of `cwd`.

        A branch that does not exist yet starts from the one of `earlier_branches` that has all the others' commits.
        If there is no such one, it starts from the commit of the checkout that `cwd` is in.
        """
        files.make_folder(self.path.parent)
        if not self._acquire(_LOCK_SECONDS):
            raise BridgeError(BRANCH_IN_USE, f"Another run is using the worktree of {self.branch}.", "Try again later.")
        try:
            return self._open(cwd, earlier_branches)
        except GitError as error:
            self._release()
            cause = f"{self._agent} cannot make a worktree of its cwd: {error}"
            raise BridgeError(BAD_CWD, cause, "Its owner has to mend that repository.") from None
        except BaseException:
            self._release()
            raise

    def close(self, message: str) -> Saved:
        """Commit what the run has left, and delete the worktree if it holds nothing else."""
        try:
            return self._close(message, may_lose_ignored=False)
        finally:
            self._release()

    def clear_up(self, *, is_expired: bool) -> Saved | None:
        """Commit what a crash has left, and delete the worktree if its time is over. One that is in use is left."""
        if not self._acquire(0):
            return None
        try:
            record = self._record()
            if record and (record.is_in_use or is_expired):
                return self._close("Save what was left in the worktree", may_lose_ignored=is_expired)
            return None
        finally:
            self._release()

    @property
    def used_at(self) -> int:
        record = self._record()
        return record.used_at if record else 0

    # Opening.

    def _open(self, cwd: Path, earlier_branches: Sequence[str]) -> Path:
        root = repository_root(self._agent, cwd)
        repository = Repository.of(root, self._context.env)
        start = repository.latest_of(earlier_branches) or self._commit_of(root)
        inside = cwd.relative_to(root)
        if inside.parts and repository.answer("cat-file", "-e", f"{start}:{inside.as_posix()}") is None:
            cause = f"The cwd of {self._agent} is in no commit of its repository, so a worktree would not have it."
            raise BridgeError(BAD_CWD, cause, "Its owner has to commit that folder, or give it another cwd.")
        earlier = self._settle_earlier_use(repository)
        holder = repository.checkout_of(self.branch)
        if holder and holder != self.path.resolve():
            cause = f"The branch {self.branch} is checked out elsewhere, and working on it would change that checkout."
            raise BridgeError(BRANCH_IN_USE, cause, "Switch that checkout to another branch, and try again.")
        tip = repository.tip(self.branch)
        self._check_out(repository, start, is_new_branch=tip is None, is_new_worktree=earlier is None)
        base = start if tip is None else repository.answer("merge-base", start, tip) or tip
        record = _Record(str(repository.git_dir), self.branch, base, tip is None, tip or start, True, clock.now_ms())
        files.write_json(self._record_file, record._asdict())
        return files.make_folder(self.path / inside, parents=True)

    def _commit_of(self, checkout: Path) -> str:
        try:
            return git.run(checkout, self._context.env, "rev-parse", "--verify", "HEAD^{commit}").strip()
        except GitError:
            cause = f"The repository of {self._agent} has no commit to make a worktree of."
            raise BridgeError(BAD_CWD, cause, "Its owner has to make a first commit.") from None

    def _settle_earlier_use(self, repository: Repository) -> _Record | None:
        """Commit whatever an earlier use has left, and return the record if the worktree is still there to be used."""
        record = self._record()
        if record is None and self._record_file.exists():
            raise GitError(f"{self._record_file.name} cannot be read")
        if record is None or not self.path.is_dir():
            # No runner has been in a worktree that has no record.
            self._delete(repository)
            return None
        is_same_repository = record.git_dir == str(repository.git_dir)
        self._close("Save what was left in the worktree", may_lose_ignored=not is_same_repository)
        record = self._record()
        if record and not (is_same_repository and repository.worktree_at(self.path)):
            cause = f"The worktree for {self.branch} is of a repository that is no longer the cwd of {self._agent}."
            raise BridgeError(BRANCH_IN_USE, cause, "Its owner has to move it away. `runs show` has its path.")
        return record

    def _check_out(self, repository: Repository, start: str, *, is_new_branch: bool, is_new_worktree: bool) -> None:
        if is_new_branch:
            repository.run("branch", "--no-track", self.branch, start)
        if is_new_worktree:
            with self._alone_in(repository):
                repository.run("worktree", "add", "--quiet", str(self.path), self.branch)
        elif own := repository.worktree_at(self.path):
            own.run("checkout", "--quiet", self.branch, "--")

    # Closing.

    def _close(self, message: str, *, may_lose_ignored: bool) -> Saved:
        record = self._record()
        if record is None:
            return Saved(self.branch, f"The worktree of branch {self.branch} was deleted during the run.", True)
        try:
            return self._save_and_tidy(record, message, may_lose_ignored=may_lose_ignored)
        except (GitError, OSError, BridgeError) as error:
            log.warning("cannot commit the work in %s", self.path)
            reason = wording.cut(str(error), _REASON_CHARACTERS)
            summary = (
                f"Its work could not all be committed to branch {self.branch}, and stays in its worktree ({reason})."
            )
            return Saved(self.branch, summary, is_changed=True)

    def _save_and_tidy(self, record: _Record, message: str, *, may_lose_ignored: bool) -> Saved:
        repository = Repository(Path(record.git_dir), self._context.env)
        own = repository.worktree_at(self.path)
        if own is None and self.path.is_dir():
            raise GitError("its repository has been moved or deleted, or no longer lists it")
        head = record.head
        inner: list[str] = []
        has_ignored = False
        if own and self.path.is_dir():
            head = self._commit_all(repository, own, record, message)
            inner = own.inner_repositories()
            has_ignored = own.has_ignored_files()
        used_at = clock.now_ms() if record.is_in_use else record.used_at
        files.write_json(self._record_file, record._replace(head=head, is_in_use=False, used_at=used_at)._asdict())
        if not inner and (may_lose_ignored or not has_ignored):
            self._delete(repository)
        tip = repository.tip(self.branch)
        if tip == record.base and record.is_new_branch and not repository.checkout_of(self.branch):
            repository.run("update-ref", "-d", f"refs/heads/{self.branch}", record.base)
            tip = None
        if tip is None:
            summary = "No file that git tracks or would add has changed, so no branch was kept."
        else:
            summary = f"Branch {self.branch} has {repository.changes(record.base, tip)}."
        if inner:
            summary += f" The files in {wording.quote(inner[0])}, a repository of its own, are only in its worktree."
        return Saved(self.branch if tip else None, summary, is_changed=tip not in (None, record.head) or bool(inner))

    def _commit_all(self, repository: Repository, own: Repository, record: _Record, message: str) -> str:
        """Put all that the worktree holds on the branch, let go of that, and return the worktree's commit."""
        # A runner that was killed in the middle of a git command leaves this behind.
        files.remove(own.git_dir / "index.lock")
        own.stage_all()
        tree = own.run("write-tree")
        head = own.run("rev-parse", "--verify", "HEAD^{commit}")
        if tree != own.run("rev-parse", f"{head}^{{tree}}"):
            head = own.commit(tree, [head], self._agent, message)
        tip = repository.tip(self.branch)
        if head != record.head and not (tip and repository.is_ancestor(head, tip)):
            if repository.checkout_of(self.branch) not in (None, self.path.resolve()):
                raise GitError("the branch is checked out elsewhere")
            if tip and not repository.is_ancestor(tip, head):
                # The runner has left the branch, so each of the two has commits that the other lacks.
                head = own.commit(tree, [head, tip], self._agent, message)
            repository.run("update-ref", f"refs/heads/{self.branch}", head, tip or "")
        own.run("update-ref", "--no-deref", "HEAD", head)
        return head

    def _delete(self, repository: Repository) -> None:
        # The record goes first, so that a half-deleted worktree is never taken for a run's changes.
        files.remove(self._record_file)
        own = repository.worktree_at(self.path)
        shutil.rmtree(self.path, ignore_errors=True)
        if own:
            # `git worktree prune` would also forget any of the user's own that are on a disk which is not mounted.
            with self._alone_in(repository):
                shutil.rmtree(own.git_dir, ignore_errors=True)

    # The record and the locks.

    def _record(self) -> _Record | None:
        stored = files.read_json(self._record_file)
        return _Record(*map(stored.__getitem__, _Record._fields)) if stored.keys() >= {*_Record._fields} else None

    def _acquire(self, timeout: float) -> bool:
        while self._lock.acquire(timeout):
            with suppress(FileNotFoundError):
                if self._lock.path.stat().st_ino == self._lock.inode():
                    return True
            # Its last holder has deleted the file that is now locked.
            self._lock.release()
        return False

    def _release(self) -> None:
        is_unused = not self._record_file.exists()
        if is_unused and sys.platform != "win32":
            files.remove(self._lock.path)
        self._lock.release()
        if is_unused and sys.platform == "win32":
            # Windows deletes no open file, so this leaves one that another process has locked meanwhile.
            with suppress(OSError):
                self._lock.path.unlink()

    @contextmanager
    def _alone_in(self, repository: Repository) -> Iterator[None]:
        """Keep other agents from adding or deleting a worktree meanwhile. Git fails if it meets a half-made one."""
        name = crypto.digest("repository", str(repository.git_dir).encode(errors="replace")).hex()[:16]
        lock = Lock(files.make_folder(self._context.data_dir / "repositories") / f"{name}.lock")
        lock.acquire(_LOCK_SECONDS)
        try:
            yield
        finally:
            lock.release()


def repository_root(agent: str, cwd: Path) -> Path:
    """Return the top of the checkout that a writing agent's cwd is in. Raises if it is in none."""
    root = git.root_of(cwd)
    if root is None:
        cause = f"{agent} may write, and its cwd is in no git repository, so it cannot be given a worktree."
        raise BridgeError(BAD_CWD, cause, "Its owner has to run `git init` there and commit, or make it read-only.")
    return root


def sweep(profile: Profile, now: int) -> None:
    """Commit what crashes have left, and delete the worktrees that are too old, or too many."""
    latest_first = sorted(_all_of(profile), key=lambda worktree: worktree.used_at, reverse=True)
    for position, worktree in enumerate(latest_first):
        worktree.clear_up(is_expired=position >= MOST_KEPT or now - worktree.used_at > KEPT_MS)


def delete_all(profile: Profile) -> None:
    """Delete a stopped agent's worktrees, and keep their branches. Raises if one has work that is on no branch."""
    for worktree in _all_of(profile):
        worktree.clear_up(is_expired=True)
    if kept := _all_of(profile):
        cause = f"{kept[0].path} holds work of {profile.name} that could not be committed."
        raise BridgeError("work_unsaved", cause, "Move or delete that folder, and run this again.")


def _all_of(profile: Profile) -> list[Worktree]:
    records = profile.path.glob(f"{FOLDER}/*.json")
    return [Worktree(record.with_suffix(""), profile.name, profile.context) for record in records]
