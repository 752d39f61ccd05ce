"""The daemon's process: its main loop, the calls that it takes, and the decision when to end."""

import logging
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from enum import Enum
from typing import Any, NamedTuple

from agent_bridge.client.storage import location
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.config import env
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import build, channel, clock, daemon_report, memory
from agent_bridge.system.channel_server import ChannelServer
from agent_bridge.system.daemon_report import Report

from . import restore, settings
from .residents import Residents
from .session import Session
from .supervisor import Supervisor

log = logging.getLogger("agent_bridge.daemon")

_TICK_SECONDS = 2.0
_WATCH_SECONDS = 1.0
# Commands poke the daemon when they change the folder, so this only covers a poke that was lost.
_REVIEW_SECONDS = 30.0
_REQUEST_SECONDS = 5.0
# The commands that are under way when the daemon ends get this long. Each then finishes in its own process.
_COMMAND_GRACE_SECONDS = 3.0

# This runs one command: the session, the fields of its request, and where it finds the open mailboxes.
Execute = Callable[[Session, Mapping[str, Any], Residents], None]


class Reason(Enum):
    """Why the daemon ends. The values go into its log."""

    ASKED = "a command stopped it"
    REPLACED = "another is taking its place"
    SIGNAL = "it was told to by a signal"
    ENDED = "its bridge has ended"
    FOLDER_GONE = "its folder was moved, deleted, taken over, or migrated by a newer version"
    UNUSED = "it had no use and nothing to supervise"


class Ending(NamedTuple):
    reason: Reason
    successor: str | None = None
    """The Python of the daemon that replaces it."""


class Daemon:
    """Owns one state folder's residents, supervisor and channel.

    The process's main thread calls `run`. Each call on the channel is served in a thread of its own.
    """

    def __init__(self, state_dir: StateDir, execute: Execute, *, is_foreground: bool = False) -> None:
        self._state_dir = state_dir
        self._execute = execute
        self._is_foreground = is_foreground
        self._idle_seconds = env.idle_seconds(state_dir.context)
        self._identity = channel.identity_of(state_dir.path)
        self._wake = threading.Event()
        self._residents = Residents(state_dir, self._note_use)
        self._supervisor = Supervisor(state_dir, self._wake.set, self._tell_agents)
        self._server = ChannelServer(state_dir.path, state_dir.context, self._serve)
        self._lock = threading.Condition()
        """It guards the next three."""
        self._ending: Ending | None = None
        self._sessions: set[Session] = set()
        self._reviewers: list[channel.Connection] = []
        self._stoppers: list[channel.Connection] = []
        self._next_review = 0.0
        self._last_use = time.time()
        self._report: Report | None = None

    def run(self, on_ready: Callable[[], None] = lambda: None) -> Ending:
        """Be the folder's daemon until there is a reason to end, and return it. What it supervises runs on."""
        process = self._state_dir.daemon
        for name in ("SIGTERM", "SIGINT", "SIGHUP"):
            # Windows has no SIGHUP, and `nohup` has asked for it to be ignored.
            number = getattr(signal, name, None)
            if number and (name == "SIGTERM" or signal.getsignal(number) is not signal.SIG_IGN):
                signal.signal(number, self._on_signal)
        memory.return_freed_memory()
        with process.held(), ExitStack() as stack:
            for part in (self._residents, self._supervisor):
                stack.callback(part.close)
            restore.record_unrecorded(self._state_dir)
            self._residents.take_in_newcomers()
            self._publish()
            self._server.open()
            stack.callback(self._turn_callers_away)
            process.ready(
                build=build.CURRENT,
                foreground=self._is_foreground,
                settings=settings.digests(self._state_dir.context),
                view=channel.view_from(self._state_dir.path),
                started_at=clock.now_ms(),
                is_done=False,
            )
            log.info("started")
            on_ready()
            ending = self._loop()
            log.info("ending, because %s", ending.reason.value)
            if ending.reason in (Reason.ENDED, Reason.UNUSED):
                with suppress(BridgeError):
                    process.update(is_done=True)
        for connection in self._stoppers:
            _answer(connection, channel.DONE)
        return ending

    def _loop(self) -> Ending:
        while True:
            self._wake.clear()
            with self._lock:
                reviewers = list(self._reviewers)
            self._tick(is_review=bool(reviewers) or time.monotonic() >= self._next_review)
            if self._ending:
                return self._ending
            if not self._supervisor.is_replacing():
                self._answer_reviewers(reviewers)
            self._rest()

    def _rest(self) -> None:
        """Return when the next tick is due. Meanwhile it looks only for a process's end, which costs far less."""
        tick_at = min(time.monotonic() + _TICK_SECONDS, self._supervisor.next_due() or math.inf)
        while (left := tick_at - time.monotonic()) > 0:
            if self._wake.wait(min(left, _WATCH_SECONDS)) or self._supervisor.has_lost_one():
                return

    def _tick(self, *, is_review: bool) -> None:
        if self._is_folder_gone():
            self._end(Ending(Reason.FOLDER_GONE))
        if self._ending:
            return
        steps = [self._server.keep_open, self._residents.tick, self._supervisor.tick, self._end_if_done]
        if is_review:
            self._next_review = time.monotonic() + _REVIEW_SECONDS
            steps = [self._residents.take_in_newcomers, self._supervisor.read_records, *steps]
        failure = None
        for step in steps:
            try:
                step()
            except (BridgeError, OSError) as error:
                # A full disk or a locked journal passes, and must not keep the other steps from being done.
                failure = str(error)
        self._publish(failure)

    def _end_if_done(self) -> None:
        has_residents = bool(self._residents.all())
        if not has_residents and self._residents.are_all_finished() and not self._supervisor.has_needed_process():
            self._end(Ending(Reason.ENDED))
        elif self._is_unused():
            self._end(Ending(Reason.UNUSED))

    def _is_folder_gone(self) -> bool:
        folder = self._state_dir.path
        try:
            for resident in self._residents.all():
                resident.peer_dir.journal.require_in_place()
                resident.peer_dir.journal.require_known_tables()
            # A daemon whose lock has been deleted can no longer keep a second one out.
            return (
                not self._state_dir.daemon.lock.exists()
                or channel.identity_of(folder) != self._identity
                or location.recorded(folder).taken_over
            )
        except BridgeError as error:
            return error.code in ("folder_gone", "needs_upgrade")
        except OSError:
            return True

    def _is_unused(self) -> bool:
        if self._is_foreground or time.time() - self._last_use < self._idle_seconds:
            return False
        residents = self._residents.all()
        is_at_work = any(one.peer_dir.is_listening() or one.owes_callbacks() for one in residents)
        if is_at_work or self._sessions or self._supervisor.has_work():
            self._note_use()
        else:
            # A command that runs in its own process dates the daemon's lock.
            self._last_use = max(self._last_use, self._state_dir.daemon.lock.stat().st_mtime)
        return time.time() - self._last_use >= self._idle_seconds

    def _publish(self, failure: str | None = None) -> None:
        current = Report(self._supervisor.troubles(), self._residents.problem(), failure)
        if current != self._report:
            if failure:
                log.error("%s", failure)
            self._report = current
            daemon_report.write(self._state_dir.path, current)

    def _tell_agents(self, text: str) -> None:
        """Leave a notice that comes with each peer's next mail."""
        event = f"daemon {os.urandom(8).hex()}"
        for resident in self._residents.all():
            with suppress(BridgeError):
                resident.peer_dir.journal.messages.add_notice(event, "process_trouble", text, wakes=False)

    def _note_use(self) -> None:
        self._last_use = time.time()

    def _on_signal(self, *_: object) -> None:
        # A handler interrupts the main thread, which may hold the event's lock, so another thread does this.
        threading.Thread(target=self._end, args=(Ending(Reason.SIGNAL),), daemon=True).start()

    def _end(self, ending: Ending) -> None:
        with self._lock:
            self._ending = self._ending or ending
        self._wake.set()

    # Calls on the channel.

    def _serve(self, connection: channel.Connection) -> None:
        kind, *details = connection.receive(_REQUEST_SECONDS)
        if kind == channel.COMMAND:
            self._run_command(Session(connection, self._residents.look_again), details[0])
        elif kind == channel.STOP:
            self._stoppers.append(connection)
            self._end(Ending(Reason.REPLACED if details[0] else Reason.ASKED, details[0]))
        elif kind == channel.REVIEW:
            self._note_use()
            with self._lock:
                self._reviewers.append(connection)
            self._look_again()
        else:
            connection.close()
            self._look_again()

    def _look_again(self) -> None:
        self._next_review = 0.0
        self._residents.look_again()
        self._wake.set()

    def _run_command(self, session: Session, request: Mapping[str, Any]) -> None:
        with self._lock:
            if self._ending:
                session.finish(channel.STOPPING, self._ending.reason is Reason.REPLACED)
                return
            self._sessions.add(session)
        try:
            self._execute(session, request, self._residents)
        finally:
            self._note_use()
            if self._report and self._report.sync_problem:
                # The command may have found that the relay is back.
                self._residents.look_again()
            with self._lock:
                self._sessions.discard(session)
                self._lock.notify_all()

    def _answer_reviewers(self, reviewers: list[channel.Connection]) -> None:
        with self._lock:
            self._reviewers = [one for one in self._reviewers if one not in reviewers]
        for connection in reviewers:
            _answer(connection, channel.DONE)

    def _turn_callers_away(self) -> None:
        self._end(Ending(Reason.SIGNAL))
        self._server.close()
        reason = self._ending.reason if self._ending else Reason.SIGNAL
        if reason in (Reason.ENDED, Reason.FOLDER_GONE):
            # The commands that are under way are about to say so themselves.
            self._await_commands()
        with self._lock:
            for session in self._sessions:
                session.interrupt(is_replaced=reason is Reason.REPLACED)
            for connection in self._reviewers:
                connection.close()
        self._await_commands()

    def _await_commands(self) -> None:
        self._residents.look_again()
        with self._lock:
            self._lock.wait_for(lambda: not self._sessions, _COMMAND_GRACE_SECONDS)


def _answer(connection: channel.Connection, kind: str) -> None:
    with closing(connection), suppress(OSError):
        connection.send(kind)
