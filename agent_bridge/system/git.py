"""Running git. Without git or a repository, the answer to each question about a folder is empty."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from . import git_stamps
from .context import Context

_TIMEOUT_SECONDS = 30
_REGULAR_FILE_MODES = ("100644", "100755")
# The repository may be a stranger's, and these settings of its own would have git run a program.
_SAFE_SETTINGS = ("-c", "core.fsmonitor=", "-c", "safe.bareRepository=explicit", "-c", "protocol.allow=never")
_MOST_REMEMBERED = 1000

_remembered_entries: dict[Path, tuple[list[git_stamps.Stamp], list[str]]] = {}


class GitError(Exception):
    """Git could not be run, or has failed. The text says why, in git's words if it gave any."""


class TrackedFile(NamedTuple):
    """One entry of git's index."""

    path: Path
    is_regular: bool
    """False for a link or a submodule."""


def tracked_files(context: Context, path: Path) -> list[TrackedFile]:
    """Return what git tracks at or below `path`, in any letter case."""
    tracked = []
    for entry in _index_entries(context.absolute(path), context.env):
        details, _, name = entry.partition("\t")
        tracked.append(TrackedFile(path.parent / name, details.startswith(_REGULAR_FILE_MODES)))
    return tracked


def in_other_worktrees(context: Context, folder: Path) -> list[Path]:
    """Return the same folder in each other worktree of its repository, the main checkout first."""
    folder = context.absolute(folder).resolve()
    root = root_of(folder)
    if root is None:
        return []
    lines = _entries(folder, context.env, "worktree", "list", "--porcelain", separator="\n")
    worktrees = [Path(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree ")]
    return [worktree / folder.relative_to(root) for worktree in worktrees if worktree.resolve() != root]


def is_in_git_directory(path: Path) -> bool:
    """Tell whether a path is git's own: in a `.git` or a bare repository, and not in a worktree that is kept there."""
    for above in (path, *path.parents):
        if above.name.lower() == ".git":
            return True
        if all(os.path.lexists(above / name) for name in ("HEAD", "objects", "refs")):
            return True
        if os.path.lexists(above / ".git"):
            return False
    return False


def root_of(folder: Path) -> Path | None:
    """Return the top of the worktree that a folder is in."""
    for above in (folder, *folder.parents):
        if os.path.lexists(above / ".git"):
            return above
    return None


def run(
    folder: Path,
    env: Mapping[str, str],
    *arguments: str,
    variables: Mapping[str, str] | None = None,
    timeout: float = _TIMEOUT_SECONDS,
) -> str:
    """Run git in a folder, and return what it prints. Of git's own variables, only those in `variables` are set."""
    program = _find_program(env)
    if program is None:
        raise GitError("git is not installed")
    # Inside a git hook, these variables would point git at another repository or index.
    environment = {name: value for name, value in env.items() if not name.startswith("GIT_")}
    command = [program, *_SAFE_SETTINGS, *arguments]
    try:
        result = subprocess.run(
            command,
            cwd=folder,
            env=environment | dict(variables or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
        )
    except OSError as error:
        raise GitError(f"git cannot be run in {folder}: {error.strerror}") from error
    except subprocess.TimeoutExpired as error:
        raise GitError(f"git did not finish in {timeout:g} s") from error
    if result.returncode:
        said = " ".join(result.stderr.decode(errors="replace").split())
        raise GitError(said or f"git exited with {result.returncode}")
    return os.fsdecode(result.stdout)


def _index_entries(path: Path, env: Mapping[str, str]) -> list[str]:
    """Return git's lines for a path. Every command asks, so a daemon remembers them for as long as the index stands."""
    stamps = git_stamps.above(path.parent)
    known_stamps, entries = _remembered_entries.get(path, (None, []))
    if stamps and stamps == known_stamps:
        return entries
    is_settled = git_stamps.are_settled(stamps)
    try:
        arguments = ("ls-files", "--stage", "-z", "--", f":(icase,literal){path.name}")
        printed = run(path.parent, env, *arguments) if root_of(path.parent) else ""
    except GitError:
        return []
    entries = [entry for entry in printed.split("\0") if entry]
    if len(_remembered_entries) >= _MOST_REMEMBERED:
        _remembered_entries.clear()
    if is_settled:
        _remembered_entries[path] = stamps, entries
    return entries


def _entries(folder: Path, env: Mapping[str, str], *arguments: str, separator: str = "\0") -> list[str]:
    """Run git in a folder, and return the entries that it prints."""
    try:
        printed = run(folder, env, *arguments) if root_of(folder) else ""
    except GitError:
        return []
    return [entry for entry in printed.split(separator) if entry]


def _find_program(env: Mapping[str, str]) -> str | None:
    """Find git by absolute paths only, since the working folder may hold a stranger's `git`."""
    name = "git.exe" if os.name == "nt" else "git"
    for folder in (*os.get_exec_path(env), *os.defpath.split(os.pathsep)):
        path = Path(folder, name)
        if path.is_absolute() and shutil.which(path):
            return str(path)
    return None
