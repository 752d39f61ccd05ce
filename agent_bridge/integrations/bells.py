"""The commands that wake an agent from outside."""

import os
import shutil
import subprocess
from typing import Protocol

from agent_bridge.client.folder import Home
from agent_bridge.protocol.errors import BridgeError

from . import agent

_COMMAND_SECONDS = 60


class Bell(Protocol):
    def target(self) -> str | None:
        """Whom it would wake, if anyone yet."""

    def ring(self, line: str) -> subprocess.CompletedProcess[bytes]: ...


class CodexBell:
    def __init__(self, home: Home, thread: str | None) -> None:
        self._journal = home.journal
        program = shutil.which("codex")
        if program is None:
            raise BridgeError("no_codex", "The codex program is not on PATH.", "Run this where `codex` works.")
        self._program = program
        if thread is not None:
            if not agent.THREAD_ID.fullmatch(thread):
                raise BridgeError("usage", "--thread is not a Codex thread id.", "In Codex, it is $CODEX_THREAD_ID.")
            self._journal.set(agent.CODEX_THREAD, thread)

    def target(self) -> str | None:
        thread = agent.THREAD_ID.fullmatch(str(self._journal.get(agent.CODEX_THREAD) or ""))
        return thread[0] if thread else None

    def ring(self, line: str) -> subprocess.CompletedProcess[bytes]:
        command = [self._program, "queue", "--thread", self.target() or "", "--message", line]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_COMMAND_SECONDS)


class CommandBell:
    """The user's own shell command. It gets the line on stdin and in AGENT_BRIDGE_LINE."""

    def __init__(self, command: str) -> None:
        self._command = command

    def target(self) -> str | None:
        return self._command

    def ring(self, line: str) -> subprocess.CompletedProcess[bytes]:
        # Its output is not captured: it may start a whole turn of an agent, or leave a process behind.
        env = os.environ | {"AGENT_BRIDGE_LINE": line}
        return subprocess.run(self._command, shell=True, input=f"{line}\n".encode(), env=env, stdout=2)
