"""What a coding agent may do with no prompt. All of it has to be safe for an agent that a peer has talked round."""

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

CLAUDE_RULES = (*(f"Bash(agent-bridge {command}:*)" for command in ROUTINE_COMMANDS), *_DRAFTS)
# The rules for drafts also match a folder named `a.json`, with all that is in it. A rule to ask overrides them.
CLAUDE_ASK_RULES = ("Edit(.agent-bridge/outbox/*/*)", f"Edit({PROFILE}/*)")
CLAUDE_MCP_RULES = tuple(f"mcp__agent-bridge__{tool}" for tool in ROUTINE_TOOLS)
# Version 0.1.0 wrote these.
RETIRED_CLAUDE_RULES = (
    *("Bash(agent-bridge host:*)", "Bash(agent-bridge connect:*)", "Bash(agent-bridge resume:*)"),
    "Edit(.agent-bridge/outbox/**)",
)
# Nothing of ours writes these, and they allow every command.
BLANKET_CLAUDE_RULES = ("Bash(agent-bridge:*)", "Bash(agent-bridge *)", "Bash(agent-bridge*)")


def is_routine(command: str) -> bool:
    """Tell whether the allow rules cover a command such as `task create`."""
    return any(f"{command} ".startswith(f"{routine} ") for routine in ROUTINE_COMMANDS)
