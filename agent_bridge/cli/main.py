"""Running one command in this process, and turning whatever goes wrong into words and an exit code."""

import gc
import io
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import NoReturn

from agent_bridge.protocol.errors import BridgeError, Ended, ListenerRunning, TimedOut, Unreachable
from agent_bridge.system.context import PROCESS, Attempt, Context

from .daemon_link import HandOver
from .entry import INTERRUPTED
from .invocation import Invocation
from .output import Streams
from .thin import COMMANDS, ThinCommand

_EXIT_CODES = {TimedOut: 2, Unreachable: 3, ListenerRunning: 4, Ended: 5}
_FAILED = 1
_USAGE = 64
_START_UP_THRESHOLD = 100_000
_START_UP_SECONDS = 1


def main(command: ThinCommand | None = None) -> NoReturn:
    """Run the process's command and exit. `command` is what the entry point has made of it so far."""
    # Each command is a new process, so start-up is most of its time. Keeping httpx from loading its own command line,
    # and the collector from running during the imports and at exit, saves about half of that.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    _put_off_collection()
    try:
        code = _finish(command or ThinCommand(sys.argv[1:], PROCESS.env))
    except KeyboardInterrupt:
        code = INTERRUPTED
    gc.freeze()
    sys.exit(code)


def _put_off_collection() -> None:
    """Collect no garbage for the first moment. A command that lasts, such as `mcp`, would pile up tens of megabytes."""
    usual = gc.get_threshold()

    def resume() -> None:
        # The team relay sets thresholds of its own.
        if gc.get_threshold()[0] == _START_UP_THRESHOLD:
            gc.set_threshold(*usual)

    gc.set_threshold(_START_UP_THRESHOLD)
    timer = threading.Timer(_START_UP_SECONDS, resume)
    timer.daemon = True
    try:
        timer.start()
    except RuntimeError:
        # The process is at its limit of threads, and many commands need none.
        resume()


def _finish(command: ThinCommand) -> int:
    """Run a command here, or what is left of it. A listener goes to the daemon once it has started one."""
    while not command.shown:
        stdin = sys.stdin if command.stdin is None else io.TextIOWrapper(io.BytesIO(command.stdin))
        attempt = Attempt(command.key if command.was_offered else None, command.waited, command.notes)
        context = PROCESS.for_attempt(attempt) if command.name in COMMANDS else PROCESS
        invocation = Invocation(command.arguments, context, Streams(stdin, sys.stdout, sys.stderr), command)
        try:
            own_code = execute(invocation)
        except HandOver:
            pass
        else:
            if own_code or not invocation.next_command:
                return own_code
            command = ThinCommand(invocation.next_command, PROCESS.env)
        code = command.hand_over()
        if code is not None:
            return code
    return _confirm(*command.shown)


def _confirm(state_folder: str, peer_id: str, message_ids: list[str], exit_code: int) -> int:
    """Finish a listener that has printed its mail. If this fails, the mail is shown again."""
    from agent_bridge.api.project import Project

    with suppress(BridgeError), Project(PROCESS, folder=Path(state_folder)).open_by_id(peer_id) as peer:
        peer.conversation.confirm_shown(message_ids)
    return exit_code


def run(arguments: list[str], context: Context, streams: Streams) -> int:
    """Run one command in the given folder and environment, on the given streams, and return its exit code."""
    invocation = Invocation(arguments, context, streams)
    code = execute(invocation)
    return run(invocation.next_command, context, streams) if invocation.next_command and not code else code


def execute(invocation: Invocation) -> int:
    import typer

    from . import program

    try:
        with closing(invocation):
            return program.dispatch(invocation)
    except typer.TyperException as problem:
        error = program.usage_error(problem)
    except (typer.Abort, KeyboardInterrupt):
        return INTERRUPTED
    except BridgeError as refusal:
        error = refusal
    except Exception as fault:
        if invocation.context.env.get("AGENT_BRIDGE_DEBUG"):
            raise
        error = _unforeseen(fault)
    # A usage error may come before the parser has reached `--json`.
    if error.code == "usage" and "--json" in invocation.arguments:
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
    fix = "Run it again with the variable AGENT_BRIDGE_DEBUG set to 1, and report the traceback."
    return BridgeError("internal", f"agent-bridge has a bug ({type(fault).__name__}).", fix)
