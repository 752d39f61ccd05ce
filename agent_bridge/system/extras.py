"""The optional parts of the package."""

from importlib.util import find_spec

from agent_bridge.protocol.errors import BridgeError

# The modules that each extra installs.
_MODULES = {
    "acp": ["acp"],
    "mcp": ["mcp"],
    "postgres": ["psycopg"],
    "semantic": ["huggingface_hub", "numpy", "onnxruntime", "tokenizers"],
}


def has(extra: str) -> bool:
    """Return whether an extra is installed, without importing it."""
    return all(find_spec(module) is not None for module in _MODULES[extra])


def require(extra: str) -> None:
    """Raise an error that says how to install an extra, unless it is installed."""
    if not has(extra):
        fix = f'In a clone of agent-bridge: uv tool install --force ".[{extra}]" (or: pip install ".[{extra}]")'
        raise BridgeError("missing_extra", f"This needs the extra agent-bridge[{extra}], which is not installed.", fix)
