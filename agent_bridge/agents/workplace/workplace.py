"""One run's place of work: the folder that its runner starts in, the files that it gets, and those that it leaves."""

import logging
import shutil
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path

from agent_bridge.agents.authorship import Passage
from agent_bridge.agents.job import Job
from agent_bridge.agents.profile import Profile, Settings
from agent_bridge.agents.runners import RUNNERS, Writes
from agent_bridge.agents.store import Store
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files, git
from agent_bridge.system.git import GitError

from . import folders, given_files, returned_files, worktrees
from .repository import Repository
from .worktrees import Worktree

log = logging.getLogger("agent_bridge.agent")

GIVEN = "AGENT_BRIDGE_FILES"
OUT = "AGENT_BRIDGE_OUT"
# An agent that was started from a git hook has these, and they would point its runner's git at the user's checkout.
_GIT_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_IN_WORKTREE = "You are in a git worktree of your own. What you change is committed to its branch when you finish."


def cwd_of(profile: Profile, settings: Settings, project: Path) -> Path | None:
    """Return the folder that an agent is pointed at, if there is one. Raises if the agent cannot work there."""
    if not settings.cwd:
        return None
    cwd = (project / profile.context.expand_home(settings.cwd)).resolve()
    if not cwd.is_dir():
        cause = f"The cwd of {profile.name} has gone, or is no folder."
        raise BridgeError(
            worktrees.BAD_CWD, cause, f"Its owner can run: agent-bridge agent update {profile.name} --cwd DIR"
        )
    if _needs_worktrees(settings):
        worktrees.repository_root(profile.name, cwd)
    return cwd


def sweep(profile: Profile, store: Store, now: int) -> None:
    """Delete the files and worktrees that are no longer needed. A failure is only logged."""
    try:
        folders.sweep(profile, store, now)
        worktrees.sweep(profile, now)
    except (BridgeError, OSError) as error:
        log.warning("cannot clear up: %s", error)


class Workplace:
    """Owns one run's worktree and folders of files. The run's thread calls the methods, in their order here.

    `open` fills in the attributes, which are what the runner is given.
    """

    def __init__(self, profile: Profile, store: Store, mailbox: Mailbox, job: Job, run_id: str, name: str) -> None:
        """`name` is that of the conversation, whose runs share their files and their worktree."""
        self._profile = profile
        self._store = store
        self._mailbox = mailbox
        self._job = job
        self._run_id = run_id
        self._name = name
        self._folder = folders.root(profile) / _folder_name(job, run_id, name)
        self._has_answer = False
        self._may_write = False
        self._out: Path | None = None
        self._given: list[Path] = []
        self._worktree: Worktree | None = None
        self._returned: returned_files.Collected | None = None
        self._notes: list[str] = []
        self.cwd = profile.workspace
        self.passages: list[Passage] = []

    def open(self, settings: Settings, check: Callable[[], None]) -> None:
        """Get everything ready for a runner. `settings` are the run's, which may be stricter than the agent's."""
        agents_own = self._profile.settings()
        cwd = cwd_of(self._profile, agents_own, self._mailbox.peer_dir.state_dir.project)
        self._may_write = _needs_worktrees(settings)
        self._give_files(settings, check)
        if _can_return_files(settings):
            self._prepare_out()
        if cwd and (_needs_worktrees(agents_own) or self._has_earlier_branch(cwd, settings)):
            self.cwd = self._open_worktree(cwd)
        else:
            self.cwd = cwd or files.make_folder(self._profile.workspace)

    @property
    def folders(self) -> list[Path]:
        return [self._folder] if self._folder.is_dir() else []

    def instructions(self) -> list[str]:
        """Return the lines that are added to what the runner is told."""
        lines = [_IN_WORKTREE] if self._worktree and self._may_write else []
        return [*lines, f"To return files, put them in {self._out}"] if self._out else lines

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Return the runner's variables, which tell a program what a model is told in words."""
        kept = {name: value for name, value in inherited.items() if name not in _GIT_PLACES}
        # Without the last, even `git status` writes to the user's index.
        return kept | {GIVEN: "\n".join(map(str, self._given)), OUT: str(self._out or ""), "GIT_OPTIONAL_LOCKS": "0"}

    def collect_files(self, known_secrets: Collection[str]) -> None:
        """Take the files that the runner has left for its caller. Call it only for a run that has an answer."""
        self._has_answer = True
        if self._out:
            kept = folders.root(self._profile) / self._run_id
            self._returned = returned_files.collect(self._mailbox.peer_dir, self._out, kept, known_secrets)
            self._notes += self._returned.notes

    def close(self) -> str:
        """Commit the runner's changes, however the run has ended. Return what its caller has to be told."""
        if self._worktree:
            subject = f"Work on {names.short(self._job.task)}" if self._job.task else "Work on a request"
            saved = self._worktree.close(f"{subject} from {self._job.caller_role}\n\nRun: {self._run_id}")
            self._store.runs.note_worktree(self._run_id, self._worktree.path, saved.branch)
            if saved.is_changed or self._job.task:
                self._notes.append(saved.summary)
        return " ".join(self._notes)

    @property
    def returned(self) -> list[Path]:
        return self._returned.paths if self._returned else []

    def tidy(self) -> None:
        """Empty `out` of a run that has been recorded as done, and delete the folder of a task that is."""
        if self._returned:
            for path in self._returned.originals:
                shutil.rmtree(path, ignore_errors=True)
                files.remove(path)
            with suppress(BridgeError):
                self._set_aside()
        if self._job.task and self._has_answer:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _give_files(self, settings: Settings, check: Callable[[], None]) -> None:
        given, missing = given_files.gather(self._mailbox, self._job.files, check)
        if given and _has_file_tools(settings):
            self._given = given_files.copy_into(self._folder / "in", given)
            self.passages = given_files.as_paths(given, self._given)
        elif given:
            self.passages = given_files.as_text(given)
        for origin in missing:
            self.passages.append(Passage(origin, "These files could not be had, and are left out. They are from"))
            self._notes.append(f"It worked without the files from {origin}, which did not reach it.")
        if self.passages:
            self._store.runs.note_files(self._run_id, self.passages)

    def _prepare_out(self) -> None:
        self._out = self._folder / "out"
        # A task's retry goes on where its last run stopped. In a conversation, the next request is another matter.
        if not self._job.task or self._out.is_symlink():
            self._set_aside()
        files.make_folder(self._out, parents=True)

    def _set_aside(self) -> None:
        """Move what is in `out` to where no answer takes it from."""
        out = self._folder / "out"
        if out.is_symlink() or out.is_file():
            files.remove(out)
        elif any(out.glob("*")):
            unsent = files.make_folder(folders.root(self._profile) / f"{self._run_id}.unsent")
            files.move(out, unsent / ("refused" if self._returned else "earlier"))

    def _has_earlier_branch(self, cwd: Path, settings: Settings) -> bool:
        """Return whether a task that this one waited for has left its work on a branch, and so not in the checkout."""
        root = git.root_of(cwd) if self._job.earlier_branches and _has_file_tools(settings) else None
        if root is None:
            return False
        with suppress(GitError):
            return Repository.of(root, self._profile.context.env).latest_of(self._job.earlier_branches) is not None
        return False

    def _open_worktree(self, cwd: Path) -> Path:
        name = names.short(self._job.task) if self._job.task else self._name
        worktree = Worktree(self._profile.path / worktrees.FOLDER / name, self._profile.name, self._profile.context)
        inside = worktree.open(cwd, self._job.earlier_branches)
        self._worktree = worktree
        self._store.runs.note_worktree(self._run_id, worktree.path, worktree.branch)
        return inside


def _folder_name(job: Job, run_id: str, conversation: str) -> str:
    if conversation == run_id:
        return f"{run_id}.work"
    # A blocked task may be tried again long after its conversation has expired.
    return names.short(job.task) if job.task else conversation


def _needs_worktrees(settings: Settings) -> bool:
    return not settings.read_only and RUNNERS[settings.runner].writes is not Writes.NEVER


def _can_return_files(settings: Settings) -> bool:
    # Nothing keeps a command from writing, and every other runner is kept from it when it is read-only.
    return _needs_worktrees(settings) or settings.runner == "command"


def _has_file_tools(settings: Settings) -> bool:
    # Read-only Hermes is left nothing but a to-do list.
    is_stripped = settings.runner == "hermes" and settings.read_only
    return RUNNERS[settings.runner].writes is not Writes.NEVER and not is_stripped
