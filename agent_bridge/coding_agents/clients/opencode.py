"""OpenCode. It has no background shell, so a plugin rings it."""

from pathlib import Path

from agent_bridge.coding_agents.client import PROGRAM, UNNAMED, Client, Conversation, McpFile
from agent_bridge.config import env
from agent_bridge.system.context import Context

from . import opencode_settings

_HEADLESS_COMMANDS = ("run", "acp")


def conversation(context: Context) -> Conversation | None:
    pid = env.pid(context, "OPENCODE_PID")
    if not pid:
        return None
    from agent_bridge.system import processes  # psutil is slow to load, and only OpenCode's commands get this far.

    is_headless = any(argument in _HEADLESS_COMMANDS for argument in processes.arguments_of(pid))
    return None if is_headless else Conversation("opencode", UNNAMED, pid)


def _users_config_file(context: Context) -> Path:
    return opencode_settings.user_folder(context) / "opencode.json"


CLIENT = Client(
    name="opencode",
    program="opencode",
    settings_folder=".config/opencode",
    variables=("OPENCODE", "OPENCODE_PID"),
    hint="Start OpenCode anew, and ask the agent to host or join a bridge.",
    mcp_file=McpFile(
        "opencode.json",
        _users_config_file,
        table="mcp",
        entry={"type": "local", "command": [PROGRAM, "mcp"]},
        has_comments=True,
    ),
    user_folder=opencode_settings.user_folder,
    own_settings=opencode_settings.Installer,
    conversation=conversation,
    has_waking_hook=opencode_settings.has_plugin,
)
