"""The runner for OpenCode, over ACP."""

import json
import secrets
from pathlib import Path
from typing import Any

from agent_bridge.protocol.errors import BridgeError

from . import acp, child
from .turn import Reply, Turn

_CONFIG = "OPENCODE_CONFIG_CONTENT"
# An agent's own rules come after all the user's, and the last rule that matches wins.
_READ_ONLY_AGENT = "agent-bridge-read-only"
_PRIVATE = {"*.env": "deny", "*.env.*": "deny", "*.agent-bridge": "deny", "*.agent-bridge/*": "deny"}


def run(turn: Turn) -> Reply:
    """Run `opencode acp`."""
    settings = turn.settings
    command = ["opencode", "acp"]
    # OpenCode also serves its sessions on a port, to any user of this machine unless it has a password.
    variables = {"OPENCODE_SERVER_PASSWORD": secrets.token_urlsafe()}
    config = _users_config(turn)
    # Without this, a refused permission ends the turn with no answer.
    config["experimental"] = {**config.get("experimental", {}), "continue_loop_on_deny": True}
    folders = {f"{folder.as_posix()}/*": "allow" for folder in turn.folders}
    if settings.read_only:
        command.append("--pure")
        variables["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
        config |= _read_only_config(folders)
    elif folders:
        config["permission"] = {**config.get("permission", {}), "external_directory": folders}
    with child.scratch_folder() as scratch:
        config["instructions"] = [*config.get("instructions", ()), str(_instructions_file(turn, scratch))]
        variables[_CONFIG] = json.dumps(config)
        # A session that is resumed would otherwise keep the agent of its last turn.
        mode = _READ_ONLY_AGENT if settings.read_only else ""
        launch = acp.Launch([*command, *settings.args], variables, settings.model, mode, has_instructions=True)
        return acp.converse(turn, launch)


def _instructions_file(turn: Turn, scratch: Path) -> Path:
    return child.write(scratch / "instructions.md", turn.instructions)


def _users_config(turn: Turn) -> dict[str, Any]:
    try:
        config = json.loads(turn.environment.get(_CONFIG) or "{}")
    except ValueError:
        config = None
    if not isinstance(config, dict):
        raise BridgeError("runner_failed", f"{_CONFIG} is not a JSON object.", "Write it without comments.")
    return config


def _read_only_config(folders: dict[str, str]) -> dict[str, Any]:
    permission = {
        "*": "deny",
        "read": {"*": "allow", **_PRIVATE},
        "glob": "allow",
        "grep": "allow",
        "external_directory": {"*": "deny", **folders},
    }
    return {
        "agent": {_READ_ONLY_AGENT: {"mode": "primary", "permission": permission}},
        "default_agent": _READ_ONLY_AGENT,
        # Reading a file would start a language server, which may be one of the repository's own programs.
        "lsp": False,
        "formatter": False,
        "snapshot": False,
        "share": "disabled",
    }
