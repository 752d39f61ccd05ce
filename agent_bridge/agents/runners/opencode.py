"""The runner for OpenCode, over ACP."""

import json
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files

from . import acp, child, private_paths
from .turn import Reply, SessionLost, Turn

_CONFIG = "OPENCODE_CONFIG_CONTENT"
_READ_ONLY_AGENT = "agent-bridge-read-only"
# This starts the name of a read-only session. OpenCode resumes a session in the folder in which it began.
_READ_ONLY_MARK = "read-only "


def run(turn: Turn) -> Reply:
    """Run `opencode acp`."""
    if turn.session and turn.session.startswith(_READ_ONLY_MARK) != turn.settings.read_only:
        raise SessionLost("runner_failed", "The session was begun with other permissions.")
    if turn.settings.read_only:
        return _run_read_only(turn)
    config = {"permission": {"external_directory": _allowed(turn.folders)}} if turn.folders else {}
    return _converse(turn, config, acp.Launch(["opencode", "acp"]))


def _run_read_only(turn: Turn) -> Reply:
    """Run it in an empty folder, and let it read the workspace from there.

    OpenCode runs the plugins of the folder that it is in, even with `--pure` and with project settings turned off.
    """
    config = {
        # An agent's own rules come after all the user's, and the last rule that matches wins.
        "agent": {_READ_ONLY_AGENT: {"mode": "primary", "permission": _read_only_rules(turn)}},
        "default_agent": _READ_ONLY_AGENT,
        # Reading a file would start a language server, which may be one of the repository's own programs.
        "lsp": False,
        "formatter": False,
        "snapshot": False,
        "share": "disabled",
    }
    elsewhere = turn._replace(
        workspace=_empty_folder(turn),
        instructions=f"{turn.instructions}\nYour working folder is really {turn.workspace}. Give tools absolute paths.",
        session=turn.session and turn.session.removeprefix(_READ_ONLY_MARK),
    )
    launch = acp.Launch(["opencode", "acp", "--pure"], {"OPENCODE_DISABLE_PROJECT_CONFIG": "1"}, mode=_READ_ONLY_AGENT)
    reply = _converse(elsewhere, config, launch)
    return reply._replace(session=reply.session and _READ_ONLY_MARK + reply.session)


def _empty_folder(turn: Turn) -> Path:
    data_dir = Path(turn.environment["AGENT_BRIDGE_DATA"]).resolve()
    workspace = turn.workspace.resolve()
    # OpenCode also looks in each folder above its own.
    if data_dir.is_relative_to(workspace) and any(workspace.glob("*opencode*")):
        cause = "OpenCode would load the workspace's settings, because agent-bridge's data folder is inside it."
        raise BridgeError("runner_failed", cause, "Give the agent a --cwd that does not hold that folder.")
    return files.make_folder(data_dir / "empty", parents=True)


def _read_only_rules(turn: Turn) -> dict[str, object]:
    private = private_paths.within_reach(turn)
    denied = {pattern: "deny" for path in private for pattern in (f"*/{path.name}", f"*/{path.name}/*")}
    return {
        "*": "deny",
        "read": {"*": "allow", "*.env": "deny", "*.env.*": "deny", **denied},
        "glob": "allow",
        # A search looks in every file, and no rule can leave one out of it.
        "grep": "deny" if private else "allow",
        "external_directory": {"*": "deny", **_allowed([turn.workspace, *turn.folders])},
    }


def _allowed(folders: Iterable[Path]) -> dict[str, str]:
    return {f"{path.as_posix()}/*": "allow" for folder in folders for path in (folder, folder.resolve())}


def _converse(turn: Turn, config: Mapping[str, Any], launch: acp.Launch) -> Reply:
    # Without this setting, a refused permission ends the turn with no answer.
    ours = {**config, "experimental": {"continue_loop_on_deny": True}}
    with child.scratch_folder() as scratch:
        ours["instructions"] = [str(child.write(scratch / "instructions.md", turn.instructions))]
        variables = {
            **launch.variables,
            _CONFIG: json.dumps(_merged(_users_config(turn), ours)),
            # OpenCode also serves its sessions on a port, to any user of this machine unless it has a password.
            "OPENCODE_SERVER_PASSWORD": secrets.token_urlsafe(),
        }
        command = [*launch.command, *turn.settings.args]
        launch = launch._replace(command=command, variables=variables, model=turn.settings.model, has_instructions=True)
        return acp.converse(turn, launch)


def _users_config(turn: Turn) -> dict[str, Any]:
    try:
        config = json.loads(turn.environment.get(_CONFIG) or "{}")
    except ValueError:
        config = None
    if not isinstance(config, dict):
        raise BridgeError("runner_failed", f"{_CONFIG} is not a JSON object.", "Write it without comments.")
    return config


def _merged(theirs: Any, ours: Any) -> Any:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs | {key: _merged(theirs.get(key), value) for key, value in ours.items()}
    if isinstance(theirs, list) and isinstance(ours, list):
        return theirs + ours
    return ours
