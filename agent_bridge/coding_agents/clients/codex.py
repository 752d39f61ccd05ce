"""Codex. No background exit wakes it, so a ring does, through `codex queue`."""

import re
import shutil
import subprocess

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.coding_agents.client import Client, McpFile
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context

_THREAD_VARIABLE = "CODEX_THREAD_ID"
# A thread's id goes on a command line, and a sandboxed process can write whatever it likes to the journal.
_THREAD_ID = re.compile(r"[0-9A-Za-z][0-9A-Za-z_-]{0,99}")
_QUEUE_SECONDS = 60


def is_running_this(context: Context) -> bool:
    return _THREAD_VARIABLE in context.env


def adopt(peer: LocalPeer) -> None:
    """Make the thread that is running this command the one that the ring wakes."""
    thread = peer.context.env.get(_THREAD_VARIABLE, "")
    if _THREAD_ID.fullmatch(thread):
        peer.waking.state.codex_thread = thread


class QueueWaker:
    """Wakes the Codex thread that was named, or else the one that last used the bridge."""

    def __init__(self, peer: LocalPeer, thread: str | None) -> None:
        self._state = peer.waking.state
        self._context = peer.context
        program = shutil.which("codex", path=peer.context.env.get("PATH"))
        if program is None:
            raise BridgeError("no_codex", "The codex program is not on PATH.", "Run this where `codex` works.")
        self._program = program
        if thread is not None:
            if not _THREAD_ID.fullmatch(thread):
                raise BridgeError("usage", "--thread is not a Codex thread id.", "In Codex, it is $CODEX_THREAD_ID.")
            self._state.codex_thread = thread

    def target(self) -> str | None:
        thread = self._state.codex_thread or ""
        return thread if _THREAD_ID.fullmatch(thread) else None

    def wake(self, line: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            [self._program, "queue", "--thread", self.target() or "", "--message", line],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_QUEUE_SECONDS,
            cwd=self._context.cwd,
            env=self._context.env,
        )


CLIENT = Client(
    name="codex",
    program="codex",
    settings_folder=".codex",
    variables=(_THREAD_VARIABLE, "CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED"),
    hint="In Codex, write: $agent-bridge host. It is woken by `agent-bridge ring codex`, run in your own terminal.",
    mcp_file=McpFile(".codex/config.toml", ".codex/config.toml", table="mcp_servers"),
    waker=QueueWaker,
)
