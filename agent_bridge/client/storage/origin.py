"""Refusing a state folder that came with a project and was not made by this user.

Such a folder would bring a stranger's keys and bridge, and notes and approvals that pass for the user's.
"""

import os
import sys
from pathlib import Path

from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files, git
from agent_bridge.system.context import Context

from . import layout

_CODE = "foreign_folder"


def refuse_if_tracked(context: Context, folder: Path) -> None:
    """Refuse a folder whose private parts git tracks. A pull can add them at any time, so this is always checked."""
    for place in dict.fromkeys([folder, folder.resolve()]):
        for tracked in git.tracked_files(context, place):
            inside = Path(*tracked.path.parts[len(place.parts) :])
            if layout.is_private(inside) or not tracked.is_regular:
                shown = wording.path_argument(context, folder)
                raise BridgeError(
                    _CODE,
                    f"Git tracks {context.shown(tracked.path)}, so whoever wrote this repository controls the state"
                    " folder. It is not used.",
                    f"Tell your user. To discard it: git rm -rf {shown}, and delete what is left."
                    f" If they committed their own: git rm -r --cached {shown}. Its keys and mail stay in git's"
                    " history, so if that is shared, close this bridge and pair again.",
                )


def refuse_if_nested(folder: Path) -> None:
    """Refuse a folder inside another state folder, where an agent may write with no prompt."""
    for outer in layout.enclosing_state_folders(folder.resolve()):
        raise BridgeError(
            "nested_folder",
            f"{folder} is inside the state folder {outer}, so it cannot be one itself.",
            "Run this from the project, or name a folder elsewhere.",
        )


def refuse_unless_made_here(context: Context, folder: Path) -> None:
    """Refuse a folder that this program cannot have written: it makes no links, and keeps everything private."""
    contents = [path.relative_to(folder) for path in folder.rglob("*")]
    if folder.is_symlink() and contents and not layout.is_state_folder(folder.resolve()):
        raise _foreign(context, folder, "it is a link to a folder of other files")
    for inside in contents:
        if (folder / inside).is_symlink() and not _may_be_a_link(inside):
            raise _foreign(context, folder, f"{inside} in it is a link")
    holds_state = any(layout.is_private(inside) and inside.name != ".gitignore" for inside in contents)
    if holds_state and not _has_private_modes(folder):
        raise _foreign(context, folder, "other users can read it, as after a download or a checkout")


def _may_be_a_link(inside: Path) -> bool:
    """The user's own drafts and rules are only ever read."""
    return inside == Path(layout.RULES_FILE) or (inside.parts[0] == "outbox" and len(inside.parts) > 1)


def _has_private_modes(folder: Path) -> bool:
    if sys.platform == "win32" or _is_private(folder):
        return True
    keys = list(folder.glob("peers/*/keys.json"))
    if keys and all(map(_is_private, keys)):
        return True
    return not _keeps_modes(folder)


def _keeps_modes(folder: Path) -> bool:
    """A Windows drive under WSL, or a memory stick, shows every file as open to all."""
    probe = folder / f".{os.urandom(8).hex()}.tmp"
    try:
        os.close(files.open_private(probe))
    except BridgeError:
        return True
    is_private = _is_private(probe)
    probe.unlink()
    return is_private


def _is_private(path: Path) -> bool:
    return not path.stat().st_mode & 0o077


def _foreign(context: Context, folder: Path, sign: str) -> BridgeError:
    return BridgeError(
        _CODE,
        f"{context.shown(folder)} seems to have come with the project: {sign}. It is not used.",
        f"Tell your user. To discard it, delete {wording.path_argument(context, folder)}."
        " Only if they made it themselves: agent-bridge adopt",
    )
