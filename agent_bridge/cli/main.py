"""The program's entry point: it runs one command, and turns whatever goes wrong into words and an exit code."""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn

from agent_bridge.protocol.errors import BridgeError, Ended, ListenerRunning, TimedOut, Unreachable

_EXIT_CODES = {TimedOut: 2, Unreachable: 3, ListenerRunning: 4, Ended: 5}
_USAGE = 64
_INTERRUPTED = 130


def main() -> NoReturn:
    # Each command is a new process, so start-up is most of its time. These two, and the freeze below,
    # save about half of it: httpx would load its own command line, and with it rich and pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    gc.set_threshold(100_000)
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def run(arguments: list[str]) -> int:
    import typer

    from . import output, program

    output.invocation = output.Invocation(arguments)
    try:
        return program.dispatch(arguments)
    except typer.TyperException as problem:
        context = getattr(problem, "ctx", None)
        where = context.command_path if context else program.NAME
        error = BridgeError("usage", problem.format_message(), f"See: {where} --help")
        if "No such option" in error.message and "--confirm" in error.message:
            error.fix = f"It goes before the command: {program.NAME} --confirm COMMAND …"
    except (typer.Abort, KeyboardInterrupt):
        return _INTERRUPTED
    except BridgeError as refusal:
        error = refusal
    except Exception as fault:
        if os.environ.get("AGENT_BRIDGE_DEBUG"):
            raise
        error = _unforeseen(fault)
    with suppress(BridgeError):
        output.show_error(error)
    if error.code == "usage" and type(error) is BridgeError:
        return _USAGE
    return next((code for kind, code in _EXIT_CODES.items() if isinstance(error, kind)), 1)


def _unforeseen(fault: Exception) -> BridgeError:
    if isinstance(fault, OSError):
        where = f" ({fault.filename})" if fault.filename else ""
        return BridgeError("system", f"{fault.strerror or fault}{where}.", "Check the path and its permissions.")
    return BridgeError(
        "internal",
        f"agent-bridge has a bug ({type(fault).__name__}).",
        "Run it again with AGENT_BRIDGE_DEBUG=1, and report the traceback.",
    )
