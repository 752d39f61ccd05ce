"""The scenarios of a cycle, and each runner's results for them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from agent_bridge.client.message_types import is_plain_id
from agent_bridge.records import Author, Message

from . import bodies
from .builds import Builds, FixReach
from .citations import Index
from .steps import Step, amended, join_parts, step

PASS = "pass"
FAIL = "fail"
SKIPPED = "skipped"
NOT_RUN = "not run"
AWAITING_RETEST = "awaiting retest"
# The higher of two statuses stands. A status that nobody has defined ranks just below a failure.
_GRAVITY = {SKIPPED: 0, PASS: 1, AWAITING_RETEST: 2, "blocked": 3, FAIL: 5}
_UNDEFINED_GRAVITY = 4


class Run(NamedTuple):
    """One runner's result for one scenario. The step's `what` is the status that it gave."""

    step: Step
    runner: str | None
    platform: str
    build: str
    client: str
    """The runner's own build."""
    fixes: int
    """How many of the cycle's fixes it may have had."""
    revision: int
    """That of the scenario, when it was run."""


@dataclass(eq=False)
class Scenario:
    """A test scenario as it was last written, with its results."""

    written: bodies.Scenario
    message: str
    owner: Author | None
    thread: str | None
    revision: int = 0
    """How often its steps or its expected outcome have been changed."""
    asked_by: list[FixReach] = field(default_factory=list)
    """The fixes that ask for it to be run again."""
    history: dict[tuple[str | None, str, str, str], Run] = field(default_factory=dict)
    """The last result for each runner, platform, build and client."""
    standing: dict[tuple[str | None, str], Run] = field(default_factory=dict)
    """For each runner and platform, the last result on the newest build."""

    @property
    def status(self) -> str:
        """The gravest status that any runner stands by."""
        return max(map(self.status_of, self.standing.values()), key=_gravity, default=NOT_RUN)

    @property
    def deciding_run(self) -> Run | None:
        return max(reversed(self.standing.values()), key=lambda run: _gravity(self.status_of(run)), default=None)

    def status_of(self, run: Run) -> str:
        """Return a run's status, unless it is a pass that a fix or a change to the scenario has overtaken."""
        lacks_fix = any(run.fixes < fix.number and fix.concerns(run.runner) for fix in self.asked_by)
        is_overtaken = lacks_fix or run.revision < self.revision
        return AWAITING_RETEST if run.step.what == PASS and is_overtaken else run.step.what

    def add(self, run: Run, builds: Builds) -> None:
        key = (run.runner, run.platform, run.build, run.client)
        same_build = self.history.get(key)
        if not _is_outweighed(run, same_build):
            self.history[key] = run
        last = self.standing.get((run.runner, run.platform))
        if last is None or _replaces(run, last, builds):
            self.standing[run.runner, run.platform] = run


class Scenarios:
    """Owns a cycle's scenarios."""

    def __init__(self, builds: Builds) -> None:
        self._builds = builds
        self._index = Index[Scenario]()
        self.items = self._index.items

    def define(self, message: Message) -> None:
        for written in bodies.scenarios(message)[0]:
            self._define(written, message)

    def add_results(self, progress: bodies.Progress, message: Message) -> None:
        for result in progress.results:
            if result.scenario:
                self._add_result(result, progress, message)
            elif result.status == FAIL:
                # Any other result that names no scenario is only talk, and the timeline has it.
                self._add_result(result._replace(scenario=result.title or "unnamed", title=""), progress, message)

    def meant(self, cited: str, message: Message) -> list[Scenario]:
        """Return the likeliest scenarios that a message means by an id. None of them is a stand-in."""

        def closeness(scenario: Scenario) -> int:
            owner = scenario.owner.peer_id if scenario.owner else None
            return 2 if owner in message.to else int(owner == message.sender.peer_id)

        found = self._index.meant(cited, message, lambda _: 0)
        if len(found) < 2:
            return found
        # The thread decides first, since a runner is often given the same ids in another.
        closest = max(map(closeness, found), default=0)
        return [one for one in found if closeness(one) == closest]

    def listed_for(self, cited: str, message: Message) -> list[Scenario]:
        """Like `meant`, or else the stand-in under which results for an id are kept. Mere words get no new one."""
        found = self.meant(cited, message)
        if found or not (is_plain_id(cited) or self._index.stand_in(cited)):
            return found
        return [self._stand_in(cited, message)]

    def _stand_in(self, cited: str, message: Message) -> Scenario:
        written = bodies.Scenario(cited, title="", steps=(), expected="", other=())
        return self._index.stand_in(cited) or self._index.add(
            cited, Scenario(written, message.id, None, message.thread)
        )

    def _define(self, written: bodies.Scenario, message: Message) -> Scenario:
        scenario = next(self._repeated_by(written, message), None)
        if scenario is None:
            return self._index.add(written.id, Scenario(written, message.id, message.sender, message.thread))
        former = scenario.written
        scenario.written = amended(former, written)
        changes = ((former.steps, written.steps), (former.expected, written.expected), (former.title, written.title))
        if scenario.owner and any(new and old != new for old, new in changes):
            scenario.revision += 1
        scenario.message = message.id
        scenario.thread = message.thread
        scenario.owner = scenario.owner or message.sender
        return scenario

    def _repeated_by(self, written: bodies.Scenario, message: Message) -> Iterator[Scenario]:
        """Yield the scenarios of its thread that this one repeats. Another peer's has to have the same title."""
        for scenario in self._index.named(written.id):
            is_same = scenario.owner in (message.sender, None) or written.title in ("", scenario.written.title)
            if is_same and scenario.thread == message.thread:
                yield scenario

    def _add_result(self, result: bodies.Result, progress: bodies.Progress, message: Message) -> None:
        build = result.build or progress.build
        self._builds.note_run(message.sender.peer_id, build, result.client or progress.client)
        note = join_parts(result.note, bodies.joined(result.other))
        for scenario in self._run_by(result, message):
            scenario.add(
                Run(
                    step(result.status or "no status", note, message),
                    runner=message.sender.peer_id,
                    platform=result.platform or progress.platform,
                    build=build,
                    client=result.client or progress.client,
                    fixes=self._builds.fixes_in(build),
                    revision=scenario.revision,
                ),
                self._builds,
            )

    def _run_by(self, result: bodies.Result, message: Message) -> list[Scenario]:
        """Return what a result counts for. If that is unclear, a pass counts for none, and trouble for each."""
        found = self.meant(result.scenario, message)
        if found:
            return found if len(found) == 1 or result.status != PASS else []
        if not result.title:
            return [self._stand_in(result.scenario, message)]
        return [self._define(bodies.Scenario(result.scenario, result.title, steps=(), expected="", other=()), message)]


def _gravity(status: str) -> int:
    return _GRAVITY.get(status, _UNDEFINED_GRAVITY)


def _replaces(run: Run, last: Run, builds: Builds) -> bool:
    if (run.step.what == SKIPPED and last.step.what != SKIPPED) or _is_outweighed(run, last):
        # Not having run it again says nothing against an earlier result.
        return False
    # From an older build, only worse news counts.
    is_older = run.fixes < last.fixes or builds.is_older(run.build, last.build)
    return not is_older or _gravity(run.step.what) > _gravity(last.step.what)


def _is_outweighed(run: Run, earlier: Run | None) -> bool:
    """Tell whether the same message has a graver result already. Within one, nothing shows which came last."""
    if earlier is None or earlier.step.message != run.step.message:
        return False
    return _gravity(earlier.step.what) > _gravity(run.step.what)
