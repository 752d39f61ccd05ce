"""A bridge's coordinator, and a folder's rules for one."""

from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from agent_bridge.agents import condition
from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.protocol.roster import Member
from agent_bridge.system import clock
from agent_bridge.tasks import appointment
from agent_bridge.tasks.coordinator import (
    announcements,
    control,
    dismissals,
    health,
    liveness,
    rules_location,
    timetable,
)
from agent_bridge.tasks.coordinator.control import Started
from agent_bridge.tasks.coordinator.liveness import Liveness
from agent_bridge.tasks.coordinator.routing import Decision
from agent_bridge.tasks.coordinator.rules import unknown_targets
from agent_bridge.tasks.records import Finding, Health, Task

__all__ = ["Coordinator", "Decision", "Liveness", "LocalCoordinator", "RulesFile", "Started"]


class LocalCoordinator(NamedTuple):
    """A coordinator that lives in this state folder."""

    peer_id: str
    pid: int | None
    """None while it is not running."""


class Upcoming(NamedTuple):
    """A schedule, and when it is next due."""

    name: str
    to: str
    next_due: datetime | None


class RulesFile:
    """A state folder's rules for its coordinator. Any thread may call it.

    In each method, `named` is a file that the user has named in place of the usual one.
    """

    def __init__(self, state_dir: StateDir) -> None:
        self._state_dir = state_dir

    def path(self, named: Path | None = None) -> Path | None:
        """Return the file, or None if there is none, and so the example applies."""
        path = rules_location.path(self._state_dir, named)
        return path if path.exists() else None

    def create(self, named: Path | None = None) -> Path:
        """Write the commented example, and return where. Raises if the file exists."""
        return rules_location.create(self._state_dir, named)

    def check(self, named: Path | None = None) -> int:
        """Return how many routing rules there are. Raises if anything in the file is wrong."""
        return len(rules_location.load(self._state_dir, named).rules)

    def unknown_targets(self, roles: Collection[str], named: Path | None = None) -> list[str]:
        """Return a warning for each role that the rules name and that is not among these."""
        return unknown_targets(rules_location.load(self._state_dir, named), roles)

    def schedules(self, named: Path | None = None) -> list[Upcoming]:
        found = []
        for schedule in rules_location.load(self._state_dir, named).schedules:
            due = timetable.next_after(schedule, clock.now_ms())
            found.append(Upcoming(schedule.name, schedule.to, clock.to_datetime(due) if due else None))
        return found


class Coordinator:
    """The bridge's coordinator, as one of its peers deals with it. Any thread may call it."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._peer_dir = mailbox.peer_dir
        self._shown: tuple[Finding, ...] = ()

    def start(self, rules: Path | None = None, code: str | None = None) -> Started:
        """Start one in this folder, unless one runs. It needs a `code` to join, except in the host's folder."""
        return control.start(self._mailbox, rules, code)

    def stop(self) -> bool:
        """Stop this folder's, and return whether it ran."""
        return control.stop(self._peer_dir)

    def local(self) -> LocalCoordinator | None:
        """Return the one that lives in this folder, if there is one."""
        peer_dir = control.in_same_folder(self._peer_dir)
        return LocalCoordinator(peer_dir.peer_id, control.process_of(peer_dir).pid()) if peer_dir else None

    def explain(self, text: str, rules: Path | None = None) -> Decision:
        """Return who would get a task with this text now, and why."""
        return control.explain(self._mailbox, text, rules)

    def dispatch(self) -> list[Task]:
        """Route now, and return the tasks that had no assignee. Without a coordinator, this peer assigns its own."""
        return control.dispatch(self._mailbox)

    # These read what this peer has heard already, and do not ask the relay.

    def liveness(self, *, is_fresh: bool) -> Liveness | None:
        """Return whether one is at work, or None if the bridge has none. `is_fresh` is as for `Mailbox.peer`."""
        return liveness.of(self._mailbox, reachable=is_fresh)

    def is_appointed(self, member: Member) -> bool:
        return appointment.is_appointed(self._peer_dir, member)

    def findings(self) -> tuple[Finding, ...]:
        """Return what it has found to be wrong, the alerts first."""
        return health.last_reported(self._mailbox, None, None).findings

    def last_reported_at(self) -> datetime | None:
        report = announcements.last_report(self._peer_dir)
        return clock.to_datetime(report.at) if report else None

    def current_health(self, *, is_fresh: bool) -> Health:
        """Return the bridge's health as it is now, with no probe of its own. `is_fresh` is as for `Mailbox.peer`."""
        agents = condition.in_folder(self._peer_dir.state_dir)
        current = health.current(self._mailbox, agents, is_fresh=is_fresh)
        if is_fresh:
            dismissals.forget_all_but(self._peer_dir, (finding.key for finding in current.findings))
        self._shown = current.findings
        return current

    def dismiss(self, key: str) -> None:
        """Record that the user has seen an alert that `current_health` has given. One that has ended needs nothing."""
        for finding in self._shown:
            if finding.key == key:
                dismissals.dismiss(self._peer_dir, finding)
