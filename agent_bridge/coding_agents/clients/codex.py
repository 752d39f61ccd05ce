"""Codex. No background exit wakes it, so its hook rings it, or else a ring in the user's own terminal does."""

import re
import subprocess
from contextlib import suppress
from pathlib import Path

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.coding_agents.client import Client, Conversation, McpFile
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import programs
from agent_bridge.system.context import Context

from . import codex_server, codex_settings

_THREAD_VARIABLE = "CODEX_THREAD_ID"
# A thread's id goes on a command line, and a sandboxed process can write whatever it likes to the journal.
_THREAD_ID = re.compile(r"[0-9A-Za-z][0-9A-Za-z_-]{0,99}")
_QUEUE_SECONDS = 60


def is_running_this(context: Context) -> bool:
    return _THREAD_VARIABLE in context.env


def is_thread_id(text: str) -> bool:
    return _THREAD_ID.fullmatch(text) is not None


def is_headless(pid: int) -> bool:
    """Tell whether a process is `codex exec`, with no person at it."""
    from agent_bridge.system import processes  # psutil is slow to load, and only Codex's commands get this far.

    program, *arguments = processes.arguments_of(pid) or [""]
    return "codex" in Path(program).name.lower() and not {"exec", "e"}.isdisjoint(arguments)


def conversation(context: Context) -> Conversation | None:
    if not is_running_this(context):
        return None
    from agent_bridge.system import processes

    # In a subagent's shell, the thread is the subagent's own, and the session is the conversation's.
    thread = context.env.get("CODEX_SESSION_ID") or context.env[_THREAD_VARIABLE]
    if not is_thread_id(thread) or is_headless(processes.first_ancestor_that_is_no_shell(context.pid)):
        return None
    return Conversation("codex", thread, 0)


def wake(context: Context, server_socket: Path | None, thread: str, line: str) -> subprocess.CompletedProcess[bytes]:
    """Wake a thread through Codex's server. Without one, queue the line, which Codex holds back after Esc."""
    if server_socket:
        with suppress(codex_server.ServerError), codex_server.AppServer(server_socket) as server:
            server.wake(thread, line)
            return subprocess.CompletedProcess([], 0)
    try:
        prepared = programs.prepare([_program(context), "queue", "--thread", thread, "--message", line], context.env)
    except ValueError as error:
        raise BridgeError("no_codex", f"Cannot run codex: {error}.") from None
    return subprocess.run(
        prepared,
        shell=isinstance(prepared, str),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_QUEUE_SECONDS,
        cwd=context.cwd,
        env=context.env,
    )


def _program(context: Context) -> str:
    program = programs.find("codex", context.env)
    if program is None:
        raise BridgeError("no_codex", "The codex program is not on PATH.", "Run this where `codex` works.")
    return program


class QueueWaker:
    """Wakes the Codex thread that was named, or else the one that last used the bridge."""

    def __init__(self, peer: LocalPeer, thread: str | None) -> None:
        self._state = peer.waking.state
        self._context = peer.context
        _program(peer.context)
        if thread is not None:
            if not _THREAD_ID.fullmatch(thread):
                raise BridgeError("usage", "--thread is not a Codex thread id.", "In Codex, CODEX_THREAD_ID holds it.")
            self._state.codex_thread = thread

    def target(self) -> str | None:
        thread = self._state.codex_thread or ""
        return thread if _THREAD_ID.fullmatch(thread) else None

    def wake(self, line: str) -> subprocess.CompletedProcess[bytes]:
        thread = self.target() or ""
        return wake(self._context, codex_server.socket_of(self._context), thread, line)


def _users_config_file(context: Context) -> Path:
    return codex_server.home_of(context) / "config.toml"


CLIENT = Client(
    name="codex",
    program="codex",
    settings_folder=".codex",
    variables=(_THREAD_VARIABLE, "CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED"),
    hint="In Codex, trust the hooks when it starts, and write: $agent-bridge host",
    mcp_file=McpFile(".codex/config.toml", _users_config_file, table="mcp_servers"),
    user_folder=codex_server.home_of,
    own_settings=codex_settings.Installer,
    waker=QueueWaker,
    conversation=conversation,
    has_waking_hook=codex_settings.has_hook,
)
