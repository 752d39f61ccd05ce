"""A state folder's processes, as `ps` shows them. Every state is read from a lock or from the process itself."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agent_bridge.agents.hub import callbacks
from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.process_records import Kind, Record
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.hosting.control import Control
from agent_bridge.presentation import shell
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import daemon_report, process_states, processes
from agent_bridge.system.context import Context
from agent_bridge.system.daemon_report import Report, Trouble
from agent_bridge.system.process_states import Absence, ProcessState
from agent_bridge.system.restarts import CRASH_LOOP_FAILURES

from . import restore
from .control import DaemonControl
from .kinds import table
from .kinds.process import Process


@dataclass(frozen=True, kw_only=True)
class Row:
    folder: Path
    kind: str
    name: str
    state: ProcessState
    pid: int | None = None
    memory: int | None = None
    """Resident bytes."""
    port: int | None = None
    restarts: int = 0
    log: Path
    problem: str | None = None


def of_folder(state_dir: StateDir) -> list[Row]:
    return list(_Listing(state_dir).rows())


def is_in_bridge(state_dir: StateDir) -> bool:
    """Tell whether any of a folder's peers is. An agent stays in the bridge when only its owner is kicked."""
    return any(not peer_dir.ended for services in (False, True) for peer_dir in state_dir.peers(services=services))


def of_user(context: Context) -> list[Row]:
    """Return the rows of every state folder in which this user has started a process, and which is still there."""
    process_records.forget_abandoned(context)
    rows = []
    for folder in {folder.resolve(): folder for folder in process_records.known_folders(context)}.values():
        with suppress(BridgeError):
            rows += of_folder(StateDir(folder, context))
    return rows


class _Listing:
    """One look at one folder."""

    def __init__(self, state_dir: StateDir) -> None:
        self._state_dir = state_dir
        self._daemon_pid = state_dir.daemon.pid()
        self._report: Report = daemon_report.read(state_dir.path)
        self._control = Control(state_dir.path)

    def rows(self) -> Iterator[Row]:
        log = self._state_dir.daemon.log
        if self._daemon_pid:
            problem = self._report.failure or self._report.sync_problem
            yield self._row("daemon", "daemon", log, self._daemon_pid, problem=problem)
        elif DaemonControl(self._state_dir).has_died() and is_in_bridge(self._state_dir):
            yield self._row("daemon", "daemon", log, None, state=ProcessState.DEAD)
        kinds = set()
        for record in table.wanted(self._state_dir):
            with suppress(BridgeError):
                for row in self._rows_of(record, table.process_of(self._state_dir, record)):
                    kinds.add(row.kind)
                    yield row
        if Kind.RELAY not in kinds and self._control.is_running():
            # A relay goes on for a while after its bridge has closed.
            yield self._row("relay", "relay", self._control.log, self._control.actual().pid)
        for peer_dir in self._state_dir.peer_dirs():
            poster = callbacks.process_of(peer_dir)
            if pid := poster.pid():
                yield self._row("callbacks", "callbacks", poster.log, pid)

    def _rows_of(self, record: Record, process: Process) -> Iterator[Row]:
        running = process.running()
        is_needed = process.is_needed()
        if not (is_needed or (running and record.kind is not Kind.RELAY)):
            return
        trouble = self._report.troubles.get(record.key)
        state = None
        problem = None
        if running:
            problem = self._shortcoming(record, process)
            if trouble and trouble.is_crash_loop:
                problem = trouble._replace(is_running=True, problem=None).warning()
        else:
            state, problem = self._why_not_running(record, process, trouble)
        yield self._row(
            record.kind,
            process.name,
            process.log,
            running.pid if running else None,
            state=state,
            port=running.port if running else None,
            restarts=trouble.restarts if trouble else 0,
            problem=problem,
        )
        if record.kind is Kind.RELAY and self._control.wanted().ngrok_path:
            yield self._tunnel_row(None if running else state)

    def _shortcoming(self, record: Record, process: Process) -> str | None:
        if lacking := restore.lacking_variables(record):
            return f"It runs without {', '.join(lacking)}, which it had before. Set that, and run: agent-bridge up"
        if restore.is_outdated(record, process):
            return "It runs an earlier installation of the program."
        return process.problem()

    def _why_not_running(
        self, record: Record, process: Process, trouble: Trouble | None
    ) -> tuple[ProcessState, str | None]:
        absence = Absence(
            is_crash_loop=trouble is not None and trouble.is_crash_loop,
            is_down=record.is_down,
            is_starting=process.is_alive() or process.is_being_changed(),
            is_embedded=bool(record.options.get("embedded")),
            has_daemon=self._daemon_pid is not None,
        )
        state = process_states.of_absent(absence)
        if trouble and (trouble.is_crash_loop or trouble.problem):
            return state, trouble.warning()
        if state is ProcessState.DEAD and absence.is_embedded:
            return state, "It lives in a Python program. Run the program that calls its `serve`."
        return state, None

    def _tunnel_row(self, relay_state: ProcessState | None) -> Row:
        log = self._control.log
        actual = self._control.actual()
        if relay_state:
            return self._row("tunnel", "tunnel", log, None, state=relay_state)
        is_open = bool(actual.tunnel_url) and processes.birth(actual.tunnel_pid) == actual.tunnel_born
        state = None
        if actual.tunnel_failures >= CRASH_LOOP_FAILURES:
            state = ProcessState.CRASH_LOOP
        elif not is_open:
            state = ProcessState.RESTARTING if actual.tunnel_error or actual.tunnel_url else ProcessState.STARTING
        problem = str(BridgeError(*actual.tunnel_error)) if actual.tunnel_error else None
        pid = actual.tunnel_pid if is_open else None
        return self._row("tunnel", "tunnel", log, pid, state=state, restarts=actual.tunnel_restarts, problem=problem)

    def _row(
        self,
        kind: str,
        name: str,
        log: Path,
        pid: int | None,
        *,
        state: ProcessState | None = None,
        port: int | None = None,
        restarts: int = 0,
        problem: str | None = None,
    ) -> Row:
        """Return a row. Without a `state`, the process runs."""
        if state is None:
            state = ProcessState.SUSPENDED if pid and processes.is_suspended(pid) else ProcessState.RUNNING
        if state is ProcessState.SUSPENDED:
            problem = shell.how_to_resume(pid or 0)
        return Row(
            folder=self._state_dir.path,
            kind=str(kind),
            name=name,
            state=state,
            pid=pid,
            memory=processes.resident_bytes(pid) if pid else None,
            port=port,
            restarts=restarts,
            log=log,
            problem=problem,
        )
