"""The table of coding agents. To add one, write its module in `clients` and name that here."""

from importlib import import_module

from agent_bridge.config import caller
from agent_bridge.config.caller import Caller
from agent_bridge.system.context import Context

from .client import Client

_MODULES = (
    "claude",
    "codex",
    "gemini",
    "cursor",
    "opencode",
)

_ROWS: list[Client] = [import_module(f"{__package__}.clients.{module}").CLIENT for module in _MODULES]
CLIENTS = {client.name: client for client in _ROWS}


def caller_of_command(context: Context, *, is_routine: bool) -> Caller:
    """Return who is running a command. `is_routine` says that the allow rules let it through with no prompt."""
    if any(context.env.get(variable) for client in _ROWS for variable in client.variables):
        return caller.of_model(context, is_routine=is_routine)
    return caller.of_api(context)
