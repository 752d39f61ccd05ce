"""Whether a coding agent's sandbox is around this process."""

import os
from pathlib import Path


def blocks_network() -> bool:
    """Codex's default sandbox forbids every socket, and Claude Code's refuses loopback and the LAN."""
    return os.environ.get("CODEX_SANDBOX_NETWORK_DISABLED") == "1" or os.environ.get("SANDBOX_RUNTIME") == "1"


def is_present() -> bool:
    """Even one that allows the network ends background processes along with their command."""
    if blocks_network() or os.environ.get("CODEX_SANDBOX"):
        return True
    try:
        # On Linux, Codex sets no variable for this, but is the first process of the sandbox's own tree.
        return "CODEX_THREAD_ID" in os.environ and b"codex-linux-sandbox" in Path("/proc/1/cmdline").read_bytes()[:200]
    except OSError:
        return False
