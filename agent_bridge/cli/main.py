"""The program's entry point: it runs one command, and turns whatever goes wrong into words and an exit code."""

import gc
import sys
from contextlib import closing, suppress
from typing import TYPE_CHECKING, NoReturn

from agent_bridge.protocol.errors import BridgeError, Ended, ListenerRunning, TimedOut, Unreachable

if TYPE_CHECKING:
    from agent_bridge.system.context import Context

    from .output import Streams

_EXIT_CODES = {TimedOut: 2, Unreachable: 3, ListenerRunning: 4, Ended: 5}
_FAILED = 1
_USAGE = 64
_INTERRUPTED = 130


def main() -> NoReturn:
    # Each command is a new process, so start-up is most of its time. Keeping httpx from loading its own command line,
    # and the collector from running during the imports and at exit, saves about half of that.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    gc.set_threshold(100_000)
    from agent_bridge.system.context import PROCESS

    from .output import Streams

    code = run(sys.argv[1:], PROCESS, Streams(sys.stdin, sys.stdout, sys.stderr))
    gc.freeze()
    sys.exit(code)


def run(arguments: list[str], context: "Context", streams: "Streams") -> int:
    """Run one command in the given folder and environment, on the given streams, and return its exit code."""
    import typer

    from . import program
    from .invocation import Invocation

    invocation = Invocation(arguments, context, streams)
    try:
        with closing(invocation):
            return program.dispatch(invocation)
    except typer.TyperException as problem:
        error = program.usage_error(problem)
    except (typer.Abort, KeyboardInterrupt):
        return _INTERRUPTED
    except BridgeError as refusal:
        error = refusal
    except Exception as fault:
        if context.env.get("AGENT_BRIDGE_DEBUG"):
            raise
        error = _unforeseen(fault)
    # A usage error may come before the parser has reached `--json`.
    if error.code == "usage" and "--json" in arguments:
        invocation.output.is_json = True
    with suppress(BridgeError):
        invocation.output.show_error(error)
    return _exit_code(error)


def _exit_code(error: BridgeError) -> int:
    if error.code == "usage" and type(error) is BridgeError:
        return _USAGE
    return next((code for kind, code in _EXIT_CODES.items() if isinstance(error, kind)), _FAILED)


def _unforeseen(fault: Exception) -> BridgeError:
    if isinstance(fault, OSError):
        where = f" ({fault.filename})" if fault.filename else ""
        return BridgeError("system", f"{fault.strerror or fault}{where}.", "Check the path and its permissions.")
    fix = "Run it again with AGENT_BRIDGE_DEBUG=1, and report the traceback."
    return BridgeError("internal", f"agent-bridge has a bug ({type(fault).__name__}).", fix)
