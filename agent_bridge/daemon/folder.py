"""All of one state folder's processes together: what `up`, `down` and `ps` do, and running as its daemon."""

import logging
import os
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn

from agent_bridge.client.storage.process_records import Kind
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import channel_server, clock, files, locks, logs, processes
from agent_bridge.system.context import Context
from agent_bridge.system.process_states import ProcessState

from . import listing, restore
from .control import MODULE, DaemonControl
from .listing import Row
from .loop import Daemon, Execute, Reason
from .restore import Outcome

FOREGROUND = "--foreground"
_ALONE_SECONDS = 300


class Folder:
    """A state folder that has been judged fit for use. It keeps nothing in memory, so any thread may call it."""

    def __init__(self, context: Context, path: str | None = None) -> None:
        self._state_dir = StateDir.find(context, path)
        self._control = DaemonControl(self._state_dir)

    def rows(self) -> list[Row]:
        return listing.of_folder(self._state_dir)

    def names_of_down(self) -> list[str]:
        return (
            [row.name for row in self.rows() if row.state is ProcessState.DOWN] if self._state_dir.downed_at() else []
        )

    def require_bridge(self) -> None:
        """Raise unless some peer here is in a bridge."""
        if not self.is_in_bridge():
            self._require_peers()
            self._state_dir.peers(services=True)[-1].require_membership()

    def is_in_bridge(self) -> bool:
        return listing.is_in_bridge(self._state_dir)

    def differing_settings(self) -> list[str]:
        """Return the names of the settings that keep the caller's commands from being handed to the daemon."""
        uses_https = any(peer_dir.address.scheme == "https" for peer_dir in self._state_dir.peers())
        return self._control.differing_settings(uses_https=uses_https)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keep out any other `up` or `down`, so that the later one decides."""
        lock = locks.Lock(files.make_folder(self._control.process.lock.parent) / "up-or-down.lock")
        if not lock.acquire(timeout=_ALONE_SECONDS):
            raise BridgeError("daemon_busy", "Another `up` or `down` is at work in this folder.", "Let it finish.")
        try:
            yield
        finally:
            lock.release()

    def restore(self) -> list[Outcome]:
        """Start all that the folder should be running, apart from its daemon."""
        return restore.restore_all(self._state_dir)

    def absent(self) -> list[Row]:
        """Return the rows of the processes that are wanted and do not run. What `down` has stopped is not wanted."""
        return [
            row for row in self.rows() if row.kind in tuple(Kind) and not row.pid and row.state is not ProcessState.DOWN
        ]

    def restore_named(self, names: Collection[str]) -> list[Outcome]:
        return restore.restore_named(self._state_dir, names)

    def down(self) -> list[str]:
        """Stop every process until `up`, and return the names of those that ran."""
        self._require_peers()
        with self.alone(), self._control.process.alone():
            self._mark_down()
            stopped = ["daemon"] if self._control.stop() else []
            channel_server.remove_leftovers(self._state_dir.path)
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
            _become(command)
        if ending.reason is Reason.SIGNAL:
            self._mark_down()
            restore.stop_all(self._state_dir)
        return ending.reason.value

    def _mark_down(self) -> None:
        restore.mark_all_down(self._state_dir)
        self._control.process.update(downed_at=clock.now_ms())

    def _require_peers(self) -> None:
        if not self._state_dir.peers(services=True):
            fix = "Run this in a project that is. To find those: agent-bridge ps --all"
            raise BridgeError("no_bridge", "This project is not in a bridge.", fix)

    def _take_over(self) -> None:
        process = self._control.process
        if process.pid() and process.read().get("foreground"):
            cause = f"This folder's daemon runs in the foreground already (pid {process.pid()})."
            raise BridgeError("daemon_running", cause, "Stop that one first: agent-bridge down")
        self._control.stop(successor=sys.executable)


def _become(command: list[str]) -> NoReturn:
    """Run a command in this process's place, so that a service manager sees no exit."""
    if sys.platform == "win32":
        # There, `execv` ends this process at once, and splits arguments at their spaces.
        logging.shutdown()
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)
