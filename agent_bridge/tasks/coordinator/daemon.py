"""The coordinator's process: the loop around `Duty`."""

import logging
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from agent_bridge.client.courier import Courier
from agent_bridge.client.folder import Folder, Home
from agent_bridge.client.outbox import Outbox
from agent_bridge.client.rounds import Rounds
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock
from agent_bridge.system.background import Background

from . import control, probes, survey
from .duty import Duty

log = logging.getLogger("agent_bridge.coordinator")

_TICK_SECONDS = 0.5
# A busy bridge must not keep it at work without a break.
_REST_SECONDS = 0.1
_PASS_SECONDS = 2
_RETRY_SECONDS = 5
_TUNNEL_RETRY_SECONDS = 60
_ASKED_AT = "coordinator.asked"


class _Loop:
    def __init__(self, home: Home, process: Background) -> None:
        self._home, self._process, self._bell = home, process, threading.Event()
        self._courier = Courier(home)
        self._stamp = self._rules_stamp()
        self._duty = Duty(self._courier, control.load_rules(home.folder))
        self._report_at: float | None = None
        self._tunnel_fails, self._next_try = False, 0.0
        self._tried: str | None = None

    def run(self) -> None:
        self._duty.say("online", clock.now_ms())
        try:
            while not self._home.ended and self._process.card.exists():
                self._home.require_folder()
                try:
                    self._serve()
                except BridgeError as error:
                    log.error("%s", error)
                    time.sleep(_RETRY_SECONDS)
        finally:
            with suppress(BridgeError):
                if self._process.card.exists() and not self._home.ended:
                    self._duty.say("offline", clock.now_ms())
                self._courier.try_sync()

    def _serve(self) -> None:
        with ExitStack() as cleanup:
            mail = Rounds(self._courier, self._bell, listening=True)
            lookout = Rounds(self._courier, self._bell, listening=False, watch=True)
            cleanup.callback(mail.stop)
            cleanup.callback(lookout.stop)
            next_pass = 0.0
            while not self._home.ended and self._process.card.exists():
                self._home.require_folder()
                is_news = self._bell.wait(_TICK_SECONDS)
                self._bell.clear()
                for rounds in (mail, lookout):
                    if rounds.crash:
                        raise rounds.crash
                # Without the relay its board is out of date, and it would judge peers by its own blindness.
                is_current = all(one.connected and one.is_current and not one.outage for one in (mail, lookout))
                if is_current and (is_news or self._report_at or time.monotonic() >= next_pass):
                    self._pass()
                    next_pass = time.monotonic() + _PASS_SECONDS
                mail.journal_changed()
                lookout.journal_changed()
                if mail.caught_up and lookout.caught_up and not self._process.pid():
                    self._process.ready()
                time.sleep(_REST_SECONDS)

    def _pass(self) -> None:
        home, duty, now = self._home, self._duty, clock.now_ms()
        self._reload_rules()
        asked = home.journal.hidden_since(control.CHECK, home.journal.get(_ASKED_AT) or 0)
        mine = [row for row in asked if row["direction"] == "in"]
        if self._report_at is None and (mine or (duty.health_is_due(now) and not duty.is_standby())):
            # A report waits for fresh answers, and for a look through the tunnel.
            self._report_at = time.monotonic() + control.REPORT_SECONDS
            self._tunnel_fails = True
            duty.probe(now)
        duty.path_problem = self._path_problem()
        patience = duty.rules.health.probe_patience
        awaited = any(one.contact_at and now - one.contact_at < patience for one in probes.everyone(home).values())
        report = self._report_at is not None and (not awaited or time.monotonic() >= self._report_at)
        duty.work(now, report=report)
        if report:
            self._report_at = None
            with home.journal.db.transaction():
                for row in (row for row in mine if home.roster().is_present(row["sender"])):
                    Outbox(home).add(Content("checked", "", now, reply_to=row["id"], hidden=True), [row["sender"]])
                if asked:
                    home.journal.set(_ASKED_AT, asked[-1]["position"])

    def _path_problem(self) -> str | None:
        """A request through the tunnel counts against its quota, so one is made for a report, and while they fail."""
        if self._tunnel_fails and time.monotonic() >= self._next_try:
            self._tried = survey.dead_path(self._courier, try_it=True)
            self._tunnel_fails, self._next_try = (
                bool(self._tried),
                time.monotonic() + _TUNNEL_RETRY_SECONDS * bool(self._tried),
            )
        return survey.dead_path(self._courier, try_it=False) or self._tried

    def _rules_stamp(self) -> object:
        path = control.rules_path(self._home.folder)
        with suppress(OSError):
            return path, path.stat().st_mtime_ns, path.stat().st_size
        return path

    def _reload_rules(self) -> None:
        if (stamp := self._rules_stamp()) != self._stamp:
            self._stamp = stamp
            try:
                self._duty.rules, self._duty.rules_problem = control.load_rules(self._home.folder), None
            except BridgeError as error:
                self._duty.rules_problem = error.message


def main(state_folder: str, peer_id: str) -> None:
    home = Home(Folder(Path(state_folder)), peer_id)
    process = control.process_of(home)

    def work() -> None:
        with process.held(), home.listening():
            _Loop(home, process).run()

    process.run(work)


if __name__ == "__main__":
    main(*sys.argv[1:])
