"""Which folder is the project whose `agent-bridge.toml` a command means. It is light enough for every `up`."""

from pathlib import Path

from agent_bridge.client.storage.layout import FOLDER_NAME
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files
from agent_bridge.system.context import Context

FILE_NAME = "agent-bridge.toml"


def find(context: Context) -> tuple[Path, Path]:
    """Return the project's state folder and its root, which need have neither a state folder nor the file.

    The root is the nearest folder, at or above the working folder, that has one of the two.
    """
    state_dir = StateDir.locate(context)
    if context.env.get("AGENT_BRIDGE_DIR"):
        return state_dir.path, state_dir.project
    for folder in (context.cwd, *context.cwd.parents):
        if folder == state_dir.project and state_dir.path.is_dir():
            break
        if _has_file(context, folder):
            return folder / FOLDER_NAME, folder
    return state_dir.path, state_dir.project


def existing_file(context: Context) -> Path | None:
    """Return the project's file, if it has one."""
    _, root = find(context)
    path = root / FILE_NAME
    if _has_file(context, root):
        return path
    if files.exists(path):
        fix = f"Read it, and if you trust it, run this in {root}."
        raise BridgeError("bad_team", f"{path} belongs to another user, and it can name any command.", fix)
    return None


def _has_file(context: Context, folder: Path) -> bool:
    """Someone else's file in a shared place above, such as /tmp, must not choose what runs."""
    path = folder / FILE_NAME
    if folder == context.cwd:
        return path.is_symlink() or files.exists(path)
    return files.exists(path) and files.is_mine(path)
