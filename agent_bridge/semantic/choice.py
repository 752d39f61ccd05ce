"""Which embedding model the user has chosen, if any."""

import re
from pathlib import Path

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import extras
from agent_bridge.system.context import Context

VARIABLE = "AGENT_BRIDGE_EMBEDDING_MODEL"
OFF = "off"
DEFAULT = "Xenova/all-MiniLM-L6-v2"
_HUB_NAME = re.compile(r"[A-Za-z0-9][\w.-]*/[A-Za-z0-9][\w.-]*")


def source(context: Context) -> str:
    """Return the model's name on the hub, or the absolute path of its folder. Raise if there is to be no model."""
    typed = context.env.get(VARIABLE, "").strip() or DEFAULT
    if typed.lower() == OFF:
        raise BridgeError("model_off", f"{VARIABLE} is {OFF}.", "Unset it to compare by meaning.")
    extras.require("semantic")
    if _HUB_NAME.fullmatch(typed):
        return typed
    folder = context.expand_home(typed) if typed.partition("/")[0] == "~" else Path(typed)
    # Agents and commands run in different folders, so a relative path would mean a different model to each.
    if not folder.is_absolute():
        fix = f"Give a name on the hub such as {DEFAULT}, a folder's absolute path, or {OFF}."
        raise BridgeError("bad_setting", f"{VARIABLE} names no model.", fix)
    return str(folder)
