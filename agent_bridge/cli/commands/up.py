"""The `up` command."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Exit, Option

from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.process_text import process_lines
from agent_bridge.cli.team_text import change_lines
from agent_bridge.daemon.control import DaemonControl
from agent_bridge.daemon.folder import Folder
from agent_bridge.daemon.restore import Outcome
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files, sandbox
from agent_bridge.team import location
from agent_bridge.team.location import FILE_NAME

if TYPE_CHECKING:
    from agent_bridge.team.project import TeamProject

_NO_DAEMON = "AGENT_BRIDGE_NO_DAEMON is set, so there is no daemon."


class _Applied(NamedTuple):
    """What there is to show of `agent-bridge.toml`."""

    fields: Mapping[str, object]
    lines: Sequence[str]
    warnings: Sequence[str]


_NO_FILE = _Applied({"file": None, "changes": []}, (), ())


def up(
    call: Invocation,
    foreground: Annotated[
        bool, Option("--foreground", help="Be the daemon, for systemd or launchd. SIGTERM then does `down`.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check agent-bridge.toml, and show what would change.")] = False,
    no_apply: Annotated[bool, Option("--no-apply", help="Leave agent-bridge.toml unread.")] = False,
) -> None:
    """Apply agent-bridge.toml, and start the daemon and all that this folder was running.

    It exits 1 if it names something that it cannot start. `--foreground` never applies the file.
    """
    if dry_run:
        if foreground or no_apply:
            raise BridgeError("usage", "--dry-run goes with neither --foreground nor --no-apply.", "Give it alone.")
        _show_plan(call)
        return
    call.refuse_in_sandbox(even_with_network=True)
    if foreground and not sandbox.allows_daemon(call.context.env):
        raise BridgeError("usage", _NO_DAEMON, "Unset it, or drop --foreground.")
    # A service manager runs `--foreground` again at each boot and crash, when nobody has read what `git pull` brought.
    if not (foreground or no_apply) and location.existing_file(call.context):
        _apply(call)
        return
    folder = Folder(call.context)
    _require_bridge(call, folder)
    with folder.alone():
        with nullcontext() if foreground else _daemon_if_interrupted(call), call.output.spinner("Starting"):
            outcomes = folder.restore()
        if not foreground:
            outcomes += _start_daemon(call)
            if not _show(call, folder, outcomes):
                raise Exit(1)
            return
    if _has_file(call):
        call.output.warnings.append(f"--foreground does not read {FILE_NAME}. To apply it: agent-bridge up")
    _be_the_daemon(call, folder, outcomes)


def _has_file(call: Invocation) -> bool:
    return files.exists(location.find(call.context)[1] / FILE_NAME)


def _require_bridge(call: Invocation, folder: Folder) -> None:
    try:
        folder.require_bridge()
    except BridgeError as error:
        if _has_file(call):
            error.fix = f"To apply {FILE_NAME}, which also makes a bridge: agent-bridge up"
        raise


def _team(call: Invocation) -> "TeamProject":
    from agent_bridge.team.project import TeamProject  # It loads pydantic, which `up` with no file does without.

    return TeamProject(call.context, call.peer)


def _show_plan(call: Invocation) -> None:
    if not location.existing_file(call.context):
        raise BridgeError("no_team", f"This project has no {FILE_NAME}.", "Write one: agent-bridge agent export")
    team = _team(call)
    plan = team.plan()
    lines = change_lines(plan.changes, is_dry_run=True)
    if plan.to_start:
        lines.append(f"It would start: {', '.join(plan.to_start)}.")
    call.output.show({"file": team.path, "dry_run": True, **plan._asdict()}, lines, plan.warnings)


def _apply(call: Invocation) -> None:
    team = _team(call)
    with _daemon_if_interrupted(call), call.output.spinner("Starting"):
        plan, outcomes = team.apply(then=partial(_start_daemon, call))
    lines = change_lines(plan.changes, is_dry_run=False)
    if started := [outcome.name for outcome in outcomes if outcome.was_started]:
        lines.append(f"Started: {', '.join(started)}.")
    applied = _Applied({"file": team.path, "changes": plan.changes}, lines, plan.warnings)
    if not _show(call, Folder(call.context), outcomes, applied):
        raise Exit(1)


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


@contextmanager
def _daemon_if_interrupted(call: Invocation) -> Iterator[None]:
    """Leave the processes that have been started with a daemon, or nothing would notice when one dies."""
    try:
        yield
    except KeyboardInterrupt:
        if any(not peer.ended for peer in call.project.peers()):
            _start_daemon(call)
        call.output.to_stderr(["It was interrupted, and is only partly done. To finish: agent-bridge up"])
        raise


def _be_the_daemon(call: Invocation, folder: Folder, outcomes: Sequence[Outcome]) -> None:
    from agent_bridge.cli import remote  # It loads every thin command, which no other use of `up` needs.

    def announce() -> None:
        # A service manager may have given it no stdout.
        with suppress(BridgeError):
            _show(call, folder, outcomes)

    folder.run_in_foreground(remote.execute, announce)


def _show(call: Invocation, folder: Folder, outcomes: Sequence[Outcome], applied: _Applied = _NO_FILE) -> bool:
    """Print the processes, and return whether all were restored."""
    rows = folder.rows()
    missing = {outcome.name: outcome.problem for outcome in outcomes if outcome.problem}
    missing |= {row.name: row.problem or "It is not open yet." for row in rows if row.kind == "tunnel" and not row.pid}
    warnings = list(applied.warnings)
    warnings += [f"The {name} is not running. {problem}" for name, problem in missing.items()]
    warnings += [f"The {outcome.name} is back. {warning}" for outcome in outcomes for warning in outcome.warnings]
    warnings += [
        f"{row.name}: {row.problem}" for row in rows if row.problem and row.name not in missing and row.kind != "daemon"
    ]
    fields: dict[str, object] = {
        **applied.fields,
        "processes": rows,
        "started": [outcome.name for outcome in outcomes if outcome.was_started],
        "missing": [{"name": name, "problem": problem} for name, problem in missing.items()],
        "warnings": warnings,
    }
    if missing:
        cause = f"Not running: {', '.join(missing)}."
        fields["error"] = {"code": "not_restored", "message": cause, "fix": next(iter(missing.values()))}
    shown = [replace(row, problem=None) for row in rows if row.name not in missing]
    call.output.show(fields, [*applied.lines, *process_lines(call.context, shown)], warnings)
    return not missing
