"""Registering the MCP server in a client's own file. Everything else in the file stays."""

import json
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from agent_bridge.config import input_files
from agent_bridge.protocol.errors import BridgeError

from . import jsonc
from .client import PROGRAM, McpFile, Scope


class Rewrite(NamedTuple):
    path: Path
    content: bytes


def plan(file: McpFile, scope: Scope, *, remove: bool) -> Rewrite | None:
    """Return what the file should become, if it needs changing. Raises if it cannot be parsed."""
    path = _path(file, scope)
    text = input_files.text_from_file(scope.context, path) if path.exists() else ""
    if remove and PROGRAM not in text:
        return None
    settings = _parse(path, jsonc.without_comments(text) if file.has_comments else text, file.table)
    servers = settings.get(file.table, {})
    # An entry that is there already may have the user's own arguments.
    if (PROGRAM in servers) != remove:
        return None
    if not remove:
        settings.setdefault(file.table, {})[PROGRAM] = file.entry
    elif len(servers) > 1:
        del servers[PROGRAM]
    else:
        del settings[file.table]
    content = _dump(path, settings, text)
    if path.exists() and b"\r" in path.read_bytes():
        content = content.replace("\r\n", "\n").replace("\n", "\r\n")
    return Rewrite(path, content.encode(errors="backslashreplace"))


def _path(file: McpFile, scope: Scope) -> Path:
    if not scope.is_user:
        return scope.project / file.in_project
    return scope.context.home / file.in_home if isinstance(file.in_home, str) else file.in_home(scope.context)


def _parse(path: Path, text: str, table: str) -> MutableMapping[str, Any]:
    try:
        settings = tomlkit.parse(text) if path.suffix == ".toml" else json.loads(text.strip() or "{}")
    except (ValueError, RecursionError, tomlkit.exceptions.TOMLKitError):
        settings = None
    if not isinstance(settings, MutableMapping) or not isinstance(settings.get(table, {}), MutableMapping):
        fix = f"Correct it, or add a server there by hand that runs: {PROGRAM} mcp"
        raise BridgeError("bad_settings", f"{path} cannot be parsed, so nothing was changed.", fix)
    return settings


def _dump(path: Path, settings: MutableMapping[str, Any], former_text: str) -> str:
    if path.suffix == ".toml":
        return tomlkit.dumps(settings)
    return jsonc.with_comments_of(former_text, json.dumps(settings, indent=2, ensure_ascii=False) + "\n")
