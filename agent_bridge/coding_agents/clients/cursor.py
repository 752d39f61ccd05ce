"""Cursor."""

from agent_bridge.coding_agents.client import Client, McpFile

CLIENT = Client(
    name="cursor",
    program="cursor",
    settings_folder=".cursor",
    variables=("CURSOR_AGENT",),
    hint="In Cursor, ask the agent to host or join a bridge.",
    mcp_file=McpFile(".cursor/mcp.json", ".cursor/mcp.json"),
)
