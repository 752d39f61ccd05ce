"""Gemini CLI."""

from agent_bridge.coding_agents.client import Client, McpFile

CLIENT = Client(
    name="gemini",
    program="gemini",
    settings_folder=".gemini",
    variables=("GEMINI_CLI",),
    hint='Gemini CLI wakes on a background exit only with tools.shell.backgroundCompletionBehavior "inject" and'
    " experimental.modelSteering in its settings.",
    mcp_file=McpFile(".gemini/settings.json", ".gemini/settings.json"),
)
