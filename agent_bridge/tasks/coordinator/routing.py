"""Deciding who should get a task, and why. It is pure."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from agent_bridge.presentation import wording
from agent_bridge.tasks.lifecycle import FoldedTask
from agent_bridge.tasks.records import Task

from .rules import Rules, first_match, words

_FULL_AT_PERCENT = 80


class Candidate(NamedTuple):
    """A peer that might be given a task."""

    id: str
    role: str
    silent_for: int | None
    """Milliseconds since it was in contact with the relay. None if it never was."""
    open_tasks: int = 0
    has_blocked: bool = False
    cannot_receive: bool = False


class Trial(NamedTuple):
    """One role or peer id that the rules named for a task."""

    target: str
    because: str
    """Which part of the rules named it."""
    passed_over: str | None
    """Why it cannot take the task."""


class Decision(NamedTuple):
    to: str | None
    trials: tuple[Trial, ...]

    @property
    def reason(self) -> str:
        """The decision in words. They hold no count or age, so that they change only when the answer does."""
        if self.to:
            return self.trials[-1].because
        if not self.trials:
            return "no rule matches, and there is no default"
        return "; ".join(f"{trial.target} {trial.passed_over}" for trial in self.trials)


def text_of(task: Task | FoldedTask) -> str:
    """Return the text in which a task's keywords are looked for."""
    return " ".join((task.title, task.body, *task.tags))


def decide(text: str, rules: Rules, candidates: Sequence[Candidate], had_it: Collection[str] = ()) -> Decision:
    """Try the targets that the rules name for a text, in order. Of several peers with one role, the least busy wins."""
    failed: dict[str, Trial] = {}
    for target, because in _targets(words(text), rules):
        named = [candidate for candidate in candidates if _is_named(candidate, target)]
        able = [candidate for candidate in named if _objection(candidate, rules, had_it) is None]
        if able:
            chosen = min(able, key=lambda candidate: candidate.open_tasks)
            return Decision(chosen.id, (*failed.values(), Trial(target, because, None)))
        objection = _objection(named[0], rules, had_it) if named else "is not in the bridge"
        failed.setdefault(target, Trial(target, because, objection))
    return Decision(None, tuple(failed.values()))


def _targets(in_words: str, rules: Rules) -> Iterator[tuple[str, str]]:
    """Yield each role or peer id to try, with what named it."""
    for number, rule in enumerate(rules.rules, 1):
        if keyword := first_match(rule.keywords, in_words):
            yield rule.to, f"rule {number} ({keyword})"
            for target in rule.fallback:
                yield target, f"fallback of rule {number} ({keyword})"
    if rules.default:
        yield rules.default, "the default"


def _is_named(candidate: Candidate, target: str) -> bool:
    return candidate.role == target or (target.startswith("peer_") and candidate.id.startswith(target))


def _objection(candidate: Candidate, rules: Rules, had_it: Collection[str]) -> str | None:
    """Return why a peer cannot take a task, or None if it can."""
    if candidate.id in had_it:
        return "has had it already"
    if candidate.silent_for is None or candidate.silent_for > rules.active_within:
        return f"has not been active within {wording.span(rules.active_within)}"
    if candidate.cannot_receive:
        return "cannot receive"
    if candidate.has_blocked:
        return "holds a blocked task"
    capacity = rules.capacity.get(candidate.role, rules.capacity["default"])
    if 100 * candidate.open_tasks >= _FULL_AT_PERCENT * capacity:
        return f"is at {_FULL_AT_PERCENT}% of its capacity of {capacity}"
    return None
