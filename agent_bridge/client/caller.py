"""Who is using a peer: its user, or a model that a peer's words may have talked round."""

import os
from enum import Enum, auto

# Set for a persistent agent's runner, so that the commands that it runs know whose they are.
OWN_NAME = "AGENT_BRIDGE_AGENT"
# Each coding agent sets one or more of these for the commands that it runs.
_CODING_AGENT_VARIABLES = (
    *("CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CLAUDE_PID"),
    *("CODEX_THREAD_ID", "CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED"),
    *("GEMINI_CLI", "OPENCODE", "OPENCODE_PID", "CURSOR_AGENT"),
)


class Caller(Enum):
    USER = auto()
    """A person's shell, or a program that uses the Python API."""
    AGENT = auto()
    """A coding agent or an MCP client, in a call that no allow rule of ours covers."""
    UNPROMPTED_AGENT = auto()
    """A coding agent or an MCP client, in a call that our allow rules let through with no prompt."""
    RUNNER = auto()
    """A persistent agent's runner."""


def of_api() -> Caller:
    return Caller.RUNNER if os.environ.get(OWN_NAME) else Caller.USER


def of_tool_call(*, is_routine: bool) -> Caller:
    """Return the caller of something that only a model calls."""
    if os.environ.get(OWN_NAME):
        return Caller.RUNNER
    return Caller.UNPROMPTED_AGENT if is_routine else Caller.AGENT


def of_command(*, is_routine: bool) -> Caller:
    if any(os.environ.get(name) for name in _CODING_AGENT_VARIABLES):
        return of_tool_call(is_routine=is_routine)
    return of_api()
