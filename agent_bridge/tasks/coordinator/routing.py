"""Deciding who should get a task, and why. It is pure."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from agent_bridge.presentation import presence_text, wording
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.states import Activity, AgentReport, AgentState
from agent_bridge.tasks.events import Event, gives_work
from agent_bridge.tasks.lifecycle import FoldedTask

from .rules import Rules, first_match, words

_FULL_AT_PERCENT = 80
_BY_MEANING = "its description is near in meaning"

# Returns how near in meaning each of some descriptions is to a text.
Compare = Callable[[str, tuple[str, ...]], Sequence[float]]


class Work(NamedTuple):
    """A task, as far as routing goes by it."""

    text: str
    writers: Collection[str] = ()
    """The peers that an agent has to serve in order to take it."""
    unprompted: Collection[str] = ()
    """The peers whose last word on it came from a coding agent, with its user not asked."""
    had_it: Collection[str] = ()


class Candidate(NamedTuple):
    """A peer that might be given a task."""

    id: str
    role: str
    silent_for: int | None
    """Milliseconds since it was in contact with the relay. None if it never was."""
    open_tasks: int = 0
    blocked_tasks: int = 0
    """How many of those are blocked."""
    cannot_receive: bool = False
    is_service: bool = False
    is_listening: bool = True
    report: AgentReport | None = None
    """What it has said of itself, if it is a persistent agent."""

    @property
    def held_tasks(self) -> int:
        return self.open_tasks - self.blocked_tasks

    def offline_for(self, watching_for: int) -> int:
        """Return for how long it has been away, to the knowledge of one who has had the relay for only so long."""
        return watching_for if self.silent_for is None else min(watching_for, self.silent_for)


class Trial(NamedTuple):
    """One role or peer id that the rules named for a task."""

    target: str
    because: str
    """Which part of the rules named it."""
    passed_over: str | None
    """Why it cannot take the task."""


class Score(NamedTuple):
    """How near in meaning an agent's description is to a task."""

    role: str
    score: float


class Nearness(NamedTuple):
    scores: tuple[Score, ...] = ()
    problem: str | None = None
    threshold: float | None = None


class Decision(NamedTuple):
    to: str | None
    trials: tuple[Trial, ...]
    scores: tuple[Score, ...] = ()
    """The nearest first. There are none if a keyword matched."""
    meaning_problem: str | None = None
    """Why there are no scores, though no keyword matched."""
    threshold: float | None = None
    """The least of the scores that gets the task."""

    @property
    def reason(self) -> str:
        """The decision in words. They hold no count or age, so that they change only when the answer does."""
        if self.to:
            return self.trials[-1].because
        if not self.trials:
            return "no rule matches, and there is no default"
        return "; ".join(f"{trial.target} {trial.passed_over}" for trial in self.trials)


def text_of(task: FoldedTask) -> str:
    """Return the text in which a task's keywords are looked for."""
    return " ".join((task.title, task.body, *task.tags))


def work_of(task: FoldedTask, events: Iterable[Event]) -> Work:
    """Return what routing needs to know of a task. An agent judges whether to decline one by the same events."""
    by_id = {event.id: event for event in events}
    accepted = [by_id[step.event] for step in task.steps if not step.refused]
    last_word = {event.by: event for event in accepted if gives_work(event.verb, event._asdict())}
    return Work(
        text=text_of(task),
        writers=frozenset(event.by for event in accepted if event.verb in ("create", "update")),
        unprompted=frozenset(peer for peer, event in last_word.items() if event.unprompted),
        had_it=task.assignees,
    )


def decide(work: Work, rules: Rules, candidates: Sequence[Candidate], compare: Compare | None = None) -> Decision:
    """Try the targets that the rules name for a task, in order. Of several peers with one role, the least busy wins.

    Without `compare`, nothing is routed by meaning. Whatever it raises, other than a `BridgeError`, is passed on.
    """
    targets = list(_by_keyword(words(work.text), rules))
    nearness = Nearness() if targets else _nearness(work.text, rules, candidates, compare)
    near_enough = [score for score in nearness.scores if score.score >= rules.meaning.threshold]
    targets += [(score.role, _BY_MEANING) for score in near_enough]
    if rules.default:
        targets.append((rules.default, "the default"))
    failed: dict[str, Trial] = {}
    for target, because in targets:
        named = [candidate for candidate in candidates if is_named(candidate, target)]
        able = [candidate for candidate in named if objection(candidate, rules, work) is None]
        if able:
            return Decision(min(able, key=_load).id, (*failed.values(), Trial(target, because, None)), *nearness)
        why_not = objection(named[0], rules, work) if named else "is not in the bridge"
        failed.setdefault(target, Trial(target, because, why_not))
    return Decision(None, tuple(failed.values()), *nearness)


def is_named(candidate: Candidate, target: str) -> bool:
    return candidate.role == target or (target.startswith("peer_") and candidate.id.startswith(target))


def objection(candidate: Candidate, rules: Rules, work: Work) -> str | None:
    """Return why a peer cannot take a task, or None if it can."""
    if candidate.id in work.had_it:
        return "has had it already"
    if candidate.is_service and not candidate.is_listening:
        return "is offline"
    if candidate.silent_for is None or candidate.silent_for > rules.active_within:
        return f"has not been active within {wording.span(rules.active_within)}"
    if candidate.cannot_receive:
        return "cannot receive"
    if candidate.report and (why_not := _agents_objection(candidate, candidate.report, work)):
        return why_not
    # A person who is stuck on one task is not helped by another, but an agent has put it aside.
    if candidate.blocked_tasks and not candidate.is_service:
        return "holds a blocked task"
    return _if_full(candidate, rules)


def _agents_objection(candidate: Candidate, report: AgentReport, work: Work) -> str | None:
    if report.lasting_fault and not (report.wants_trial and candidate.held_tasks == 0):
        return f"is {presence_text.of_state(AgentState(Activity.FAILING, report.fault))}"
    if not report.takes_prompts:
        return "has only methods"
    if not all(map(report.serves_peer, work.writers)):
        return "would decline it, since it does not serve whoever wrote it"
    if report.owner in work.unprompted:
        return (
            f"would decline it until its owner's user runs: agent-bridge --confirm task assign ID --to {candidate.role}"
        )
    return None


def _if_full(candidate: Candidate, rules: Rules) -> str | None:
    capacity = rules.capacity.get(candidate.role, rules.capacity["default"])
    has_free_slot = candidate.report is not None and candidate.held_tasks < candidate.report.concurrency
    if capacity and has_free_slot and candidate.role not in rules.capacity:
        return None
    if 100 * candidate.held_tasks >= _FULL_AT_PERCENT * capacity:
        return f"is at {_FULL_AT_PERCENT}% of its capacity of {capacity}"
    return None


def _load(candidate: Candidate) -> tuple[bool, float]:
    """Return a value that is least for the peer that should get a task. One that is on trial comes last."""
    report = candidate.report or AgentReport()
    return report.fault is not None, candidate.held_tasks / report.concurrency


def _by_keyword(in_words: str, rules: Rules) -> Iterator[tuple[str, str]]:
    """Yield each role or peer id that a rule names for a text, with which rule that is."""
    for number, rule in enumerate(rules.rules, 1):
        if keyword := first_match(rule.keywords, in_words):
            yield rule.to, f"rule {number} ({keyword})"
            for target in rule.fallback:
                yield target, f"fallback of rule {number} ({keyword})"


def _nearness(text: str, rules: Rules, candidates: Sequence[Candidate], compare: Compare | None) -> Nearness:
    described = {one.role: one.report.description for one in candidates if one.report and one.report.description}
    if not rules.meaning.enabled or compare is None:
        return Nearness()
    if not described:
        return Nearness(problem="No agent has a description.")
    try:
        cosines = compare(text, tuple(described.values()))
    except BridgeError as error:
        return Nearness(problem=str(error))
    scores = [Score(role, round(cosine, 2)) for role, cosine in zip(described, cosines, strict=True)]
    return Nearness(tuple(sorted(scores, key=lambda score: -score.score)), threshold=rules.meaning.threshold)
