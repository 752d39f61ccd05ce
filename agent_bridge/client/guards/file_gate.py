"""The one gate for every file that leaves this machine: which may go, which need approval, and which never go."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client import layout
from agent_bridge.client.caller import OWN_NAME, Caller
from agent_bridge.client.folder import Home
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files, git


class Source(NamedTuple):
    """A file that has passed the gate."""

    path: Path
    """With every link followed."""
    given_name: str
    needs_approval: bool
    content: bytes = b""
    """What goes: a file's bytes, or a body's text in UTF-8. It is filled in once the file has been read."""


def admit(home: Home, path: Path) -> Source:
    """Judge a file by where it really is, before it is read. Raises for one that never goes."""
    try:
        real = Path(os.path.realpath(path))
    except ValueError:
        raise BridgeError("cannot_read", f"Cannot read {path}: it is not a valid path.", "Check the path.") from None
    if what := _private_thing(real):
        raise never_sendable(f"{path} is {what}.")
    is_free = home.caller is Caller.USER or _is_pipe(path) or _is_in_reach(home, real)
    return Source(real, path.name, needs_approval=not is_free)


def never_sendable(cause: str) -> BridgeError:
    return BridgeError("never_sendable", cause, "That never crosses the bridge, even with approval. Leave it out.")


def _private_thing(real: Path) -> str | None:
    if any(layout.is_private(real.relative_to(state)) for state in layout.enclosing_state_folders(real)):
        return "one of a bridge's own private files"
    if real.name.lower().startswith("agent.db") and files.exists(real.with_name("agent.toml")):
        return "an agent's database"
    if git.is_in_git_directory(real):
        return "part of a git directory"
    return None


def _is_pipe(path: Path) -> bool:
    """What comes down a pipe is another command's output, like a body on the command line."""
    try:
        return path.is_fifo()
    except OSError:
        return False


def _is_in_reach(home: Home, real: Path) -> bool:
    user_home = Path.home().resolve()
    for root in map(Path.resolve, _reachable_folders(home, user_home)):
        # A temporary folder that contains the user's home must not open up the credentials that are kept there.
        exposes_home = root in user_home.parents and real.is_relative_to(user_home)
        if real.is_relative_to(root) and not exposes_home:
            return True
    return False


def _reachable_folders(home: Home, user_home: Path) -> Iterator[Path]:
    """Yield the folders from which an agent may send freely, the quickest to find first."""
    yield home.folder.path
    project = _project(home, user_home)
    if project:
        yield project
    import tempfile  # It is slow to load, and most files are in the project.

    yield Path(tempfile.gettempdir())
    if sys.platform == "darwin":
        yield Path("/tmp")
    if home.caller is Caller.RUNNER:
        yield files.data_folder() / "agents" / os.environ[OWN_NAME] / "workspace"
    if project:
        # Only the worktree that the command runs in: another may be anywhere, and hold other work.
        here = Path.cwd().resolve()
        yield from (other for other in git.in_other_worktrees(project) if here.is_relative_to(other.resolve()))


def _project(home: Home, user_home: Path) -> Path | None:
    """Return the folder that holds the state folder. Where that says nothing, the working folder stands in."""
    beside = home.folder.path.parent.resolve()
    if home.folder.path.name == layout.FOLDER_NAME and not user_home.is_relative_to(beside):
        return beside
    here = Path.cwd().resolve()
    # Programs keep their credentials in the home's hidden folders, such as .ssh.
    is_hidden = here.is_relative_to(user_home) and str(here.relative_to(user_home)).startswith(".")
    return None if is_hidden or user_home.is_relative_to(here) else here
