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
        from_git = f'uv tool install --force "agent-bridge[{extra}] @ git+URL"'
        fix = f'In a clone: uv tool install --force ".[{extra}]". From the git URL that you installed: {from_git}'
        raise BridgeError("missing_extra", f"This needs the extra agent-bridge[{extra}], which is not installed.", fix)
