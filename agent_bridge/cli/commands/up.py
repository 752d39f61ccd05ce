"""The `up` command."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from typer import Exit, Option

from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.process_text import process_lines
from agent_bridge.daemon.control import DaemonControl
from agent_bridge.daemon.folder import Folder
from agent_bridge.daemon.restore import Outcome
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import sandbox

_NO_DAEMON = "AGENT_BRIDGE_NO_DAEMON is set, so there is no daemon."


def up(
    call: Invocation,
    foreground: Annotated[
        bool, Option("--foreground", help="Be the daemon, for systemd or launchd. SIGTERM then does `down`.")
    ] = False,
) -> None:
    """Start the daemon and all that this folder was running. It exits 1 if it names something that it cannot."""
    call.refuse_in_sandbox(even_with_network=True)
    if foreground and not sandbox.allows_daemon(call.context.env):
        raise BridgeError("usage", _NO_DAEMON, "Unset it, or drop --foreground.")
    folder = Folder(call.context)
    folder.require_bridge()
    with folder.alone():
        with call.output.spinner("Starting"):
            outcomes = folder.restore()
        if not foreground:
            outcomes += _start_daemon(call)
            if not _show(call, folder, outcomes):
                raise Exit(1)
            return
    _be_the_daemon(call, folder, outcomes)


def _start_daemon(call: Invocation) -> list[Outcome]:
    """Return the daemon's outcome if it could not be started."""
    if not sandbox.allows_daemon(call.context.env):
        call.output.warnings.append(f"{_NO_DAEMON} Nothing is started again if it ends.")
        return []
    try:
        DaemonControl.of(call.context).ensure(with_these_settings=True)
    except BridgeError as error:
        return [Outcome("daemon", problem=str(error))]
    return []


def _be_the_daemon(call: Invocation, folder: Folder, outcomes: Sequence[Outcome]) -> None:
    from agent_bridge.cli import remote  # It loads every thin command, which no other use of `up` needs.

    def announce() -> None:
        # A service manager may have given it no stdout.
        with suppress(BridgeError):
            _show(call, folder, outcomes)

    folder.run_in_foreground(remote.execute, announce)


def _show(call: Invocation, folder: Folder, outcomes: Sequence[Outcome]) -> bool:
    """Print the processes, and return whether all were restored."""
    rows = folder.rows()
    missing = {outcome.name: outcome.problem for outcome in outcomes if outcome.problem}
    missing |= {row.name: row.problem or "It is not open yet." for row in rows if row.kind == "tunnel" and not row.pid}
    warnings = [f"The {name} is not running. {problem}" for name, problem in missing.items()]
    warnings += [f"The {outcome.name} is back. {warning}" for outcome in outcomes for warning in outcome.warnings]
    warnings += [
        f"{row.name}: {row.problem}" for row in rows if row.problem and row.name not in missing and row.kind != "daemon"
    ]
    fields: dict[str, object] = {
        "processes": rows,
        "started": [outcome.name for outcome in outcomes if outcome.was_started],
        "missing": [{"name": name, "problem": problem} for name, problem in missing.items()],
        "warnings": warnings,
    }
    if missing:
        cause = f"Not running: {', '.join(missing)}."
        fields["error"] = {"code": "not_restored", "message": cause, "fix": next(iter(missing.values()))}
    call.output.show(
        fields,
        process_lines(call.context, [replace(row, problem=None) for row in rows if row.name not in missing]),
        warnings,
    )
    return not missing
