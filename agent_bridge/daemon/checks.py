"""What `doctor` says of the daemon and of the processes that should be running."""

from collections.abc import Iterator

from agent_bridge.diagnostics.check import Check, ok, warn
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import sandbox
from agent_bridge.system.context import Context

from .folder import Folder
from .listing import State

_SEE_PS = "See: agent-bridge ps"


def examine(context: Context) -> Iterator[Check]:
    try:
        folder = Folder(context)
        folder.require_bridge()
    except BridgeError:
        # The check of the state folder has said what is wrong with it.
        return
    rows = folder.rows()
    daemon = next((row for row in rows if row.kind == "daemon"), None)
    if daemon and daemon.state is State.RUNNING:
        yield ok("daemon", "running")
    elif sandbox.allows_daemon(context.env):
        yield warn("daemon", "None is at work, so mail moves only while a command runs.", "Run: agent-bridge up")
    for row in rows:
        if row.state is State.CRASH_LOOP:
            yield warn(row.name, row.problem or "It is in a crash loop.", _SEE_PS)
        elif row.state in (State.DEAD, State.RESTARTING, State.SUSPENDED) and row.kind not in ("daemon", "relay"):
            yield warn(row.name, f"It is {row.state}. {row.problem or ''}".strip(), _SEE_PS)
