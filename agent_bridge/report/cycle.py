"""Where a test cycle stands, folded from one thread's messages in order. The report and the dashboard both show it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple, TypeVar

from agent_bridge.presentation import wording
from agent_bridge.records import Author, Message

from . import bodies

Written = TypeVar("Written", bodies.Scenario, bodies.Bug)

NOT_RUN = "not run"
# A line of the report is cut to this length. The journal keeps every body whole, and `log` shows it.
LINE_CHARACTERS = 2000
_GIST_CHARACTERS = 300


class BugStatus(StrEnum):
    OPEN = "open"
    AWAITING_RETEST = "awaiting retest"
    RETEST_FAILED = "retest failed"
    VERIFIED = "verified"


class DataStatus(StrEnum):
    REQUESTED = "requested"
    READY = "ready"
    DECLINED = "declined"


class Step(NamedTuple):
    """One thing that a peer did, and the message in which it said so."""

    what: str
    text: str
    by: str
    at: datetime
    message: str


@dataclass
class Scenario:
    """A test scenario as it was last written, with its results."""

    written: bodies.Scenario
    message: str
    author: str | None
    """The id of the peer that wrote it. None for a scenario that is known only from a result."""
    runs: dict[str | None, Step] = field(default_factory=dict)
    """Each runner's latest result, the newest last."""

    @property
    def latest(self) -> Step | None:
        return next(reversed(self.runs.values()), None)

    @property
    def status(self) -> str:
        return self.latest.what if self.latest else NOT_RUN


@dataclass
class Bug:
    """A bug as it was last reported, with its history of reports, fixes and retests."""

    written: bodies.Bug
    reporter: str | None
    """The id of the peer that reported it. None for a bug that is known only from a fix."""
    steps: list[Step] = field(default_factory=list)
    to_retest: tuple[str, ...] | None = None
    """The scenarios that must pass for its fix to be verified. None until it has a fix."""
    retests: dict[tuple[str, str | None], str] = field(default_factory=dict)
    """The latest status since the fix, by scenario and runner."""

    @property
    def status(self) -> BugStatus:
        if self.to_retest is None:
            return BugStatus.OPEN
        if "fail" in self.retests.values():
            return BugStatus.RETEST_FAILED
        passed = {scenario for (scenario, _), status in self.retests.items() if status == "pass"}
        if self.to_retest and passed.issuperset(self.to_retest):
            return BugStatus.VERIFIED
        return BugStatus.AWAITING_RETEST

    def is_awaiting(self, scenario: str, runner: str | None) -> bool:
        """Return whether this runner's next result for the scenario counts as a retest of the bug."""
        if self.status != BugStatus.VERIFIED:
            return True
        # Once a fix is verified, a later failure may well be another bug, unless it is the reporter's own retest.
        return runner == self.reporter and self.retests.get((scenario, runner)) != "pass"


@dataclass
class Data:
    """Test data that a peer has asked for or provided."""

    id: str
    need: str = ""
    values: bodies.Pairs = ()
    status: DataStatus = DataStatus.REQUESTED
    by: str = ""
    requester: str | None = None


class Cycle:
    """Owns the scenarios, bugs, data and open questions of one thread of messages.

    It has no lock, so only one thread of the program may use it at a time.
    """

    def __init__(self) -> None:
        self.participants = Counter[Author]()
        """How many messages each peer wrote."""
        self.scenarios: list[Scenario] = []
        self.bugs: list[Bug] = []
        self.data: list[Data] = []
        self.finals: dict[Author, bodies.Final] = {}
        self._questions: dict[str, Message] = {}
        # One id may name several things, since two peers may each number theirs from 1.
        self._scenarios_by_id: dict[str, list[Scenario]] = {}
        self._data_by_id: dict[str, list[Data]] = {}
        self._bugs_by_id: dict[str, list[Bug]] = {}
        # The fixed bugs that wait for a retest, by scenario.
        self._unverified: dict[str, list[Bug]] = {}
        # The bug or data that each message is about, by the message's id, for the replies to it.
        self._subjects: dict[str, Bug | Data] = {}

    def add(self, message: Message) -> None:
        """Fold in the thread's next message. Only what a peer wrote and has not retracted counts."""
        if message.origin != "peer" or message.retracted:
            return
        self.participants[message.sender] += 1
        match message.type:
            case "test_scenarios":
                self._add_scenarios(message)
            case "test_progress":
                self._add_results(message)
            case "bug_report":
                self._add_bug(message)
            case "fix_ready":
                self._add_fix(message)
            case "data_request" | "data_ready":
                self._add_data(message)
            case "final_report":
                self.finals[message.sender] = bodies.final(message)
            case "declined":
                self._add_refusal(message)
        self._follow_questions(message)

    def counts(self) -> Counter[str]:
        """Return how many scenarios have each status."""
        return Counter(scenario.status for scenario in self.scenarios)

    def count_verified(self) -> int:
        """Return how many bugs have a fix that is verified."""
        return sum(bug.status is BugStatus.VERIFIED for bug in self.bugs)

    def open_items(self) -> Iterator[str]:
        """Yield a line for each thing that is still unfinished."""
        for scenario in self.scenarios:
            name = titled(scenario.written.id, scenario.written.title)
            unmet = [f"{run.what} ({run.by})" for run in scenario.runs.values() if run.what != "pass"]
            if unmet or not scenario.runs:
                yield f"Scenario {name}: {', '.join(unmet) or NOT_RUN}"
        for bug in self.bugs:
            if bug.status != BugStatus.VERIFIED:
                yield f"Bug {titled(bug.written.id, bug.written.title)}: {bug.status}"
        for data in self.data:
            if data.status == DataStatus.REQUESTED:
                yield f"Data {titled(data.id, data.need)}: not provided"
        for question in self._questions.values():
            yield f"Unanswered question from {question.sender.role}: {gist(question)}"
        for author, final in self.finals.items():
            yield from (f"Left open by {author.role}: {item}" for item in final.open)

    def _add_scenarios(self, message: Message) -> None:
        author = message.sender.peer_id
        scenarios, _ = bodies.scenarios(message)
        for number, written in enumerate(scenarios):
            key = _key(written.id, message, number)
            scenario = self._rewritten_scenario(key, written, author)
            if scenario is None:
                self._new_scenario(key, Scenario(written, message.id, author))
            else:
                scenario.written = _amended(scenario.written, written)
                scenario.message = message.id
                scenario.author = scenario.author or author

    def _rewritten_scenario(self, key: str, written: bodies.Scenario, author: str | None) -> Scenario | None:
        """Return the known scenario that this one repeats. Another peer's with another title only shares its id."""
        for scenario in self._scenarios_by_id.get(key, []):
            if scenario.author in (author, None) or written.title in ("", scenario.written.title):
                return scenario
        return None

    def _new_scenario(self, key: str, scenario: Scenario) -> None:
        self.scenarios.append(scenario)
        self._scenarios_by_id.setdefault(key, []).append(scenario)

    def _add_results(self, message: Message) -> None:
        results, _ = bodies.results(message)
        for result in results:
            # A result that names no scenario is only talk, and the timeline has it.
            if result.scenario:
                self._add_result(message, result)

    def _add_result(self, message: Message, result: bodies.Result) -> None:
        runner = message.sender.peer_id
        note = join_parts(result.note, bodies.joined(result.other))
        run = _step(result.status or "no status", note, message)
        scenario = self._scenario_meant(result.scenario, message)
        # The runner's old result is removed first, so that the newest comes last.
        scenario.runs.pop(runner, None)
        scenario.runs[runner] = run
        self._add_retest(result.scenario, runner, run)

    def _scenario_meant(self, scenario_id: str, message: Message) -> Scenario:
        """Return the scenario that a result means by this id. One that nobody wrote is listed all the same."""
        key = scenario_id.casefold()
        if key not in self._scenarios_by_id:
            unwritten = bodies.Scenario(scenario_id, title="", steps=(), expected="", other=())
            self._new_scenario(key, Scenario(unwritten, message.id, author=None))

        def likelihood(scenario: Scenario) -> tuple[bool, bool, bool]:
            is_answered = scenario.message == message.reply_to
            is_by_addressee = scenario.author in message.to
            is_by_runner = scenario.author == message.sender.peer_id
            return is_answered, is_by_addressee, is_by_runner

        newest_first = reversed(self._scenarios_by_id[key])
        return max(newest_first, key=likelihood)

    def _add_retest(self, scenario_id: str, runner: str | None, run: Step) -> None:
        """Count a result for each fixed bug that waits for its scenario."""
        key = scenario_id.casefold()
        waiting = [bug for bug in self._unverified.get(key, []) if key in (bug.to_retest or ())]
        for bug in waiting:
            if bug.is_awaiting(key, runner):
                bug.retests[key, runner] = run.what
                text = titled(f"{scenario_id}: {run.what}", run.text)
                bug.steps.append(run._replace(what="retested", text=text))
        self._unverified[key] = [bug for bug in waiting if bug.is_awaiting(key, bug.reporter)]

    def _add_bug(self, message: Message) -> None:
        written = bodies.bug(message)
        reporter = message.sender.peer_id
        key = _key(written.id, message)
        known = [bug for bug in self._bugs_by_id.get(key, []) if bug.reporter in (reporter, None)]
        bug = known[0] if known else self._new_bug(key, written)
        what = "reported again" if bug.reporter else "reported"
        bug.written = _amended(bug.written, written)
        bug.reporter = reporter
        bug.to_retest = None
        bug.steps.append(_step(what, "", message))
        self._subjects[message.id] = bug

    def _new_bug(self, key: str, written: bodies.Bug) -> Bug:
        bug = Bug(written, reporter=None)
        self.bugs.append(bug)
        self._bugs_by_id.setdefault(key, []).append(bug)
        return bug

    def _add_fix(self, message: Message) -> None:
        fix = bodies.fix(message)
        build = f"build {fix.build}" if fix.build else ""
        text = join_parts(fix.summary, build, bodies.joined(fix.other))
        asked = tuple(scenario_id.casefold() for scenario_id in fix.retest)
        for bug in self._fixed_bugs(fix, message):
            bug.to_retest = self._deciding_scenarios(bug, asked)
            bug.retests.clear()
            bug.steps.append(_step("fixed", text, message))
            for key in bug.to_retest:
                waiting = self._unverified.setdefault(key, [])
                if not any(other is bug for other in waiting):
                    waiting.append(bug)

    def _fixed_bugs(self, fix: bodies.Fix, message: Message) -> list[Bug]:
        """Return the bugs that a fix lists, or else those that its summary mentions, or else the one it answers."""
        fixed: list[Bug] = []
        for bug_id in fix.bugs or self._bug_ids_in(fix.summary):
            fixed += self._bugs_meant(bug_id, message)
        answered = self._answered_by(message)
        if not fixed and isinstance(answered, Bug):
            return [answered]
        return fixed

    def _bug_ids_in(self, text: str) -> list[str]:
        """Return each word of a text that is the id of a known bug, once."""
        words = re.findall(r"\w+", text[:LINE_CHARACTERS])
        return [word for word in dict.fromkeys(words) if word.casefold() in self._bugs_by_id]

    def _bugs_meant(self, bug_id: str, fix: Message) -> list[Bug]:
        """Return the bugs that a fix means by this id. One that nobody reported is listed all the same."""
        key = _key(bug_id, fix)
        if key not in self._bugs_by_id:
            unreported = bodies.Bug(bug_id, "", "", "", "", "", "", ())
            self._new_bug(key, unreported)
        namesakes = self._bugs_by_id[key]
        answered = [bug for bug in namesakes if bug is self._answered_by(fix)]
        reported_by_addressee = [bug for bug in namesakes if bug.reporter in fix.to]
        return answered or reported_by_addressee or namesakes

    def _deciding_scenarios(self, bug: Bug, asked: tuple[str, ...]) -> tuple[str, ...]:
        """Return the scenarios that verify a bug's fix, given those that the fix asks to have retested.

        The bug's own scenarios decide, if they are known. The others that were asked for guard against other damage.
        """
        own = tuple(scenario_id.casefold() for scenario_id in bodies.split_ids(bug.written.scenario))
        known = tuple(key for key in own if key in self._scenarios_by_id or key in asked)
        return known or asked or own

    def _add_data(self, message: Message) -> None:
        written = bodies.data(message)
        namesakes = self._data_by_id.setdefault(_key(written.id, message), [])
        candidates = self._data_meant(written, namesakes, message)
        if candidates:
            data = candidates[0]
        else:
            data = Data(written.id)
            namesakes.append(data)
            self.data.append(data)
        if message.type == "data_request":
            data.requester = message.sender.peer_id
            data.status = DataStatus.REQUESTED
        else:
            data.status = DataStatus.READY
        data.id = data.id or written.id
        data.need = written.need or data.need
        data.by = message.sender.role
        data.values = tuple(dict.fromkeys(data.values + written.values))
        self._subjects[message.id] = data

    def _data_meant(self, written: bodies.Data, namesakes: list[Data], message: Message) -> list[Data]:
        """Return the known data that a request or an answer may be about. `namesakes` have the id that it gives."""
        if message.type == "data_request":
            return [data for data in namesakes if data.requester in (message.sender.peer_id, None)]
        answered = self._answered_by(message)
        if isinstance(answered, Data):
            lacks_an_id = not written.id or not answered.id
            if lacks_an_id or any(data is answered for data in namesakes):
                return [answered]
        requested_by_addressee = [data for data in namesakes if data.requester in message.to]
        return requested_by_addressee or namesakes

    def _add_refusal(self, message: Message) -> None:
        request = self._answered_by(message)
        if isinstance(request, Data):
            request.status = DataStatus.DECLINED
            request.by = message.sender.role

    def _answered_by(self, message: Message) -> Bug | Data | None:
        """Return the bug or the data that a message replies to."""
        return self._subjects.get(message.reply_to or "")

    def _follow_questions(self, message: Message) -> None:
        """Keep track of the questions that nobody has answered."""
        if message.type != "ack":
            self._questions.pop(message.reply_to or "", None)
        if message.type == "question":
            self._questions[message.id] = message
        elif message.type in ("answer", "declined") and not message.reply_to:
            # An answer that names no question settles all that were put to its sender.
            for question in list(self._questions.values()):
                if message.sender.peer_id in question.to:
                    del self._questions[question.id]


def gist(message: Message, most: int = _GIST_CHARACTERS) -> str:
    """Return a message as one line of at most `most` characters."""
    parts = _gist_parts(message, most) if message.origin == "peer" else []
    if not any(parts):
        words = bodies.words(message)
        parts = [words.text, bodies.joined(words.other)]
    # Only the start of a long body is worth tidying.
    start = join_parts(*parts)[: 4 * most]
    one_line = " ".join(start.split())
    return wording.cut(one_line, most)


def _gist_parts(message: Message, most_items: int) -> list[str]:
    """Return the main points of a message of the test cycle, and nothing for any other type."""
    match message.type:
        case "test_scenarios":
            scenarios, other = bodies.scenarios(message)
            titles = [titled(scenario.id, scenario.title) for scenario in scenarios[:most_items]]
            return [*titles, bodies.joined(other)]
        case "test_progress":
            results, other = bodies.results(message)
            outcomes = [titled(titled(result.scenario, result.status), result.note) for result in results[:most_items]]
            return [*outcomes, bodies.joined(other)]
        case "bug_report":
            bug = bodies.bug(message)
            return [titled(bug.id, bug.title)]
        case "data_request" | "data_ready":
            data = bodies.data(message)
            return [titled(data.id, data.need), bodies.joined(data.values)]
        case "fix_ready":
            fix = bodies.fix(message)
            return [titled(", ".join(fix.bugs), fix.summary)]
    return []


def titled(name: str, title: str) -> str:
    """Return an id followed by its title. Either may be empty."""
    return f"{name} {title}".strip()


def join_parts(*parts: str) -> str:
    """Return the parts that are not empty, with semicolons between them."""
    return "; ".join(part for part in parts if part)


def _amended(old: Written, new: Written) -> Written:
    """Return `old` with the fields that `new` fills in, since a repeat often gives only what has changed."""
    given = {name: value for name, value in new._asdict().items() if value}
    return old._replace(**given)


def _key(cited: str, message: Message, number: int = 0) -> str:
    """Return the key under which an id is looked up. Something without an id gets a key that nothing else has."""
    return cited.casefold() or f"{message.id} {number}"


def _step(what: str, text: str, message: Message) -> Step:
    return Step(what, wording.cut(text, LINE_CHARACTERS), message.sender.role, message.sent_at, message.id)
