"""Gemini CLI. A background `wait` wakes it. That output arrives as the user's, so there `wait` prints only a ring."""

from agent_bridge.coding_agents.client import UNNAMED, Client, Conversation, McpFile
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


CLIENT = Client(
    name="gemini",
    program="gemini",
    settings_folder=".gemini",
    variables=("GEMINI_CLI",),
    hint="In Gemini CLI, trust the folder, and ask the agent to host or join a bridge.",
    mcp_file=McpFile(".gemini/settings.json", ".gemini/settings.json", has_comments=True),
    own_settings=gemini_settings.Installer,
    conversation=conversation,
)
