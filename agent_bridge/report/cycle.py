"""Where a test cycle stands, folded from one thread's messages in order. The report and the dashboard both show it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, TypeVar

from agent_bridge.client import wording
from agent_bridge.client.records import Author, Message

from . import bodies

Written = TypeVar("Written", bodies.Scenario, bodies.Bug)

NOT_RUN = "not run"
OPEN, FIXED, RETEST_FAILED, VERIFIED = "open", "awaiting retest", "retest failed", "verified"
# The journal keeps every body whole, and `log` shows it.
LINE_CHARACTERS = 2000
_GIST_CHARACTERS = 300


class Step(NamedTuple):
    """One thing that a peer did, and the message in which it said so."""

    what: str
    text: str
    by: str
    at: datetime
    message: str


@dataclass
class Scenario:
    written: bodies.Scenario
    message: str
    author: str | None
    """None for one that is known only from a result."""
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
    written: bodies.Bug
    reporter: str | None
    steps: list[Step] = field(default_factory=list)
    to_retest: tuple[str, ...] | None = None
    """None until it has a fix."""
    retests: dict[tuple[str, str | None], str] = field(default_factory=dict)
    """The latest status since the fix, by scenario and runner."""

    @property
    def status(self) -> str:
        if self.to_retest is None:
            return OPEN
        if "fail" in self.retests.values():
            return RETEST_FAILED
        passed = {scenario for (scenario, _), status in self.retests.items() if status == "pass"}
        return VERIFIED if self.to_retest and passed.issuperset(self.to_retest) else FIXED

    def is_awaiting(self, scenario: str, runner: str | None) -> bool:
        """Once a fix is verified, a later failure may well be another bug, unless it is the reporter's own retest."""
        return self.status != VERIFIED or (runner == self.reporter and self.retests.get((scenario, runner)) != "pass")


@dataclass
class Data:
    id: str
    need: str = ""
    values: bodies.Pairs = ()
    status: str = "requested"
    by: str = ""
    requester: str | None = None


class Cycle:
    def __init__(self) -> None:
        self.participants = Counter[Author]()
        """With how many messages each wrote."""
        self.scenarios: list[Scenario] = []
        self.bugs: list[Bug] = []
        self.data: list[Data] = []
        self.finals: dict[Author, bodies.Final] = {}
        self._questions: dict[str, Message] = {}
        # Two peers may each number theirs from 1.
        self._scenarios_by_id: dict[str, list[Scenario]] = {}
        self._data_by_id: dict[str, list[Data]] = {}
        self._bugs_by_id: dict[str, list[Bug]] = {}
        self._unverified: dict[str, list[Bug]] = {}
        self._started_by: dict[str, Bug | Data] = {}

    def add(self, message: Message) -> None:
        if message.origin != "peer" or message.retracted:
            return
        self.participants[message.sender] += 1
        match message.type:
            case "test_scenarios":
                self._add_scenarios(message)
            case "test_progress":
                # One that names no scenario is only talk, and the timeline has it.
                for result in (result for result in bodies.results(message)[0] if result.scenario):
                    self._add_result(message, result)
            case "bug_report":
                self._add_bug(message)
            case "fix_ready":
                self._add_fix(message)
            case "data_request" | "data_ready":
                self._add_data(message)
            case "final_report":
                self.finals[message.sender] = bodies.final(message)
            case "declined" if isinstance(request := self._started_by.get(message.reply_to or ""), Data):
                request.status, request.by = "declined", message.sender.role
        self._follow_questions(message)

    def counts(self) -> Counter[str]:
        return Counter(scenario.status for scenario in self.scenarios)

    def open_items(self) -> Iterator[str]:
        for scenario in self.scenarios:
            name = titled(scenario.written.id, scenario.written.title)
            unmet = [f"{run.what} ({run.by})" for run in scenario.runs.values() if run.what != "pass"]
            if unmet or not scenario.runs:
                yield f"Scenario {name}: {', '.join(unmet) or NOT_RUN}"
        for bug in self.bugs:
            if bug.status != VERIFIED:
                yield f"Bug {titled(bug.written.id, bug.written.title)}: {bug.status}"
        for data in self.data:
            if data.status == "requested":
                yield f"Data {titled(data.id, data.need)}: not provided"
        for question in self._questions.values():
            yield f"Unanswered question from {question.sender.role}: {gist(question)}"
        for author, final in self.finals.items():
            yield from (f"Left open by {author.role}: {item}" for item in final.open)

    def _add_scenarios(self, message: Message) -> None:
        author = message.sender.peer_id
        for number, written in enumerate(bodies.scenarios(message)[0]):
            namesakes = self._scenarios_by_id.setdefault(_key(written.id, message, number), [])
            same = (
                one for one in namesakes if one.author in (author, None) or written.title in ("", one.written.title)
            )
            if scenario := next(same, None):
                scenario.written, scenario.message = _amended(scenario.written, written), message.id
                scenario.author = scenario.author or author
            else:
                namesakes.append(Scenario(written, message.id, author))
                self.scenarios.append(namesakes[-1])

    def _add_result(self, message: Message, result: bodies.Result) -> None:
        key, runner = result.scenario.casefold(), message.sender.peer_id
        if not (namesakes := self._scenarios_by_id.setdefault(key, [])):
            namesakes.append(Scenario(bodies.Scenario(result.scenario, "", (), "", ()), message.id, None))
            self.scenarios += namesakes
        # Of several, the one that it answers, or that an addressee or the runner itself wrote.
        runs = max(
            reversed(namesakes),
            key=lambda one: (one.message == message.reply_to, one.author in message.to, one.author == runner),
        ).runs
        note = "; ".join(filter(None, (result.note, bodies.joined(result.other))))
        runs.pop(runner, None)
        runs[runner] = run = _step(result.status or "no status", note, message)
        waiting = [bug for bug in self._unverified.pop(key, []) if key in (bug.to_retest or ())]
        for bug in waiting:
            if bug.is_awaiting(key, runner):
                bug.retests[key, runner] = run.what
                bug.steps.append(run._replace(what="retested", text=titled(f"{result.scenario}: {run.what}", run.text)))
        self._unverified[key] = [bug for bug in waiting if bug.is_awaiting(key, bug.reporter)]

    def _add_bug(self, message: Message) -> None:
        written, reporter = bodies.bug(message), message.sender.peer_id
        namesakes = self._bugs_by_id.get(_key(written.id, message), [])
        bug = next((bug for bug in namesakes if bug.reporter in (reporter, None)), None)
        what = "reported again" if bug and bug.reporter else "reported"
        if bug is None:
            bug = self._new_bug(_key(written.id, message), written, reporter)
        bug.written = _amended(bug.written, written)
        bug.reporter, bug.to_retest = reporter, None
        bug.steps.append(_step(what, "", message))
        self._started_by[message.id] = bug

    def _add_fix(self, message: Message) -> None:
        fix, answered = bodies.fix(message), self._started_by.get(message.reply_to or "")
        in_words = (
            word for word in re.findall(r"\w+", fix.summary[:LINE_CHARACTERS]) if word.casefold() in self._bugs_by_id
        )
        fixed = [bug for bug_id in fix.bugs or dict.fromkeys(in_words) for bug in self._meant(bug_id, message)]
        if not fixed and isinstance(answered, Bug):
            fixed = [answered]
        text = "; ".join(filter(None, (fix.summary, fix.build and f"build {fix.build}", bodies.joined(fix.other))))
        asked = tuple(one.casefold() for one in fix.retest)
        for bug in fixed:
            # The bug's own scenario decides. The rest of `retest` guards against other damage.
            own = tuple(one.casefold() for one in bodies.split_ids(bug.written.scenario))
            bug.to_retest = tuple(key for key in own if key in self._scenarios_by_id or key in asked) or asked or own
            bug.retests.clear()
            bug.steps.append(_step("fixed", text, message))
            for key in bug.to_retest:
                if not any(other is bug for other in self._unverified.setdefault(key, [])):
                    self._unverified[key].append(bug)

    def _meant(self, bug_id: str, fix: Message) -> list[Bug]:
        """The bugs that a fix means by this id. One that nobody reported is listed all the same."""
        key, answered = _key(bug_id, fix), self._started_by.get(fix.reply_to or "")
        unreported = bodies.Bug(bug_id, "", "", "", "", "", "", ())
        namesakes = self._bugs_by_id.get(key) or [self._new_bug(key, unreported, None)]
        return [b for b in namesakes if b is answered] or [b for b in namesakes if b.reporter in fix.to] or namesakes

    def _new_bug(self, key: str, written: bodies.Bug, reporter: str | None) -> Bug:
        self.bugs.append(bug := Bug(written, reporter))
        self._bugs_by_id.setdefault(key, []).append(bug)
        return bug

    def _add_data(self, message: Message) -> None:
        written, answered = bodies.data(message), self._started_by.get(message.reply_to or "")
        is_request, namesakes = (
            message.type == "data_request",
            self._data_by_id.setdefault(_key(written.id, message), []),
        )
        if is_request:
            meant = [one for one in namesakes if one.requester in (message.sender.peer_id, None)]
        elif isinstance(answered, Data) and (
            not (written.id and answered.id) or any(one is answered for one in namesakes)
        ):
            meant = [answered]
        else:
            meant = [one for one in namesakes if one.requester in message.to] or namesakes
        if not meant:
            namesakes.append(Data(written.id))
            self.data.append(namesakes[-1])
        data = next(iter(meant), None) or namesakes[-1]
        data.requester = message.sender.peer_id if is_request else data.requester
        data.id, data.need, data.by = data.id or written.id, written.need or data.need, message.sender.role
        data.values = tuple(dict.fromkeys((*data.values, *written.values)))
        data.status = "ready" if message.type == "data_ready" else "requested"
        self._started_by[message.id] = data

    def _follow_questions(self, message: Message) -> None:
        if message.type != "ack":
            self._questions.pop(message.reply_to or "", None)
        if message.type == "question":
            self._questions[message.id] = message
        elif message.type in ("answer", "declined") and not message.reply_to:
            asked = [one.id for one in self._questions.values() if message.sender.peer_id in one.to]
            for question in asked:
                del self._questions[question]


def gist(message: Message, most: int = _GIST_CHARACTERS) -> str:
    """A message in one line."""
    parts: tuple[str, ...] = ()
    match message.type if message.origin == "peer" else "":
        case "test_scenarios":
            scenarios, other = bodies.scenarios(message)
            parts = (*(titled(one.id, one.title) for one in scenarios[:most]), bodies.joined(other))
        case "test_progress":
            results, other = bodies.results(message)
            parts = (*(titled(titled(r.scenario, r.status), r.note) for r in results[:most]), bodies.joined(other))
        case "bug_report":
            bug = bodies.bug(message)
            parts = (titled(bug.id, bug.title),)
        case "data_request" | "data_ready":
            data = bodies.data(message)
            parts = titled(data.id, data.need), bodies.joined(data.values)
        case "fix_ready":
            fix = bodies.fix(message)
            parts = (titled(", ".join(fix.bugs), fix.summary),)
    if not any(parts):
        words = bodies.words(message)
        parts = words.text, bodies.joined(words.other)
    return wording.cut(" ".join("; ".join(filter(None, parts))[: 4 * most].split()), most)


def titled(name: str, title: str) -> str:
    return f"{name} {title}".strip()


def _amended(old: Written, new: Written) -> Written:
    """Whoever writes one again often gives only what has changed."""
    return old._replace(**{name: value for name, value in new._asdict().items() if value})


def _key(cited: str, message: Message, number: int = 0) -> str:
    """What has no id is one of a kind."""
    return cited.casefold() or f"{message.id} {number}"


def _step(what: str, text: str, message: Message) -> Step:
    return Step(what, wording.cut(text, LINE_CHARACTERS), message.sender.role, message.sent_at, message.id)
