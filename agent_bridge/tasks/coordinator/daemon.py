"""The coordinator's process: the loop around `CoordinatorCycle`."""

import logging
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from agent_bridge.client.guards.screening import program_message
from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.rows import StoredMessage
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.client.sync.subscription import Demand, Subscription
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import Content
from agent_bridge.states import Direction
from agent_bridge.system import clock
from agent_bridge.system.background import Background
from agent_bridge.system.context import PROCESS
from agent_bridge.tasks.handler import MAILBOXES
from agent_bridge.tasks.settings import TaskSettings

from . import control, rules_location, tunnel_check
from .announcements import Kind
from .cycle import CoordinatorCycle

log = logging.getLogger("agent_bridge.coordinator")

_TICK_SECONDS = 0.5
# A busy bridge must not keep the coordinator at work without a break.
_REST_SECONDS = 0.1
_PASS_SECONDS = 2
_RETRY_SECONDS = 5
_TUNNEL_RETRY_SECONDS = 60


class _TunnelMonitor:
    """Remembers what is wrong with the tunnel. Only one thread may call it.

    A request through the tunnel counts against its quota, so one is made only for a report, and while they fail.
    """

    def __init__(self, peer_dir: PeerDir) -> None:
        self._peer_dir = peer_dir
        self._failure: str | None = None
        self._request_at: float | None = None

    def test_soon(self) -> None:
        if self._request_at is None:
            self._request_at = time.monotonic()

    def problem(self) -> str | None:
        if self._request_at is not None and time.monotonic() >= self._request_at:
            self._failure = tunnel_check.problem(self._peer_dir, send_request=True)
            self._request_at = time.monotonic() + _TUNNEL_RETRY_SECONDS if self._failure else None
        return tunnel_check.problem(self._peer_dir, send_request=False) or self._failure


class _Daemon:
    """Owns the coordinator's mailbox, and decides when it makes a pass. It runs in the process's main thread."""

    def __init__(self, peer_dir: PeerDir, process: Background) -> None:
        self._peer_dir = peer_dir
        self._process = process
        self._mailbox = MAILBOXES.open(peer_dir)
        self._settings = TaskSettings(peer_dir)
        self._tunnel = _TunnelMonitor(peer_dir)
        self._rules_version = _version_of(rules_location.path(peer_dir.state_dir))
        self._cycle = CoordinatorCycle(self._mailbox, rules_location.load(peer_dir.state_dir))
        self._report_by: float | None = None
        """While a report is waiting for answers to its probe: when it will go without them."""
        self._is_report_requested = False
        """A peer is waiting for that report."""

    def run(self) -> None:
        """Work until the process is told to stop, its bridge ends, or its folder or status file goes."""
        self._cycle.announce_state(Kind.ONLINE, clock.now_ms())
        try:
            while self._is_wanted():
                self._peer_dir.require_folder()
                try:
                    self._serve()
                except BridgeError as error:
                    # The subscription is closed meanwhile, so a coordinator that cannot work does not look online.
                    log.error("%s", error)
                    time.sleep(_RETRY_SECONDS)
        finally:
            with suppress(BridgeError):
                if self._is_wanted():
                    self._cycle.announce_state(Kind.OFFLINE, clock.now_ms())
                self._mailbox.engine.sign_off()

    def _is_wanted(self) -> bool:
        return self._process.status_file.exists() and not self._peer_dir.ended

    def _serve(self) -> None:
        changed = threading.Event()
        next_pass = 0.0
        self._cycle.live_since = clock.now_ms()
        with self._mailbox.subscribe(Demand.SERVICE, presence=True, changed=changed) as subscription:
            while self._is_wanted():
                self._peer_dir.require_folder()
                has_news = changed.wait(_TICK_SECONDS)
                changed.clear()
                is_due = has_news or self._report_by is not None or time.monotonic() >= next_pass
                if _is_cut_off(subscription):
                    self._cycle.live_since = clock.now_ms()
                # Without the relay, the board is out of date and every peer looks absent.
                if is_due and _is_live(subscription):
                    self._pass()
                    subscription.journal_changed()
                    next_pass = time.monotonic() + _PASS_SECONDS
                if _is_settled(subscription) and not self._process.pid():
                    self._process.ready()
                time.sleep(_REST_SECONDS)

    def _pass(self) -> None:
        cycle = self._cycle
        now = clock.now_ms()
        self._reload_rules()
        checks = self._mailbox.journal.messages.hidden_after(control.CHECK, self._settings.checks_position)
        # An observer is also shown the requests that go to other coordinators.
        requests = [message for message in checks if message.direction is Direction.IN]
        if requests and not self._is_report_requested:
            # A regular report may be under way, but its answers are from before the request, so it starts again.
            self._begin_report(now)
            self._is_report_requested = True
        elif self._report_by is None and cycle.is_report_due(now) and not cycle.is_standby():
            self._begin_report(now)
        cycle.path_problem = self._tunnel.problem()
        is_reporting = self._is_report_ready(now)
        cycle.run(now, report=is_reporting)
        if is_reporting:
            self._report_by = None
            self._is_report_requested = False
            with self._mailbox.journal.transaction():
                self._answer(requests, now)
                if checks:
                    self._settings.checks_position = checks[-1].position

    def _begin_report(self, now: int) -> None:
        """Ask for what a report waits for: fresh answers, and a request through the tunnel."""
        self._report_by = time.monotonic() + control.REPORT_SECONDS
        self._tunnel.test_soon()
        self._cycle.probe(now)

    def _is_report_ready(self, now: int) -> bool:
        if self._report_by is None:
            return False
        return time.monotonic() >= self._report_by or not self._cycle.is_awaiting_answers(now)

    def _answer(self, requests: list[StoredMessage], now: int) -> None:
        for request in requests:
            if request.sender and self._peer_dir.roster().is_present(request.sender):
                reply = Content(control.CHECKED, "", now, reply_to=request.id, hidden=True)
                self._mailbox.queue(program_message(reply, [request.sender]))

    def _reload_rules(self) -> None:
        """Read the rules again if their file has changed. If it is now bad, the earlier rules stay."""
        folder = self._peer_dir.state_dir
        version = _version_of(rules_location.path(folder))
        if version == self._rules_version:
            return
        self._rules_version = version
        try:
            self._cycle.rules = rules_location.load(folder)
            self._cycle.rules_problem = None
        except BridgeError as error:
            self._cycle.rules_problem = error.message


def _is_live(subscription: Subscription) -> bool:
    mail = subscription.mail
    return mail is not None and mail.is_live and subscription.presence.is_live and subscription.fault is None


def _is_cut_off(subscription: Subscription) -> bool:
    """Tell whether the relay cannot be reached. The moment between two polls is no such time."""
    return subscription.presence.outage is not None


def _is_settled(subscription: Subscription) -> bool:
    mail = subscription.mail
    return mail is not None and mail.is_settled and subscription.presence.is_settled


def _version_of(path: Path) -> object:
    """Return a value that changes whenever a file does."""
    try:
        stat = path.stat()
    except OSError:
        return path
    return path, stat.st_mtime_ns, stat.st_size


def main(state_folder: str, peer_id: str) -> None:
    peer_dir = PeerDir(StateDir(state_folder, PROCESS), peer_id)
    process = control.process_of(peer_dir)

    def work() -> None:
        with process.held(), peer_dir.listening():
            _Daemon(peer_dir, process).run()
            # The status file also seems to be gone if the project has moved, and the coordinator is then still wanted.
            peer_dir.require_folder()
            process_records.forget(PROCESS, peer_id, process_records.Kind.COORDINATOR)

    process.run(work)


if __name__ == "__main__":
    main(*sys.argv[1:])
