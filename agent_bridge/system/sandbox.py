"""Whether a coding agent's sandbox is around a command."""

from pathlib import Path

from .context import Context


def blocks_network(context: Context) -> bool:
    """Tell whether a sandbox keeps a command from its relay.

    Codex's default sandbox forbids every socket, and Claude Code's refuses loopback and the LAN.
    """
    return context.env.get("CODEX_SANDBOX_NETWORK_DISABLED") == "1" or context.env.get("SANDBOX_RUNTIME") == "1"


def is_present(context: Context) -> bool:
    """Tell whether there is any sandbox. Even one that allows the network ends a command's background processes."""
    if blocks_network(context) or context.env.get("CODEX_SANDBOX"):
        return True
    if "CODEX_THREAD_ID" not in context.env:
        return False
    try:
        # On Linux, Codex sets no variable for such a sandbox, but is the first process of the sandbox's own tree.
        return b"codex-linux-sandbox" in Path("/proc/1/cmdline").read_bytes()[:200]
    except OSError:
        return False
