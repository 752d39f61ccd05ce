"""Where the test cycle stands, as a whole and in each thread, for the page's summary."""

import gc
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from agent_bridge.api.history import Bug, BugStatus, Cycle, History, Proposal, Run, Scenario, runner_of
from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError

from .views import View

ROWS = 100
_FOLDS_KEPT = 8
_LABEL_CHARACTERS = 24
_TITLE_CHARACTERS = 160
_KNOWN_STATUSES = ("pass", "fail", "blocked", "skipped", "awaiting retest", "not run")


class Summaries:
    """Owns the cycles that were last looked at, so that only new mail has to be read. Any thread may call it."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._lock = threading.Lock()
        self._folds: list[_Fold] = []
        # The view of each thread and number of rows, as of the journal's revision.
        self._views: dict[tuple[str | None, int], View] = {}
        self._revision: object = None
        # The one long read is made now, so that the first page does not wait for it.
        # If it fails, the page's own request meets the same fault and shows it.
        with suppress(BridgeError), _without_collections():
            self.of(None)
        # Each full collection would otherwise walk every object of that fold, while a page waits.
        gc.freeze()

    def of(self, thread: str | None, most: int = ROWS) -> View:
        """Return a thread's summary. The empty one is unthreaded mail, and None is what `report` covers."""
        with self._lock:
            revision = self._history.revision()
            if revision != self._revision or len(self._views) > _FOLDS_KEPT:
                self._views = {}
                self._revision = revision
            if (thread, most) not in self._views:
                view = self._folded(self._history.unretracted_positions(thread)).view(most)
                self._views[thread, most] = view | {"withheld": self._history.withheld_results(thread)}
            return self._views[thread, most]

    def _folded(self, positions: list[int]) -> "_Fold":
        """Go on with the fold that has most of these messages. After a retraction or a late arrival, none does."""
        fitting = [
            fold for fold in self._folds if fold.positions and positions[: len(fold.positions)] == fold.positions
        ]
        fold = max(fitting, key=lambda one: len(one.positions), default=_Fold())
        # The fold is out of the list while it is added to, so that a failure leaves none that is half done.
        self._folds = [other for other in self._folds if other is not fold and other.positions][1 - _FOLDS_KEPT :]
        fold.extend(self._history, positions)
        self._folds.append(fold)
        return fold


@contextmanager
def _without_collections() -> Iterator[None]:
    """A fold keeps most of what it makes, so the collector would walk it again and again, and free nothing."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class _Fold:
    """A cycle, with the positions of the messages that are folded into it."""

    def __init__(self) -> None:
        self.positions: list[int] = []
        self._cycle = Cycle()
        self._views: dict[int, View] = {}

    def extend(self, history: History, positions: list[int]) -> None:
        for message in history.at_positions(positions[len(self.positions) :]):
            self._cycle.add(message)
            self._views = {}
        self.positions = positions

    def view(self, most: int) -> View:
        if most not in self._views:
            self._views[most] = summary(self._cycle, most)
        return self._views[most]


def summary(cycle: Cycle, most: int) -> View:
    """Return a cycle's scenarios and bugs. If not all of them fit, those that need attention come first."""
    scenarios = cycle.scenarios.items
    if len(scenarios) > most:
        scenarios = sorted(scenarios, key=lambda scenario: scenario.status == "pass")[:most]
    bugs = cycle.bugs.items
    if len(bugs) > most:
        bugs = sorted(bugs, key=lambda bug: bug.status is BugStatus.VERIFIED)[:most]
    return {
        "counts": status_counts(cycle.counts()),
        "scenarioCount": len(cycle.scenarios.items),
        "bugCount": len(cycle.bugs.items),
        "verified": cycle.count_verified(),
        "known": len(cycle.known_bugs()),
        "beforeFix": sum(map(cycle.has_passed_only_before_a_fix, cycle.scenarios.items)),
        "scenarios": list(map(_scenario_row, scenarios)),
        "runners": list(dict.fromkeys(_runner(run) for one in scenarios for run in one.standing.values())),
        "proposalCount": len(cycle.proposals.items),
        "proposals": list(map(_proposal_row, cycle.proposals.items[-most:])),
        "bugs": list(map(_bug_row, bugs)),
    }


def status_counts(by_status: Mapping[str, int]) -> dict[str, int]:
    """Return the count of each status that the page knows, and of all the rest as `other`."""
    known = {status: by_status.get(status, 0) for status in _KNOWN_STATUSES}
    return known | {"other": sum(by_status.values()) - sum(known.values())}


def _scenario_row(scenario: Scenario) -> View:
    deciding = scenario.deciding_run
    behind = deciding.step.message if deciding else scenario.message
    cells = [
        {
            "runner": _runner(run),
            "status": _label(scenario.status_of(run)),
            "build": _label(run.build),
            "client": _label(run.client),
            "message": run.step.message,
        }
        for run in scenario.standing.values()
    ]
    row = _row(scenario.written.id, scenario.written.title, scenario.status, behind)
    return row | {"definedIn": scenario.message, "cells": cells}


def _runner(run: Run) -> str:
    return wording.escape(wording.cut(runner_of(run), _TITLE_CHARACTERS))


def _bug_row(bug: Bug) -> View:
    row = _row(bug.written.id, bug.written.title, bug.status, bug.steps[0].message)
    return row | {"reporter": bug.owner.role if bug.owner else None, "lastMessage": bug.steps[-1].message}


def _label(text: str) -> str:
    return wording.escape(wording.cut(text, _LABEL_CHARACTERS))


def _proposal_row(proposal: Proposal) -> View:
    latest = proposal.latest
    row = _row(latest.written.id, proposal.title, latest.status, latest.step.message)
    return row | {"detail": proposal.standing()}


def _row(name: str, title: str, status: str, message_id: str) -> View:
    return {
        "id": _label(name),
        "title": wording.escape(wording.cut(title, _TITLE_CHARACTERS)),
        "status": _label(status),
        "message": message_id,
    }
