"""What `doctor` says of the daemon and of the processes that should be running."""

from collections.abc import Iterator

from agent_bridge.diagnostics.check import Check, ok, warn
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import sandbox
from agent_bridge.system.context import Context
from agent_bridge.system.process_states import ProcessState

from .folder import Folder

_RUN_UP = "Run: agent-bridge up"


def examine(context: Context) -> Iterator[Check]:
    try:
        folder = Folder(context)
        folder.require_bridge()
    except BridgeError:
        # The check of the state folder has said what is wrong with it.
        return
    rows = folder.rows()
    daemon = next((row for row in rows if row.kind == "daemon"), None)
    allows_daemon = sandbox.allows_daemon(context.env)
    if daemon is None or daemon.state is not ProcessState.RUNNING:
        if allows_daemon:
            yield warn("daemon", "None is at work, so mail moves only while a command runs.", _RUN_UP)
    elif daemon.problem:
        yield warn("daemon", daemon.problem, f"See its log: {context.shown(daemon.log)}")
    elif allows_daemon and (differing := folder.differing_settings()):
        detail = f"Commands from here run by themselves, since they differ from it in: {', '.join(differing)}."
        yield warn("daemon", detail, f"Give a service manager the same values, or else {_RUN_UP.lower()}")
    else:
        yield ok("daemon", "running")
    for row in rows:
        # The checks of the path have had their say on the relay and its tunnel, unless those keep failing.
        is_covered = row.kind == "daemon" or (
            row.kind in ("relay", "tunnel") and row.state is not ProcessState.CRASH_LOOP
        )
        if not is_covered and (row.problem or row.state in (ProcessState.DEAD, ProcessState.RESTARTING)):
            detail = "Something is wrong with it." if row.pid else "It is not running."
            yield warn(row.name, detail, row.problem or _RUN_UP)
