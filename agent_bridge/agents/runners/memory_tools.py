"""An agent's memory as an MCP server, for the runners that can call tools."""

import sys

from agent_bridge.config.caller import OWN_NAME
from agent_bridge.semantic import choice
from agent_bridge.system import extras

from .turn import RUN_ID, McpServer, Turn


def server_for(turn: Turn) -> McpServer | None:
    """Return the server, which the runner starts outside its own sandbox.

    There is none for a read-only request, or if the `mcp` extra is not installed.
    """
    if not (turn.may_store and extras.has("mcp")):
        return None
    env = {
        OWN_NAME: turn.agent,
        "AGENT_BRIDGE_DATA": turn.environment["AGENT_BRIDGE_DATA"],
        # The run's id decides whose memories the tools reach.
        RUN_ID: turn.environment[RUN_ID],
    }
    if model := turn.environment.get(choice.VARIABLE):
        env[choice.VARIABLE] = model
    return McpServer(sys.executable, ["-P", "-m", "agent_bridge", "mcp"], env)
