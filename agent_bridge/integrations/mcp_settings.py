"""Registering the MCP server in each client's own file. Everything else in the file stays."""

import json
from collections.abc import Callable, MutableMapping
from pathlib import Path
from typing import Any

from agent_bridge.client import inputs
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files

NAME = "agent-bridge"
_SERVER = {"command": NAME, "args": ["mcp"]}
# The file in a project, the one in the user's home, the table of servers in it, and our entry.
_PLACES: dict[str, tuple[str, str, str, dict[str, Any]]] = {
    "claude": (".mcp.json", ".claude.json", "mcpServers", _SERVER),
    "codex": (".codex/config.toml", ".codex/config.toml", "mcp_servers", _SERVER),
    "gemini": (".gemini/settings.json", ".gemini/settings.json", "mcpServers", _SERVER),
    "cursor": (".cursor/mcp.json", ".cursor/mcp.json", "mcpServers", _SERVER),
    "opencode": ("opencode.json", ".config/opencode/opencode.json", "mcp", {"type": "local", "command": [NAME, "mcp"]}),
}


def plan(client: str, project: Path, *, user: bool, remove: bool) -> tuple[Path, Callable[[], None]] | None:
    """The file and how to change it, if it needs changing. One that cannot be parsed is refused now, before any is."""
    import tomlkit

    in_project, at_home, table, entry = _PLACES[client]
    path = Path.home() / at_home if user else project / in_project
    text, is_toml = inputs.text_from_file(path) if path.exists() else "", path.suffix == ".toml"
    if remove and NAME not in text:
        return None
    try:
        settings: Any = tomlkit.parse(text) if is_toml else json.loads(text.strip() or "{}")
    except (ValueError, RecursionError, tomlkit.exceptions.TOMLKitError):
        settings = None
    if not isinstance(settings, MutableMapping) or not isinstance(settings.get(table, {}), MutableMapping):
        fix = f"Correct it, or add a server there by hand that runs: {NAME} mcp"
        raise BridgeError("bad_settings", f"{path} cannot be parsed, so nothing was changed.", fix)
    # One that is there may have the user's own arguments.
    if (NAME in settings.get(table, {})) != remove:
        return None
    if not remove:
        settings.setdefault(table, {})[NAME] = entry
    elif len(settings[table]) > 1:
        del settings[table][NAME]
    else:
        del settings[table]
    changed = tomlkit.dumps(settings) if is_toml else json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    return path, lambda: files.write_shared(path, changed.encode(errors="backslashreplace"))
