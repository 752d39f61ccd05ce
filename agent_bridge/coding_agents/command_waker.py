"""Waking an agent with the user's own shell command, for `ring --exec`."""

import subprocess

from agent_bridge.system.context import Context

_STDERR = 2


class CommandWaker:
    """Runs the command with the line on its stdin and in AGENT_BRIDGE_LINE."""

    def __init__(self, command: str, context: Context) -> None:
        self._command = command
        self._context = context

    def target(self) -> str | None:
        return self._command

    def wake(self, line: str) -> subprocess.CompletedProcess[bytes]:
        # The output is not captured: the command may be a whole turn of an agent, or leave a process behind.
        return subprocess.run(
            self._command,
            shell=True,
            input=f"{line}\n".encode(),
            cwd=self._context.cwd,
            env={**self._context.env, "AGENT_BRIDGE_LINE": line},
            stdout=_STDERR,
        )
