"""OpenCode."""

from agent_bridge.coding_agents.client import PROGRAM, Client, McpFile

CLIENT = Client(
    name="opencode",
    program="opencode",
    settings_folder=".config/opencode",
    variables=("OPENCODE", "OPENCODE_PID"),
    hint="OpenCode has no background shell, so it is woken by `agent-bridge ring --exec CMD`.",
    mcp_file=McpFile(
        "opencode.json",
        ".config/opencode/opencode.json",
        table="mcp",
        entry={"type": "local", "command": [PROGRAM, "mcp"]},
    ),
)
