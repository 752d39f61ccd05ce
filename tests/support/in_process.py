"""Running a command inside the test's own process, which spares it the imports that are most of a command's time.

It is the same parser, command and output, on real files and sockets. Only the entry point's first lines are left out.
"""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from agent_bridge.cli import main
from agent_bridge.cli.output import Streams
from agent_bridge.system.context import Context

# These set signal handlers, run until they are stopped, or print through typer's own streams.
_NEED_A_PROCESS = {"ring", "hook", "demo", "serve", "mcp", "relay", "tunnel", "help", "--help", "-h", "--takeover"}
# Any other variable may be one that Python or a library reads for itself, such as a proxy or a locale.
OUR_VARIABLES = ("AGENT_BRIDGE_", "CLAUDE", "CODEX_", "GEMINI_", "OPENCODE", "CURSOR_", "SANDBOX_")


def can_run(arguments, variables):
    """Tell whether a command line, with these variables added, needs no process of its own."""
    has_command = any(not argument.startswith("-") for argument in arguments)
    are_ours = all(name.startswith(OUR_VARIABLES) for name in variables)
    return has_command and are_ours and _NEED_A_PROCESS.isdisjoint(arguments)


def run(arguments, cwd, env):
    """Return a command's exit code, stdout and stderr."""
    with ExitStack() as stack:
        stdin = stack.enter_context(Path(os.devnull).open())
        stdout = stack.enter_context(tempfile.TemporaryFile("w+"))
        stderr = stack.enter_context(tempfile.TemporaryFile("w+"))
        code = main.run(arguments, Context(Path(cwd).resolve(), env), Streams(stdin, stdout, stderr))
        return code, _written(stdout), _written(stderr)


def _written(stream):
    stream.buffer.seek(0)
    return stream.buffer.read()
