"""The names in a state folder, and how to recognise one."""

import os
from pathlib import Path

FOLDER_NAME = ".agent-bridge"
# These parts hold drafts and mail as plain files. The rest holds keys, journals and tokens.
PUBLIC_PARTS = ("outbox", "attachments", "bodies", "reports", "previews")
RULES_FILE = "coordinator.toml"
# In `relay/`, before the locator of an invitation that is not yet in the roster.
HELD_INVITATION = "invitation-"


def is_state_folder(path: Path) -> bool:
    """Tell whether this is a state folder, also under a name that AGENT_BRIDGE_DIR gave it."""
    if path.name.lower() == FOLDER_NAME:
        return True
    if os.path.lexists(path / "format.json") and os.path.lexists(path / "outbox"):
        return True
    return any(path.glob("peers/peer_*/keys.json"))


def is_private(inside: Path) -> bool:
    """Tell whether a path, given relative to a state folder, is in one of its private parts."""
    return not inside.parts or inside.parts[0] not in (*PUBLIC_PARTS, RULES_FILE)


def held_locators(folder: Path) -> set[str]:
    return {path.stem.removeprefix(HELD_INVITATION) for path in folder.glob(f"relay/{HELD_INVITATION}*.json")}


def enclosing_state_folders(path: Path) -> list[Path]:
    return [above for above in path.parents if is_state_folder(above)]
