"""The bugs of a cycle and their fixes. Only its reporter's word verifies a bug."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from agent_bridge.client.message_types import cited
from agent_bridge.records import Attachment, Author, Message

from . import bodies
from .builds import Builds
from .citations import Index
from .scenarios import FAIL, PASS, Run, Scenario, Scenarios
from .steps import LINE_CHARACTERS, Step, amended, join_parts, step


class BugStatus(StrEnum):
    OPEN = "open"
    REOPENED = "reopened"
    AWAITING_RETEST = "awaiting retest"
    RETEST_FAILED = "retest failed"
    SCENARIO_PASSED = "scenario passed"
    VERIFIED = "verified"
    NOT_KNOWN = "not known here"


class Fix(NamedTuple):
    number: int
    written: bodies.Fix
    step: Step


@dataclass(eq=False)
class Bug:
    """A bug as it was last reported, with its history."""

    written: bodies.Bug
    message: str
    owner: Author | None
    """Its reporter."""
    thread: str | None
    steps: list[Step] = field(default_factory=list)
    fix: Fix | None = None
    """The last fix since it was last reported."""
    deciding: list[Scenario | None] = field(default_factory=list)
    """The scenarios that test that fix. None is one that is not known, or not clearly."""
    verdict: BugStatus | None = None
    """What a tester has said since then: that it is verified, or reopened."""
    told: set[str | None] = field(default_factory=set)
    """The peers that have sent a report of it, or been sent one."""
    refusals: list[Step] = field(default_factory=list)
    """Each time that a peer declined files of a report of it."""

    @property
    def status(self) -> BugStatus:
        if self.owner is None:
            return BugStatus.NOT_KNOWN
        if self.verdict or self.fix is None:
            return self.verdict or BugStatus.OPEN
        retests = [list(self._retests(scenario, self.fix)) for scenario in self.deciding]
        if any(run.step.what == FAIL for runs in retests for run in runs):
            return BugStatus.RETEST_FAILED
        has_passed = retests and all(self._has_passed(scenario, self.fix) for scenario in self.deciding)
        return BugStatus.SCENARIO_PASSED if has_passed else BugStatus.AWAITING_RETEST

    def _retests(self, scenario: Scenario | None, fix: Fix) -> Iterator[Run]:
        return (run for run in (scenario.standing.values() if scenario else ()) if run.fixes >= fix.number)

    def _has_passed(self, scenario: Scenario | None, fix: Fix) -> bool:
        if scenario is None or self.owner is None:
            return False
        # Whoever finds a bug in their own code may have no way to run the scenario.
        runs = [run for run in scenario.standing.values() if self.written.is_own or run.runner == self.owner.peer_id]
        return bool(runs) and all(run.fixes >= fix.number and run.step.what == PASS for run in runs)


class Bugs:
    """Owns a cycle's bugs and fixes."""

    def __init__(self, builds: Builds, scenarios: Scenarios) -> None:
        self._builds = builds
        self._scenarios = scenarios
        self._index = Index[Bug]()
        self._by_message: dict[str | None, list[Bug]] = {}
        self.items = self._index.items
        self.fixes: list[Fix] = []

    def report(self, message: Message) -> None:
        reported, other = bodies.bugs(message)
        claimed = {file for written in reported for name in written.files for file in files_named(name, message)}
        for written in reported:
            self._builds.note_name(dict(other + written.other).get("build", ""))
            bug = self._reported_again(written, message)
            what = "reported again" if bug else "reported"
            bug = bug or self._index.add(written.id, Bug(written, message.id, message.sender, message.thread))
            former = f"it was titled: {bug.written.title}" if written.title not in ("", bug.written.title) else ""
            bug.written = amended(bug.written, written)
            bug.message = message.id
            bug.thread = message.thread
            bug.told |= {message.sender.peer_id, *message.to}
            bug.fix = None
            bug.verdict = None
            named = {name: files_named(name, message) for name in written.files}
            own = {file for found in named.values() for file in found}
            # A file that no bug names may be the evidence of any.
            evidence = tuple(file for file in message.attachments if file in own or file not in claimed)
            absent = ", ".join(name for name in named if not named[name])
            text = join_parts(former, bodies.joined(other), absent and f"named, and not attached: {absent}")
            bug.steps.append(step(what, text, message)._replace(files=evidence))
            self._by_message.setdefault(message.id, []).append(bug)

    def add_fix(self, message: Message) -> None:
        written = bodies.fix(message)
        number = self._builds.add_fix(message.sender.peer_id, written.build)
        fix = Fix(number, written, step("fixed", join_parts(written.summary, bodies.joined(written.other)), message))
        self.fixes.append(fix)
        asked = [self._scenarios.listed_for(name, message) for name in written.retest]
        for candidates in self._fixed_by(written, message):
            if len(candidates) > 1:
                for bug in candidates:
                    bug.steps.append(step("perhaps fixed", f"fix {number} does not say whose bug it means", message))
            else:
                self._apply(fix, candidates[0], asked, message)
        for scenario in (one for candidates in asked for one in candidates):
            scenario.asked_by.append(self._builds.reaches[-1])

    def add_verdicts(self, progress: bodies.Progress, message: Message) -> None:
        for name in progress.verified:
            candidates = self.judged(name, message)
            if len(candidates) == 1 and _is_surely_meant(candidates[0], name, message):
                self._verify(candidates[0], progress, message)
        for name in progress.reopened:
            for bug in self.judged(name, message) or [self._stand_in(name, message)]:
                bug.verdict = BugStatus.REOPENED
                doubt = "" if _is_surely_meant(bug, name, message) else f"it may mean another {name}"
                bug.steps.append(step("reopened", join_parts(_on(progress.platform, progress.build), doubt), message))

    def add_refusal_of_files(self, message: Message) -> None:
        """Note a refusal with the bugs whose evidence it names, or if it names none, with all that it replies to."""
        replied_to = self._by_message.get(message.reply_to, [])
        names = {bug: _evidence_named(bug, message) for bug in replied_to}
        words = bodies.words(message)
        for bug in [bug for bug in replied_to if names[bug]] or replied_to:
            which = ", ".join(names[bug]) or bodies.joined(words.other)
            bug.refusals.append(step("files declined", join_parts(which, words.text), message))

    def fixed(self, name: str, message: Message) -> list[Bug]:
        """Return the likeliest bugs that a fix means by an id: those of the peers that it goes to, or its sender's."""
        return self._index.meant(name, message, lambda owner: owner in (*message.to, message.sender.peer_id))

    def judged(self, name: str, message: Message) -> list[Bug]:
        """Return the likeliest bugs that a tester means by an id, which are its own."""
        return self._index.meant(name, message, lambda owner: owner == message.sender.peer_id)

    def is_before_fix(self, bug: Bug, progress: bodies.Progress) -> bool:
        """Tell whether a run was on a build that is known to lack a bug's fix."""
        return bug.fix is not None and self._builds.fixes_in(self._build_of(progress)) < bug.fix.number

    def _reported_again(self, written: bodies.Bug, message: Message) -> Bug | None:
        for bug in self._index.named(written.id):
            is_same = bug.thread == message.thread or written.title == bug.written.title != ""
            if bug.owner == message.sender and is_same and not self._is_from(bug, message):
                return bug
        return None

    def _is_from(self, bug: Bug, message: Message) -> bool:
        return bug in self._by_message.get(message.id, [])

    def _fixed_by(self, fix: bodies.Fix, message: Message) -> list[list[Bug]]:
        """Return the candidates for each bug that a fix lists, or else mentions, or else answers."""
        if fix.bugs:
            return [self.fixed(name, message) or [self._stand_in(name, message)] for name in fix.bugs]
        words = dict.fromkeys(re.findall(r"\w+", fix.summary[:LINE_CHARACTERS]))
        mentioned = [self.fixed(word, message) for word in words]
        return list(filter(None, mentioned)) or list(filter(None, [self._by_message.get(message.reply_to)]))

    def _stand_in(self, name: str, message: Message) -> Bug:
        unreported = bodies.Bug(name, "", "", "", "", "", "", is_own=False, other=())
        return self._index.stand_in(name) or self._index.add(name, Bug(unreported, message.id, None, message.thread))

    def _apply(self, fix: Fix, bug: Bug, asked: list[list[Scenario]], message: Message) -> None:
        """The bug's own scenarios test the fix. The others that it asks for only guard against further damage."""
        in_bugs_thread = replace(message, thread=bug.thread, reply_to=None)
        own = [self._scenarios.listed_for(name, in_bugs_thread) for name in cited.split(bug.written.scenario)]
        deciding = own if any(own) else asked
        bug.deciding = [candidates[0] if len(candidates) == 1 else None for candidates in deciding]
        bug.fix = fix
        bug.verdict = None
        bug.steps.append(fix.step._replace(text=f"fix {fix.number}", files=()))
        for scenario in (one for candidates in own for one in candidates):
            scenario.asked_by.append(self._builds.reaches[-1])

    def _verify(self, bug: Bug, progress: bodies.Progress, message: Message) -> None:
        where = _on(progress.platform, self._build_of(progress))
        if bug.owner != message.sender:
            bug.steps.append(step("checked", join_parts(where, "only its reporter can verify it"), message))
        elif self.is_before_fix(bug, progress):
            bug.steps.append(step("checked", f"{where}, which is from before the fix", message))
        else:
            bug.verdict = BugStatus.VERIFIED
            bug.steps.append(step("verified", join_parts(where, self._doubt(bug, progress)), message))

    def _doubt(self, bug: Bug, progress: bodies.Progress) -> str:
        """Return what is unknown of a verified build that has kept its name, as a reloaded server or a client does."""
        build = self._build_of(progress)
        if bug.fix is None or not self._builds.is_named_before(build, bug.fix.number):
            return ""
        named = bug.fix.written.build
        if named and named.casefold() in (build.casefold(), progress.client.casefold()):
            return ""
        its_build = f"build {named}" if named else "no build"
        return f"that name was in use before the fix, which names {its_build}"

    def _build_of(self, progress: bodies.Progress) -> str:
        return self._builds.oldest([progress.build, *(result.build for result in progress.results)])


def files_named(name: str, message: Message) -> list[Attachment]:
    """Return the files of a message that a name means. It may be the path that was attached, or a zipped folder's."""
    last_part = re.split(r"[/\\]", name.rstrip("/\\"))[-1]
    return [file for file in message.attachments if file.name in (last_part, f"{last_part}.zip")]


def _evidence_named(bug: Bug, refusal: Message) -> list[str]:
    """Return the names of a bug's files that a refusal has, as they were sent or as they were saved."""
    named = {re.split(r"[/\\]", name)[-1] for name in bodies.declined_files(refusal)}
    evidence = [file for one in bug.steps if one.message == refusal.reply_to for file in one.files]
    return [file.name for file in evidence if named & {file.name, file.path.name}]


def _is_surely_meant(bug: Bug, name: str, message: Message) -> bool:
    """A tester that was never sent a bug may use its id for one of its own, whose report this peer does not hold."""
    return bug.owner is None or "/" in name or message.sender.peer_id in bug.told


def _on(platform: str, build: str) -> str:
    place = ", ".join(filter(None, (platform, build and f"build {build}")))
    return place and f"on {place}"
