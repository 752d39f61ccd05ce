"""What `host` and `agent start --all` do about the folder's other processes, as after a reboot.

They go by the daemon's records, and never read `agent-bridge.toml`.
"""

from collections.abc import Mapping

from agent_bridge.daemon.folder import Folder
from agent_bridge.system import sandbox

from .invocation import Invocation

# `host` and `status` say themselves what is wrong with these.
_SPOKEN_FOR = ("daemon", "tunnel")


def bring_back(call: Invocation) -> dict[str, str]:
    """Start now what the daemon would start in any case, and return why each that fails does not run, by name."""
    folder = Folder(call.context)
    # One that the daemon has tried already is left to it, since only the daemon still has its environment.
    untried = [row.name for row in folder.absent() if not (row.problem or row.restarts)]
    if not (untried and sandbox.allows_daemon(call.context.env)):
        return {}
    outcomes = folder.restore_named(untried)
    call.daemon.start()
    return {outcome.name: outcome.problem for outcome in outcomes if outcome.problem}


def whats_missing(call: Invocation, problems: Mapping[str, str]) -> list[str]:
    """Return a warning for each process that should run and does not, or lacks something. `problems` says why."""
    folder = Folder(call.context)
    rows = folder.rows()
    missing = {row.name: row.problem or "Run: agent-bridge up" for row in folder.absent()} | dict(problems)
    running = {row.name: row for row in rows if row.pid}
    warnings = [f"The {name} is not running. {problem}" for name, problem in missing.items() if name not in running]
    warnings += [
        f"{name}: {row.problem}" for name, row in running.items() if row.problem and row.kind not in _SPOKEN_FOR
    ]
    if still_down := folder.names_of_down():
        warnings.append(f"Still stopped by `down`: {', '.join(still_down)}. To start those too: agent-bridge up")
    return warnings
