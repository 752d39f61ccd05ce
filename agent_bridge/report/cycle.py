"""Where a test cycle stands, folded from its messages in order. The report and the dashboard both show it.

The fold reads only what every holder of a message has: its sender, addressees, thread, body and files. So peers that
hold the same messages agree. Where a message is unclear, it takes the reading that claims less.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from agent_bridge.client.message_types import cited
from agent_bridge.records import Author, Message

from . import bodies
from .bugs import Bug, Bugs, BugStatus
from .builds import Builds
from .data import DataRequests, DataStatus
from .gist import gist
from .proposals import Proposals, ProposalStatus
from .scenarios import FAIL, NOT_RUN, PASS, SKIPPED, Run, Scenario, Scenarios
from .steps import titled


class Cycle:
    """Owns the scenarios, bugs, data, proposals and open questions of some messages.

    It has no lock, so only one thread of the program may use it at a time.
    """

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self.participants = Counter[Author]()
        """How many messages each peer wrote."""
        self.builds = Builds()
        self.scenarios = Scenarios(self.builds)
        self.bugs = Bugs(self.builds, self.scenarios)
        self.data = DataRequests()
        self.proposals = Proposals()
        self.finals: dict[Author, bodies.Final] = {}
        self._questions: dict[str, Message] = {}
        self._unready: dict[Author, Message] = {}
        for message in messages:
            self.add(message)

    def add(self, message: Message) -> None:
        """Fold in the next message. Only what a peer wrote and has not retracted counts."""
        if message.origin != "peer" or message.retracted:
            return
        self.participants[message.sender] += 1
        if message.type == "declined" and cited.is_only_files(message.body):
            self.bugs.add_refusal_of_files(message)
            return
        match message.type:
            case "hello":
                self.builds.announce(message.sender.peer_id, bodies.build(message))
            case "environment":
                self._add_environment(message)
            case "test_scenarios":
                self.scenarios.define(message)
            case "test_progress":
                progress = bodies.progress(message)
                self.scenarios.add_results(progress, message)
                self.bugs.add_verdicts(progress, message)
            case "bug_report":
                self.bugs.report(message)
            case "fix_ready":
                self.bugs.add_fix(message)
                self._unready.pop(message.sender, None)
            case "data_request" | "data_ready":
                self.data.add(message)
            case "proposal":
                self.proposals.propose(message)
            case "accepted":
                self.proposals.answer(message)
            case "declined":
                self.proposals.answer(message)
                self.data.add_refusal(message)
            case "final_report":
                self.finals[message.sender] = bodies.final(message)
        self._follow_questions(message)

    def counts(self) -> Counter[str]:
        """Return how many scenarios have each status."""
        return Counter(scenario.status for scenario in self.scenarios.items)

    def known_bugs(self) -> list[Bug]:
        """Return the bugs whose reports this peer holds."""
        return [bug for bug in self.bugs.items if bug.owner]

    def count_verified(self) -> int:
        return sum(bug.status is BugStatus.VERIFIED for bug in self.bugs.items)

    def is_before_a_fix(self, run: Run) -> bool:
        return self.first_missed_fix(run) is not None

    def first_missed_fix(self, run: Run) -> int | None:
        return self.builds.first_missed_fix(run.runner, run.fixes)

    def has_passed_only_before_a_fix(self, scenario: Scenario) -> bool:
        """Tell whether a scenario passes, and some runner's pass is from before the last fix."""
        passes = [run for run in scenario.standing.values() if run.step.what == PASS]
        return scenario.status == PASS and any(map(self.is_before_a_fix, passes))

    def has_passed_with_a_skip(self, scenario: Scenario) -> bool:
        return scenario.status == PASS and any(run.step.what == SKIPPED for run in scenario.standing.values())

    def open_items(self) -> Iterator[str]:
        """Yield a line for each thing that is still unfinished, failures first."""
        scenarios = [scenario for scenario in self.scenarios.items if scenario.status != PASS]
        yield from (_scenario_item(scenario) for scenario in scenarios if scenario.status == FAIL)
        for bug in self.bugs.items:
            if bug.status is not BugStatus.VERIFIED:
                reporter = f" (from {bug.owner.role})" if bug.owner else ""
                yield f"Bug {titled(bug.written.id, bug.written.title)}{reporter}: {bug.status}"
        yield from (_scenario_item(scenario) for scenario in scenarios if scenario.status != FAIL)
        for scenario in self.scenarios.items:
            if scenario.owner is None and scenario.status == PASS:
                yield f"Scenario {scenario.written.id}: said to pass, and not defined in any message held here"
        for proposal in self.proposals.items:
            if proposal.latest.status is ProposalStatus.PROPOSED:
                latest = proposal.latest
                held = f"{len(latest.answers)} of {len(latest.asked)} answers held here"
                yield f"Proposal {titled(latest.written.id, proposal.title)}: {proposal.standing()} ({held})"
        for data in self.data.items:
            if data.status == DataStatus.REQUESTED:
                yield f"Data {titled(data.id, data.need)}: not provided"
        for author, notice in self._unready.items():
            yield f"Environment of {author.role}, not yet said to be ready: {gist(notice)}"
        for question in self._questions.values():
            yield f"Unanswered question from {question.sender.role}: {gist(question)}"
        for author, final in self.finals.items():
            yield from (f"Left open by {author.role}: {item}" for item in final.open)

    def _add_environment(self, message: Message) -> None:
        if ("state", "ready") in bodies.words(message).other:
            self._unready.pop(message.sender, None)
            self.builds.announce(message.sender.peer_id, bodies.build(message))
        else:
            self._unready[message.sender] = message

    def _follow_questions(self, message: Message) -> None:
        """Keep track of the questions that nobody has answered."""
        if message.type != "ack":
            self._questions.pop(message.reply_to or "", None)
        if message.type == "question":
            self._questions[message.id] = message
        elif message.type in ("answer", "declined") and not message.reply_to:
            # Nothing shows which question it answers, and one answer does not show that all have had theirs.
            for question in self._questions.values():
                if message.sender.peer_id in question.to and question.thread == message.thread:
                    del self._questions[question.id]
                    break


def runner_of(run: Run) -> str:
    """Return who ran something, and on what platform if they said."""
    return f"{run.step.by} on {run.platform}" if run.platform else run.step.by


def _scenario_item(scenario: Scenario) -> str:
    runs = [run for run in scenario.standing.values() if scenario.status_of(run) != PASS]
    # Where one runner has a result, that another had no use for the scenario is no news.
    telling = [run for run in runs if run.step.what != SKIPPED] or runs
    unmet = ", ".join(f"{scenario.status_of(run)} ({runner_of(run)})" for run in telling)
    return f"Scenario {titled(scenario.written.id, scenario.written.title)}: {unmet or NOT_RUN}"
