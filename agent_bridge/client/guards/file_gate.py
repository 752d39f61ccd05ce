"""The one gate for every file that leaves this machine: which may go, which need approval, and which never go."""

import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client.storage import layout
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.staging import Staged
from agent_bridge.config.caller import Caller, own_agent
from agent_bridge.presentation import wording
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
    staged: Staged | None = None
    """In place of `content`, for a file that does not fit in an envelope."""
    warnings: tuple[str, ...] = ()
    """How what goes differs from what is on the disk."""

    @property
    def sha256(self) -> str:
        return self.staged.sha256 if self.staged else hashlib.sha256(self.content).hexdigest()


def typed_path(typed: str | os.PathLike[str]) -> Path:
    """Return the path of an attachment. Raises for an empty one, which `Path` would take for the working folder."""
    if not os.fspath(typed):
        fix = "Name the file or folder. If a variable was to give it, check that the variable is set."
        raise BridgeError("usage", "The path of a file to attach is empty.", fix)
    return Path(typed)


def admit(peer_dir: PeerDir, path: Path) -> Source:
    """Judge a file by where it really is, before it is read. Raises for one that never goes."""
    absolute = peer_dir.context.absolute(path)
    try:
        real = Path(os.path.realpath(absolute))
    except ValueError:
        raise BridgeError("cannot_read", f"Cannot read {path}: it is not a valid path.", "Check the path.") from None
    if what := _private_thing(real):
        raise never_sendable(f"{path} is {what}.")
    is_free = peer_dir.caller is Caller.USER or _is_pipe(absolute) or _is_in_reach(peer_dir, real)
    return Source(real, path.name, needs_approval=not is_free)


def refuse_in_folder(path: Path) -> None:
    """Raise for something that never goes, inside a folder that has been admitted."""
    if what := _private_thing(path):
        raise never_sendable(f"The folder holds {wording.escape(str(path))}, which is {what}.")


def never_sendable(cause: str) -> BridgeError:
    return BridgeError("never_sendable", cause, "That never crosses the bridge, even with approval. Leave it out.")


def _private_thing(real: Path) -> str | None:
    """Return what a file is, in words, if it is one that never goes."""
    if any(layout.is_private(real.relative_to(state)) for state in layout.enclosing_state_folders(real)):
        return "one of a bridge's own private files"
    if real.name.lower().startswith("agent.db") and files.exists(real.with_name("agent.toml")):
        return "an agent's database"
    if git.is_in_git_directory(real):
        return "part of a git directory"
    return None


def _is_pipe(path: Path) -> bool:
    """Tell whether a path is a pipe, which carries another command's output, like a body on the command line."""
    try:
        return path.is_fifo()
    except OSError:
        return False


def _is_in_reach(peer_dir: PeerDir, real: Path) -> bool:
    """Tell whether a file, or all that a folder holds, is in a folder from which an agent may send freely."""
    user_home = peer_dir.context.home.resolve()
    touches_home = real.is_relative_to(user_home) or user_home.is_relative_to(real)
    for root in map(Path.resolve, _reachable_folders(peer_dir, user_home)):
        # A temporary folder that contains the user's home must not open up the credentials that are kept there.
        exposes_home = root in user_home.parents and touches_home
        if real.is_relative_to(root) and not exposes_home:
            return True
    return False


def _reachable_folders(peer_dir: PeerDir, user_home: Path) -> Iterator[Path]:
    """Yield the folders from which an agent may send freely, the quickest to find first."""
    yield peer_dir.state_dir.path
    project = _project(peer_dir, user_home)
    if project:
        yield project
    yield peer_dir.context.temp_dir
    if sys.platform == "darwin":
        yield Path("/tmp")
    if agent := own_agent(peer_dir.context):
        yield from (_profile_folder(peer_dir, agent) / part for part in ("workspace", "worktrees", "files"))
    if project:
        # Only the worktree that the command runs in counts. Another may be anywhere, and hold other work.
        here = peer_dir.context.cwd.resolve()
        for other in git.in_other_worktrees(peer_dir.context, project):
            if here.is_relative_to(other.resolve()):
                yield other


def _profile_folder(peer_dir: PeerDir, agent: str) -> Path:
    """Return the folder of a runner's own agent. It has a suffix if another project had the name first."""
    profiles = peer_dir.context.data_dir / "agents"
    for status_file in profiles.glob("*.*/agent.json"):
        if files.read_json(status_file).get("peer_id") == peer_dir.peer_id:
            return status_file.parent
    return profiles / agent


def _project(peer_dir: PeerDir, user_home: Path) -> Path | None:
    """Return the folder that holds the state folder. Where that is no project, return the working folder."""
    beside = peer_dir.state_dir.path.parent.resolve()
    if peer_dir.state_dir.path.name == layout.FOLDER_NAME and not user_home.is_relative_to(beside):
        return beside
    here = peer_dir.context.cwd.resolve()
    # Programs keep their credentials in the home's hidden folders, such as .ssh.
    is_hidden = here.is_relative_to(user_home) and str(here.relative_to(user_home)).startswith(".")
    return None if is_hidden or user_home.is_relative_to(here) else here
