"""Gemini CLI. A background `wait` wakes it. That output arrives as the user's, so there `wait` prints only a ring."""

from pathlib import Path

from agent_bridge.coding_agents.client import UNNAMED, Client, Conversation, McpFile, Scope
from agent_bridge.system.context import Context

from . import gemini_settings

_HEADLESS_FLAGS = ("-p", "--prompt", "--acp", "--experimental-acp")


def conversation(context: Context) -> Conversation | None:
    return conversation_of_parent(context, UNNAMED) if context.env.get("GEMINI_CLI") else None


def conversation_of_parent(context: Context, session: str) -> Conversation | None:
    """Return the conversation in the Gemini CLI that started a command or a hook, unless that is headless."""
    from agent_bridge.system import processes  # psutil is slow to load, and only Gemini CLI's commands get this far.

    pid = processes.first_ancestor_that_is_no_shell(context.pid)
    arguments = processes.arguments_of(pid)
    is_gemini = any("gemini" in argument for argument in arguments)
    if is_gemini and any(argument.partition("=")[0] in _HEADLESS_FLAGS for argument in arguments):
        return None
    return Conversation("gemini", session, pid)


def _users_settings_file(context: Context) -> Path:
    return gemini_settings.user_folder(context) / "settings.json"


def _skills_folder(scope: Scope) -> Path:
    return gemini_settings.root(scope) / ".agents" / "skills"


CLIENT = Client(
    name="gemini",
    program="gemini",
    settings_folder=".gemini",
    variables=("GEMINI_CLI",),
    hint="In Gemini CLI, trust the folder, and ask the agent to host or join a bridge.",
    mcp_file=McpFile(".gemini/settings.json", _users_settings_file, has_comments=True),
    user_folder=gemini_settings.user_folder,
    skills_folder=_skills_folder,
    own_settings=gemini_settings.Installer,
    conversation=conversation,
)
