"""The runner for Gemini CLI, over ACP."""

import re

import tomlkit

from . import acp, child, coding_cli, private_paths
from .turn import Reply, Turn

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
        policy = child.write(scratch / "read-only.toml", tomlkit.dumps({"rule": _read_only_rules(turn)}))
        # The first outranks every setting, but is ignored on a machine that has an administrator's policies.
        command += [f"--admin-policy={policy}", f"--policy={policy}", "--extensions=none"]
        return acp.converse(turn, acp.Launch([*command, *settings.args], _UNTRUSTED))


def _read_only_rules(turn: Turn) -> list[dict[str, object]]:
    """Deny all but reading. That takes in sub-agents, plan mode, the web, and any tool that a later version adds."""
    private = private_paths.within_reach(turn)
    # A search can be told to look in any file, and no rule can leave one out of it.
    reading = ["read_file", "list_directory", "glob", *([] if private else ["grep_search"])]
    rules: list[dict[str, object]] = [
        {"toolName": "*", "decision": "deny", "priority": 997},
        {"toolName": reading, "decision": "allow", "priority": 998},
    ]
    if private:
        names = "|".join(re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", path.name) for path in private)
        # Gemini CLI decodes a path's percent escapes after the rules have seen it.
        pattern = rf'(?i)[/\\"@\s]({names})[/\\"\s]|%[0-9a-f]{{2}}'
        rules.append({"toolName": reading, "argsPattern": pattern, "decision": "deny", "priority": 999})
    return rules
