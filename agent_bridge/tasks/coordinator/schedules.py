"""Giving agents their scheduled prompts, each as a task whose source is the coordinator.

A task is created in the same transaction that records its due time as dealt with, so a kill neither loses nor repeats
one. However many due times have passed, only the latest gets a task, and only once the one before has ended.
"""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agent_bridge.client.mailbox.outbox import Outbox
from agent_bridge.protocol import limits, names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Roster
from agent_bridge.system import clock
from agent_bridge.tasks import moves
from agent_bridge.tasks.lifecycle import DONE, HELD, OPEN, FoldedTask, TaskState, joined_as_coordinator
from agent_bridge.tasks.settings import TaskSettings
from agent_bridge.tasks.store import Store, TaskFilter

from . import routing, timetable
from .health_checks import Problem
from .routing import Candidate, Work
from .rules import Condition, Rules, Schedule

BOARD = "schedules"
# A start that is no later than this is in time.
GRACE_MS = limits.MINUTE_MS
_ALLOW = "agent-bridge agent update {} --add-allow coordinator"


class _Progress(NamedTuple):
    """How far one schedule has got. It is stored as JSON, so no field may be renamed."""

    timing: str
    """Its `every` or `cron`. When that changes, it starts afresh."""
    done_until: int
    """Every due time up to this has been dealt with."""
    task: str | None = None
    """The task for the latest."""
    is_on_time: bool = True
    """That task was created in time, with no due time left out."""
    missed: str | None = None
    """What was missed, until a task that is on time is complete."""
    failed: str | None = None
    """How an earlier task failed, until one is complete."""


def name_of(task: FoldedTask, roster: Roster) -> str | None:
    """Return the name of the schedule that made a task, if one did."""
    is_scheduled = task.board == BOARD and task.tags and joined_as_coordinator(roster.members[task.source])
    return task.tags[0] if is_scheduled else None


def failed(name: str, text: str) -> Problem:
    return Problem(Condition.SCHEDULE_FAILED, name, f"The schedule {name}: {text}")


def next_due(schedules: Sequence[Schedule], now: int) -> int | None:
    """Return when the first of some schedules is next due."""
    return min(filter(None, (timetable.next_after(schedule, now) for schedule in schedules)), default=None)


def in_words(moment: int) -> str:
    return f"{clock.to_datetime(moment):%Y-%m-%d %H:%M:%S} UTC"


class Scheduler:
    """One pass over the schedules. Make a new one for each pass, and call it from one thread."""

    def __init__(self, outbox: Outbox, rules: Rules, candidates: Sequence[Candidate], now: int) -> None:
        self._outbox = outbox
        self._peer_dir = outbox.peer_dir
        self._rules = rules
        self._candidates = candidates
        self._now = now
        self._store = Store(outbox.peer_dir)
        self._settings = TaskSettings(outbox.peer_dir)

    def run(self) -> list[Problem]:
        """Create the tasks that are due, and return a problem for each schedule that was missed or has failed."""
        problems: list[Problem] = []
        if not (self._rules.schedules or self._settings.schedules):
            return problems
        with self._peer_dir.journal.transaction():
            stored = json.loads(self._settings.schedules or "{}")
            kept = {}
            for schedule in self._rules.schedules:
                progress = self._settled(self._resumed(schedule, stored.get(schedule.name)))
                progress, held_back = self._advance(schedule, progress)
                kept[schedule.name] = progress._asdict()
                problems += _problems(schedule, progress, held_back)
            self._settings.schedules = json.dumps(kept) if kept else None
            self._clear_away(set(stored) - set(kept))
        return problems

    def _resumed(self, schedule: Schedule, stored: dict[str, object] | None) -> _Progress:
        timing = str(schedule.every or schedule.cron)
        if stored is None:
            return _Progress(timing, self._now)
        progress = _Progress(**stored)  # type: ignore[arg-type]
        return progress if progress.timing == timing else progress._replace(timing=timing, done_until=self._now)

    def _settled(self, progress: _Progress) -> _Progress:
        """Return a schedule's progress without the findings that its latest task has put an end to."""
        task = self._store.get(progress.task) if progress.task else None
        if task is None or task.state not in DONE:
            return progress
        return progress._replace(failed=None, missed=None if progress.is_on_time else progress.missed)

    def _advance(self, schedule: Schedule, progress: _Progress) -> tuple[_Progress, str | None]:
        """Create a schedule's task if one is due. Return its progress, and why a late one cannot be created."""
        first = timetable.next_after(schedule, progress.done_until)
        if first is None or first > self._now:
            return progress, None
        due = max(first, timetable.latest_until(schedule, self._now) or first)
        is_on_time = due == first and self._now - due <= GRACE_MS
        try:
            with self._peer_dir.journal.savepoint():
                progress = self._start(schedule, progress, due)
        except _HeldBack as reason:
            return progress, None if is_on_time else f"it has been due since {in_words(first)}, and {reason}."
        if is_on_time:
            return progress._replace(is_on_time=True), None
        what = "was late" if due == first else f"and every run before {in_words(due)} was left out"
        return progress._replace(is_on_time=False, missed=f"the run for {in_words(first)} {what}."), None

    def _start(self, schedule: Schedule, progress: _Progress, due: int) -> _Progress:
        title = f"{schedule.name}, due {in_words(due)}"
        recent = self._store.matching(TaskFilter(board=BOARD, tag=schedule.name, archived=False))
        earlier = [task for task in recent if name_of(task, self._peer_dir.roster())]
        # Another coordinator with the same schedule may have been at work until just now.
        if made := next((task for task in earlier if task.title == title), None):
            return progress._replace(done_until=due, task=made.id)
        if busy := next((task for task in earlier if task.state in HELD), None):
            raise _HeldBack(f"{names.short(busy.id)}, its last run, has not ended")
        agent = self._agent_for(schedule)
        for task in earlier:
            if task.state is TaskState.BLOCKED:
                progress = progress._replace(failed=f"{names.short(task.id)} was still blocked when the next was due.")
            self._retire(task, "the next run is due")
        fields = {"title": title, "body": schedule.prompt, "to": agent, "board": BOARD, "tags": (schedule.name,)}
        try:
            event = moves.record(self._outbox, "create", None, self._now, **fields)
        except BridgeError as error:
            if error.code not in ("secret", "never_sendable", "bad_encoding"):
                raise
            raise _HeldBack(f"its prompt cannot be sent ({error.code})") from None
        return progress._replace(done_until=due, task=event.task)

    def _agent_for(self, schedule: Schedule) -> str:
        work = Work(schedule.prompt, writers=(self._peer_dir.peer_id,))
        named = [candidate for candidate in self._candidates if routing.is_named(candidate, schedule.to)]
        why_not = "is not in the bridge"
        for candidate in named:
            objection = routing.objection(candidate, self._rules, work)
            if objection is None:
                return candidate.id
            why_not = objection
        if why_not.startswith("would decline"):
            why_not = f"does not serve this coordinator. Its owner can run: {_ALLOW.format(schedule.to)}"
        raise _HeldBack(f"{schedule.to} {why_not}")

    def _retire(self, task: FoldedTask, why: str) -> None:
        """Take an earlier run off the board, so that a schedule has one task there however often it runs."""
        if task.state in OPEN:
            moves.record(self._outbox, "cancel", task.id, self._now, text=why)
        moves.record(self._outbox, "archive", task.id, self._now)

    def _clear_away(self, removed: set[str]) -> None:
        """Cancel the failed runs of the schedules that are no longer in the rules, whose alerts would never end."""
        for name in removed:
            for task in self._store.matching(TaskFilter([TaskState.BLOCKED], board=BOARD, tag=name)):
                if task.source == self._peer_dir.peer_id:
                    self._retire(task, "its schedule has been removed")


class _HeldBack(Exception):
    """A task that is due cannot be created now, for the reason that this gives."""


def _problems(schedule: Schedule, progress: _Progress, held_back: str | None) -> Iterator[Problem]:
    if missed := held_back or progress.missed:
        yield Problem(Condition.SCHEDULE_MISSED, schedule.name, f"The schedule {schedule.name}: {missed}")
    if progress.failed:
        yield failed(schedule.name, progress.failed)
