"""What a coding agent may do with no prompt. All of it has to be safe for an agent that a peer has talked round."""

import re

# The user should see the rest: who is in the bridge, approvals, paused threads, and work for their own agents.
ROUTINE_COMMANDS = (
    *("send", "wait", "inbox", "log", "status", "brief", "version", "report", "retract", "fetch"),
    *("doctor", "dashboard", "approval request", "approval wait", "approval list", "task", "health"),
    *("coordinator status", "coordinator explain", "discover"),
)
ROUTINE_TOOLS = ("send", "wait", "inbox", "status", "approval_request")
PROFILE = ".agent-bridge/profile.md"
# Drafts and the profile only: a test runner would run a file such as `outbox/a.test.js`.
_DRAFTS = ("Edit(.agent-bridge/outbox/*.json)", "Edit(.agent-bridge/outbox/*.txt)", f"Edit({PROFILE})")


def claude_rules_for(shell: str) -> tuple[str, ...]:
    """Return the rules that allow the routine commands in one of Claude Code's shell tools."""
    return tuple(f"{shell}(agent-bridge {command}:*)" for command in ROUTINE_COMMANDS)


# A project's settings are shared between machines, so they have the rules for both tools.
CLAUDE_RULES = (*claude_rules_for("Bash"), *claude_rules_for("PowerShell"), *_DRAFTS)
# The rules for drafts also match a folder named `a.json`, with all that is in it. A rule to ask overrides them.
CLAUDE_ASK_RULES = ("Edit(.agent-bridge/outbox/*/*)", f"Edit({PROFILE}/*)")
CLAUDE_MCP_RULES = tuple(f"mcp__agent-bridge__{tool}" for tool in ROUTINE_TOOLS)
# Version 0.1.0 wrote these.
RETIRED_CLAUDE_RULES = (
    *("Bash(agent-bridge host:*)", "Bash(agent-bridge connect:*)", "Bash(agent-bridge resume:*)"),
    "Edit(.agent-bridge/outbox/**)",
)
_CLAUDE_PREFIX_RULE = re.compile(r"(Bash|PowerShell)\((?i:agent-bridge(?:\.exe)?)(?: ([\w ]+?))?[: ]?\*\)")


def commands_in_claude_rule(rule: object) -> str | None:
    """Return the start of the commands that a rule for this program matches, which is empty if it matches all."""
    found = _CLAUDE_PREFIX_RULE.fullmatch(rule) if isinstance(rule, str) else None
    if found is None:
        return None
    start = found[2] or ""
    # Claude Code matches the rules for PowerShell in any case.
    return start.lower() if found[1] == "PowerShell" else start


def is_unsafe_claude_rule(rule: object) -> bool:
    """Tell whether allowing a rule would let an agent change who is in the bridge, or write code."""
    return rule in RETIRED_CLAUDE_RULES or commands_in_claude_rule(rule) in ("", "host", "connect", "resume")


def is_routine(command: str) -> bool:
    """Tell whether the allow rules cover a command such as `task create`."""
    return any(f"{command} ".startswith(f"{routine} ") for routine in ROUTINE_COMMANDS)
