"""All of one state folder's processes together: what `up`, `down` and `ps` do, and running as its daemon."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack

from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files, logs, processes
from agent_bridge.system.context import Context

from . import listing, restore
from .control import MODULE, DaemonControl
from .listing import Row
from .loop import Daemon, Execute, Reason
from .restore import Outcome

FOREGROUND = "--foreground"


class Folder:
    """A state folder that has been judged fit for use. It keeps nothing in memory, so any thread may call it."""

    def __init__(self, context: Context, path: str | None = None) -> None:
        self._state_dir = StateDir.find(context, path)
        self._control = DaemonControl(self._state_dir)

    def rows(self) -> list[Row]:
        return listing.of_folder(self._state_dir)

    def require_bridge(self) -> None:
        """Raise unless some peer here is in a bridge."""
        if all(peer_dir.ended for peer_dir in self._state_dir.peers()):
            self._state_dir.pick().require_membership()

    def restore(self) -> list[Outcome]:
        """Start all that the folder should be running, apart from its daemon."""
        return restore.restore_all(self._state_dir)

    def down(self) -> list[str]:
        """Stop every process until `up`, and return the names of those that ran."""
        if not self._state_dir.peer_ids(services=True):
            # This raises, with the way to a bridge.
            self._state_dir.pick()
        restore.mark_all_down(self._state_dir)
        files.make_folder(self._control.process.lock.parent)
        with self._control.process.alone():
            stopped = ["daemon"] if self._control.stop() else []
            return stopped + restore.stop_all(self._state_dir)

    def run_in_background(self, execute: Execute) -> None:
        """Be the daemon that `DaemonControl` has started."""
        self._state_dir.daemon.run(lambda: Daemon(self._state_dir, execute).run())

    def run_in_foreground(self, execute: Execute, on_ready: Callable[[], None], *, takes_over: bool = True) -> str:
        """Be the daemon, and return why it ended. A signal stops the folder's other processes too.

        Without `takes_over`, the command that has had this process started anew is keeping the others out.
        """
        process = self._control.process
        os.umask(0o077)
        files.make_folder(process.lock.parent)
        logs.write_to(process.log)
        logging.getLogger().addHandler(logging.StreamHandler())
        with ExitStack() as starting:
            if takes_over:
                starting.enter_context(process.alone())
                self._take_over()

            def announce() -> None:
                starting.close()
                on_ready()

            ending = Daemon(self._state_dir, execute, is_foreground=True).run(announce)
        if ending.successor:
            command = processes.module_command(MODULE, [str(self._state_dir.path), FOREGROUND], ending.successor)
            os.execv(ending.successor, command)
        if ending.reason is Reason.SIGNAL:
            restore.mark_all_down(self._state_dir)
            restore.stop_all(self._state_dir)
        return ending.reason.value

    def _take_over(self) -> None:
        process = self._control.process
        if process.pid() and process.read().get("foreground"):
            cause = f"This folder's daemon runs in the foreground already (pid {process.pid()})."
            raise BridgeError("daemon_running", cause, "Stop that one first: agent-bridge down")
        self._control.stop(successor=sys.executable)
