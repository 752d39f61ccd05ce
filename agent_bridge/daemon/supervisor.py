"""Keeping a state folder's recorded processes running.

Whether a process lives is read from its lock, so it makes no difference who started it, and a new daemon takes over
what the last one was watching.
"""

import json
import logging
import subprocess
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.process_records import Record
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import processes
from agent_bridge.system.context import Context
from agent_bridge.system.daemon_report import Trouble
from agent_bridge.system.restarts import CRASH_LOOP_FAILURES, Restarts

from . import restore
from .kinds import table
from .kinds.process import Process
from .restore import Outcome

log = logging.getLogger(__name__)

_RESTORE_SECONDS = 400


class _Watched:
    """What the supervisor knows of one process."""

    def __init__(self, record: Record, process: Process) -> None:
        self.record = record
        self.process = process
        self.restarts = Restarts()
        self.env: Mapping[str, str] | None = None
        """What it ran with. This is kept only in memory, since it holds the user's keys."""
        self.restoring: Future[Outcome] | None = None
        self.is_being_replaced = False
        self.is_outdated = False
        self.due_at = 0.0
        self.problem: str | None = None


class Supervisor:
    """Owns the count of each process's failures, and the threads that restore them. Only one thread may call it."""

    def __init__(self, state_dir: StateDir, wake: Callable[[], None], tell_agents: Callable[[str], None]) -> None:
        """`wake` has `tick` called soon. `tell_agents` leaves a notice for the folder's peers."""
        self._state_dir = state_dir
        self._wake = wake
        self._tell_agents = tell_agents
        self._watched: dict[str, _Watched] = {}
        self._pool = ThreadPoolExecutor(restore.AT_ONCE)

    def close(self) -> None:
        """Start nothing more, and return once the starts that are under way have ended."""
        self._pool.shutdown(cancel_futures=True)

    def has_work(self) -> bool:
        return bool(self._watched)

    def has_needed_process(self) -> bool:
        return any(_is_needed(watched.process) for watched in self._watched.values())

    def has_lost_one(self) -> bool:
        """Tell whether a process that ran at the last tick has ended."""
        return any(one.restarts.is_running and not one.process.is_alive() for one in self._watched.values())

    def is_replacing(self) -> bool:
        """Tell whether any process is being replaced after an upgrade."""
        return any(watched.is_being_replaced for watched in self._watched.values())

    def next_due(self) -> float | None:
        """Return the monotonic time of the next restart that is waiting out its pause."""
        now = time.monotonic()
        return min((watched.due_at for watched in self._watched.values() if watched.due_at > now), default=None)

    def troubles(self) -> dict[str, Trouble]:
        """Return what there is to say of the processes that have ever failed, by their records' keys."""
        return {
            key: Trouble(
                watched.process.name,
                str(watched.process.log),
                watched.restarts.failures,
                watched.restarts.total,
                watched.problem,
                watched.restarts.is_running,
            )
            for key, watched in self._watched.items()
            if watched.restarts.failures or watched.restarts.total
        }

    def read_records(self) -> None:
        """Follow what the user has started and stopped."""
        records = [record for record in process_records.of_folder(self._state_dir) if _is_supervised(record)]
        before = self._watched
        self._watched = {}
        for record in records:
            with suppress(BridgeError):
                watched = before.get(record.key) or _Watched(record, table.process_of(self._state_dir, record))
                self._watched[record.key] = watched
                if record != watched.record or record.key not in before:
                    self._note_start(watched, record)

    def tick(self) -> None:
        now = time.monotonic()
        for watched in list(self._watched.values()):
            if watched.restoring:
                if not watched.restoring.done():
                    continue
                self._note_outcome(watched, watched.restoring.result(), now)
            if watched.process.is_alive():
                self._note_alive(watched, now)
            elif now >= watched.due_at and not watched.process.is_being_changed():
                self._note_dead(watched, now)

    def _note_start(self, watched: _Watched, record: Record) -> None:
        """Take in a new or changed record."""
        watched.record = record
        watched.env = processes.environment_of(record.pid, record.born) or watched.env
        watched.is_outdated = restore.is_outdated(record, watched.process)
        if not record.is_restart:
            watched.restarts = Restarts()
            watched.due_at = 0.0
            watched.problem = None

    def _note_alive(self, watched: _Watched, now: float) -> None:
        watched.restarts.note_running(now)
        if not watched.is_outdated:
            watched.problem = None
        elif now >= watched.due_at and not watched.process.is_busy():
            log.info("replacing the %s, which is of an earlier installation", watched.process.name)
            watched.is_being_replaced = True
            self._restore(watched)

    def _note_dead(self, watched: _Watched, now: float) -> None:
        record = process_records.find(self._state_dir.context, watched.record.peer_id, watched.record.kind)
        if record is None or not _is_supervised(record):
            del self._watched[watched.record.key]
        elif not _is_needed(watched.process):
            process_records.forget(self._state_dir.context, record.peer_id, record.kind)
            del self._watched[record.key]
        elif watched.restarts.is_running:
            log.warning("the %s has ended unasked", watched.process.name)
            self._note_failure(watched, None, now)
        else:
            self._restore(watched)

    def _note_outcome(self, watched: _Watched, outcome: Outcome, now: float) -> None:
        record = process_records.find(self._state_dir.context, watched.record.peer_id, watched.record.kind)
        if record and record != watched.record:
            self._note_start(watched, record)
        watched.restoring = None
        watched.is_being_replaced = False
        for warning in outcome.warnings:
            log.warning("%s", warning)
            self._tell_agents(f"Tell your user that the {outcome.name} was started again. {warning}")
        if outcome.problem:
            log.error("the %s did not start: %s", outcome.name, outcome.problem)
            self._note_failure(watched, outcome.problem, now)
        elif outcome.was_started:
            log.info("started the %s", outcome.name)
            watched.problem = None
            watched.restarts.note_running(now)
        else:
            # Someone else has seen to it. Should it still seem due, that must not make a busy loop.
            watched.is_outdated = restore.is_outdated(watched.record, watched.process)
            watched.due_at = now + 1

    def _note_failure(self, watched: _Watched, problem: str | None, now: float) -> None:
        watched.due_at = now + watched.restarts.note_failure()
        watched.problem = problem
        if watched.restarts.failures == CRASH_LOOP_FAILURES:
            text = self.troubles()[watched.record.key].warning()
            log.error("%s", text)
            self._tell_agents(f"Tell your user: {text}")

    def _restore(self, watched: _Watched) -> None:
        context = self._state_dir.context
        if watched.env:
            context = Context(context.cwd, watched.env)
        watched.restoring = self._pool.submit(self._run_restore, watched.record, watched.process.name, context)
        watched.restoring.add_done_callback(lambda _: self._wake())

    def _run_restore(self, record: Record, name: str, context: Context) -> Outcome:
        arguments = [str(self._state_dir.path), record.peer_id, record.kind]
        try:
            result = processes.run_module(restore.MODULE, arguments, self._state_dir.path, context, _RESTORE_SECONDS)
        except subprocess.TimeoutExpired:
            return Outcome(name, problem="Its start did not end. Run: agent-bridge up")
        except OSError as error:
            cause = f"Python could not be run ({error.filename}: {error.strerror})."
            return Outcome(name, problem=f"{cause} If the program was moved or installed anew, run: agent-bridge up")
        try:
            return Outcome(*json.loads(result.stdout))
        except ValueError:
            log.error("%s", result.stderr.decode(errors="replace"))
            return Outcome(name, problem="It could not be started. The reason is in the daemon's log.")


def _is_supervised(record: Record) -> bool:
    """Only its user can start an agent that lives in their own program."""
    return not record.is_down and not record.options.get("embedded")


def _is_needed(process: Process) -> bool:
    try:
        return process.is_needed()
    except BridgeError:
        # Trying to start it will report what is wrong.
        return True
