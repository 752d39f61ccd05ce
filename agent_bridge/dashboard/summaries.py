"""Where the test cycle stands, as a whole and in each thread, for the page's summary."""

import threading
from collections import OrderedDict
from collections.abc import Mapping

from agent_bridge.api.history import BugStatus, Cycle, History, Proposal, Scenario
from agent_bridge.presentation import wording

from .views import View

_THREADS_KEPT = 8
_MOST_ROWS = 100
_LABEL_CHARACTERS = 24
_TITLE_CHARACTERS = 160
_KNOWN_STATUSES = ("pass", "fail", "blocked", "skipped", "awaiting retest", "not run")


class Summaries:
    """Owns the cycles of the threads that were last looked at, so that only new mail has to be read.

    Any thread may call it.
    """

    def __init__(self, history: History) -> None:
        self._history = history
        self._lock = threading.Lock()
        self._recent: OrderedDict[str | None, _ThreadSummary] = OrderedDict()

    def of(self, thread: str | None) -> View:
        """Return a thread's summary. The empty one is unthreaded mail, and None is what `report` covers."""
        with self._lock:
            # The entry is out of the cache while it is updated, so that a failure leaves none that is half folded.
            thread_summary = self._recent.pop(thread, None) or _ThreadSummary(self._history, thread)
            thread_summary.catch_up()
            self._recent[thread] = thread_summary
            if len(self._recent) > _THREADS_KEPT:
                self._recent.popitem(last=False)
            return thread_summary.view


class _ThreadSummary:
    """One thread's cycle, with the positions of the messages that are folded into it."""

    def __init__(self, history: History, thread: str | None) -> None:
        self._history = history
        self._thread = thread
        self._cycle = Cycle()
        self._folded: list[int] = []
        self._revision: object = None
        self.view = summary(self._cycle)

    def catch_up(self) -> None:
        revision = self._history.revision()
        if revision == self._revision:
            return
        positions = self._history.unretracted_positions(self._thread)
        if positions != self._folded:
            self._fold(positions)
        self._revision = revision

    def _fold(self, positions: list[int]) -> None:
        # A retraction, a kick or a late arrival changes what is folded already, and then the cycle starts afresh.
        if positions[: len(self._folded)] != self._folded:
            self._cycle = Cycle()
            self._folded = []
        for message in self._history.at_positions(positions[len(self._folded) :]):
            self._cycle.add(message)
        self._folded = positions
        self.view = summary(self._cycle)


def summary(cycle: Cycle) -> View:
    """Return a cycle's scenarios and bugs. If not all of them fit, those that need attention come first."""
    scenarios = cycle.scenarios.items
    if len(scenarios) > _MOST_ROWS:
        scenarios = sorted(scenarios, key=lambda scenario: scenario.status == "pass")[:_MOST_ROWS]
    bugs = cycle.bugs.items
    if len(bugs) > _MOST_ROWS:
        bugs = sorted(bugs, key=lambda bug: bug.status is BugStatus.VERIFIED)[:_MOST_ROWS]
    return {
        "counts": status_counts(cycle.counts()),
        "scenarioCount": len(cycle.scenarios.items),
        "bugCount": len(cycle.bugs.items),
        "verified": cycle.count_verified(),
        "known": len(cycle.known_bugs()),
        "beforeFix": sum(map(cycle.has_passed_only_before_a_fix, cycle.scenarios.items)),
        "scenarios": list(map(_scenario_row, scenarios)),
        "proposals": list(map(_proposal_row, cycle.proposals.items[-_MOST_ROWS:])),
        "bugs": [_row(bug.written.id, bug.written.title, bug.status, bug.steps[0].message) for bug in bugs],
    }


def status_counts(by_status: Mapping[str, int]) -> dict[str, int]:
    """Return the count of each status that the page knows, and of all the rest as `other`."""
    known = {status: by_status.get(status, 0) for status in _KNOWN_STATUSES}
    return known | {"other": sum(by_status.values()) - sum(known.values())}


def _scenario_row(scenario: Scenario) -> View:
    run = scenario.deciding_run
    return _row(
        scenario.written.id, scenario.written.title, scenario.status, run.step.message if run else scenario.message
    )


def _proposal_row(proposal: Proposal) -> View:
    latest = proposal.latest
    row = _row(latest.written.id, proposal.title, latest.status, latest.step.message)
    return row | {"detail": proposal.standing()}


def _row(name: str, title: str, status: str, message_id: str) -> View:
    return {
        "id": wording.escape(wording.cut(name, _LABEL_CHARACTERS)),
        "title": wording.escape(wording.cut(title, _TITLE_CHARACTERS)),
        "status": wording.escape(wording.cut(status, _LABEL_CHARACTERS)),
        "message": message_id,
    }
