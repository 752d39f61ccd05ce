"""Which folder holds the profile that a name means, now that several projects may each have an agent of that name.

The first agent of a name is in `agents/NAME`, and another project's is in `agents/NAME.SUFFIX`. No name has a dot.
A profile never moves, since runners keep their sessions by the workspace's path. Its status file says whose it is.
"""

import hashlib
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agent_bridge.client.storage import location
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.config.caller import own_agent
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files, locks
from agent_bridge.system.context import Context

SETTINGS_FILE = "agent.toml"
_STATUS_FILE = "agent.json"
# A runner has its run's id and its agent's peer id in this variable.
_RUN_ID = "AGENT_BRIDGE_RUN"
_SUFFIX_CHARACTERS = 8
_CLAIM_SECONDS = 30


def root(context: Context) -> Path:
    """Return the folder that holds every profile of this user."""
    return context.data_dir / "agents"


def name_of(folder: Path) -> str:
    return folder.name.partition(".")[0]


def existing(context: Context, name: str) -> list[Path]:
    """Return the folder of each project's agent with this name."""
    return [folder for folder in _candidates(context, name) if (folder / SETTINGS_FILE).exists()]


def meant(context: Context, name: str) -> Path:
    """Return the folder of the project's own agent, or else of the user's only one, or else where a new one goes."""
    found = existing(context, name)
    if len(found) == 1:
        return found[0]
    return _of_runner(context, found) or own(context, name)


def own(context: Context, name: str) -> Path:
    """Return the folder of the project's own agent, or where that would go. A profile of no project is anyone's."""
    candidates = _candidates(context, name)
    if not candidates:
        return root(context) / name
    state_folder = _state_folder(context)
    if folder := next((folder for folder in candidates if belongs_to(folder, state_folder)), None):
        return folder
    if owner_of(root(context) / name) is None:
        return root(context) / name
    places = (root(context) / f"{name}.{_suffix(state_folder, attempt)}" for attempt in itertools.count())
    return next(place for place in places if owner_of(place) is None)


def owner_of(folder: Path) -> Path | None:
    """Return the state folder of the project that last created or started the agent in a profile's folder."""
    named = files.read_json(folder / _STATUS_FILE).get("folder")
    return Path(named) if isinstance(named, str) else None


def belongs_to(folder: Path, state_folder: Path) -> bool:
    """Tell whether a profile is that of the project with this state folder, which may have moved since."""
    before = owner_of(folder)
    if before is None:
        return False
    return os.path.realpath(before) == os.path.realpath(state_folder) or has_moved(folder, state_folder)


def has_moved(folder: Path, state_folder: Path) -> bool:
    """Tell whether an agent's peer is now in this state folder, and no longer in use where its profile says."""
    before = owner_of(folder)
    journal = Path("peers", str(_peer_id(folder)), "journal.db")
    if before is None or not files.exists(state_folder / journal):
        return False
    if not files.exists(before / journal):
        return True
    return not before.samefile(state_folder) and location.recorded(before).taken_over


@contextmanager
def claiming(context: Context) -> Iterator[None]:
    """Keep out every other command that is choosing a folder for a new agent."""
    lock = locks.Lock(files.make_folder(root(context), parents=True).with_name("agents.lock"))
    if not lock.acquire(timeout=_CLAIM_SECONDS):
        raise BridgeError("agent_busy", "Another command is creating an agent.", "Let it finish.")
    try:
        yield
    finally:
        lock.release()


def _candidates(context: Context, name: str) -> list[Path]:
    first = root(context) / name
    return [folder for folder in (first, *sorted(first.parent.glob(f"{name}.*"))) if folder.is_dir()]


def _of_runner(context: Context, folders: list[Path]) -> Path | None:
    """Return the folder of the agent whose runner this is. A runner's MCP server is told of no state folder."""
    marks = context.env.get(_RUN_ID, "").split() if own_agent(context) else []
    return next((folder for folder in folders if _peer_id(folder) in marks), None)


def _state_folder(context: Context) -> Path:
    return context.state_folder or StateDir.locate(context).path


def _peer_id(folder: Path) -> object:
    return files.read_json(folder / _STATUS_FILE).get("peer_id")


def _suffix(state_folder: Path, attempt: int) -> str:
    return hashlib.sha256(os.fsencode(state_folder) + str(attempt).encode()).hexdigest()[:_SUFFIX_CHARACTERS]
