"""The runner for Gemini CLI, over ACP."""

import tomlkit

from . import acp, child, coding_cli
from .turn import Reply, Turn

_READING_TOOLS = ["read_file", "list_directory", "glob", "grep_search"]
# Everything else is denied, which takes in sub-agents, plan mode, the web, and any tool that a later version adds.
_READ_ONLY_RULES = (
    {"toolName": "*", "decision": "deny", "priority": 997},
    {"toolName": _READING_TOOLS, "decision": "allow", "priority": 998},
)
# In a folder that it does not trust, Gemini CLI loads no settings, hooks, agents or MCP servers of the folder's.
_UNTRUSTED = {"GEMINI_CLI_TRUST_WORKSPACE": "false"}


def run(turn: Turn) -> Reply:
    """Run `gemini --acp`."""
    settings = turn.settings
    command = ["gemini", "--acp", *coding_cli.flags(model=settings.model)]
    command += [f"--include-directories={folder}" for folder in turn.folders]
    if not settings.read_only:
        return acp.converse(turn, acp.Launch([*command, *settings.args]))
    with child.scratch_folder() as scratch:
        policy = child.write(scratch / "read-only.toml", tomlkit.dumps({"rule": list(_READ_ONLY_RULES)}))
        # The first outranks every setting, but is ignored on a machine that has an administrator's policies.
        command += [f"--admin-policy={policy}", f"--policy={policy}", "--extensions=none"]
        return acp.converse(turn, acp.Launch([*command, *settings.args], _UNTRUSTED))
