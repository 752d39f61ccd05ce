"""Claude Code. Its hook wakes the one conversation that has adopted the peer, and so does a background `wait`."""

from pathlib import Path

from agent_bridge.coding_agents.client import Client, Conversation, McpFile, Scope
from agent_bridge.config import env
from agent_bridge.system.context import Context

from . import claude_settings

_SESSION_VARIABLE = "CLAUDE_CODE_SESSION_ID"
PID_VARIABLE = "CLAUDE_PID"


def session_of(context: Context) -> str | None:
    """Return the id of the conversation that is running this command, if Claude Code is."""
    return context.env.get(_SESSION_VARIABLE) or None


def is_unattended(context: Context) -> bool:
    """Tell whether this is `claude -p`, with no person at it."""
    return context.env.get("CLAUDE_CODE_SESSION_ATTENDED") == "0"


def conversation(context: Context, session: str | None = None) -> Conversation | None:
    session = session or session_of(context)
    if session is None or is_unattended(context):
        return None
    return Conversation("claude", session, env.pid(context, PID_VARIABLE))


def _skills_folder(scope: Scope) -> Path:
    return claude_settings.folder(scope) / "skills"


CLIENT = Client(
    name="claude",
    program="claude",
    settings_folder=".claude",
    variables=("CLAUDECODE", _SESSION_VARIABLE, PID_VARIABLE),
    hint="In Claude Code, write: /agent-bridge host",
    mcp_file=McpFile(".mcp.json", claude_settings.state_file),
    user_folder=claude_settings.user_folder,
    skills_folder=_skills_folder,
    own_settings=claude_settings.Installer,
    conversation=conversation,
    has_waking_hook=claude_settings.has_hook,
)
