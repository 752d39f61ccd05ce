"""The optional parts of the package."""

from importlib.util import find_spec

from agent_bridge.protocol.errors import BridgeError

# The module that each extra installs.
_MODULES = {"mcp": "mcp", "postgres": "psycopg"}


def has(extra: str) -> bool:
    """Return whether an extra is installed, without importing it."""
    return find_spec(_MODULES[extra]) is not None


def require(extra: str) -> None:
    """Raise an error that says how to install an extra, unless it is installed."""
    if not has(extra):
        fix = f'In a clone of agent-bridge: uv tool install --force ".[{extra}]" (or: pip install ".[{extra}]")'
        raise BridgeError("missing_extra", f"This needs the extra agent-bridge[{extra}], which is not installed.", fix)
