"""Who is using a peer: its user, or a model that a peer's words may have talked round."""

from enum import Enum, auto

from agent_bridge.system.context import Context

# A persistent agent sets this variable for its runner, so that the commands that the runner runs know whose they are.
OWN_NAME = "AGENT_BRIDGE_AGENT"


class Caller(Enum):
    """The kinds of caller, which the guards trust differently."""

    USER = auto()
    """A person's shell, or a program that uses the Python API."""
    AGENT = auto()
    """A coding agent or an MCP client, in a call that no allow rule of ours covers."""
    UNPROMPTED_AGENT = auto()
    """A coding agent or an MCP client, in a call that our allow rules let through with no prompt."""
    RUNNER = auto()
    """A persistent agent's runner."""


def own_agent(context: Context) -> str | None:
    """Return the name of the persistent agent whose runner is running this, if one is."""
    return context.env.get(OWN_NAME) or None


def of_api(context: Context) -> Caller:
    """Return the caller of the Python API, or of a command that no coding agent runs."""
    return Caller.RUNNER if own_agent(context) else Caller.USER


def of_model(context: Context, *, is_routine: bool) -> Caller:
    """Return the caller of an MCP tool, or of a command that a coding agent runs."""
    if own_agent(context):
        return Caller.RUNNER
    return Caller.UNPROMPTED_AGENT if is_routine else Caller.AGENT
