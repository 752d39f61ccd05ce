"""The runner of an agent that has only Python methods."""

from agent_bridge.protocol.errors import BridgeError

from .turn import Reply, Turn


def run(turn: Turn) -> Reply:
    """Refuse the prompt."""
    raise BridgeError("no_runner", f"{turn.agent} has only methods, and takes no prompts.", "Use `agent-bridge call`.")
