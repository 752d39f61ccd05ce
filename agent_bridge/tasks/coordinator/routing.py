"""Who should get a task, and why. Pure."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from agent_bridge.client import wording

from .rules import Rules, first_match, words

_FULL_AT_PERCENT = 80


class Candidate(NamedTuple):
    id: str
    role: str
    silent_for: int | None
    """Milliseconds since it was in contact with the relay. None if it never was."""
    open_tasks: int = 0
    has_blocked: bool = False
    cannot_receive: bool = False


class Trial(NamedTuple):
    target: str
    because: str
    """What named it."""
    passed_over: str | None


class Decision(NamedTuple):
    to: str | None
    trials: tuple[Trial, ...]

    @property
    def reason(self) -> str:
        """It holds no count or age, so that it changes only when the answer does."""
        if self.to:
            return self.trials[-1].because
        return (
            "; ".join(f"{t.target} {t.passed_over}" for t in self.trials) or "no rule matches, and there is no default"
        )


def decide(text: str, rules: Rules, candidates: Sequence[Candidate], had_it: Collection[str] = ()) -> Decision:
    trials: dict[str, Trial] = {}
    for target, because in _targets(words(text), rules):
        named = [c for c in candidates if c.role == target or (target.startswith("peer_") and c.id.startswith(target))]
        objections = {one: _objection(one, rules, had_it) for one in named}
        if able := [one for one, objection in objections.items() if objection is None]:
            chosen = min(able, key=lambda one: one.open_tasks)
            return Decision(chosen.id, (*trials.values(), Trial(target, because, None)))
        trials.setdefault(target, Trial(target, because, next(iter(objections.values()), "is not in the bridge")))
    return Decision(None, tuple(trials.values()))


def _targets(in_words: str, rules: Rules) -> Iterator[tuple[str, str]]:
    for number, rule in enumerate(rules.rules, 1):
        if keyword := first_match(rule.keywords, in_words):
            yield rule.to, f"rule {number} ({keyword})"
            yield from ((target, f"fallback of rule {number} ({keyword})") for target in rule.fallback)
    if rules.default:
        yield rules.default, "the default"


def _objection(one: Candidate, rules: Rules, had_it: Collection[str]) -> str | None:
    capacity = rules.capacity.get(one.role, rules.capacity["default"])
    objections = {
        "has had it already": one.id in had_it,
        f"has not been active within {wording.span(rules.active_within)}": (
            one.silent_for is None or one.silent_for > rules.active_within
        ),
        "cannot receive": one.cannot_receive,
        "holds a blocked task": one.has_blocked,
        f"is at {_FULL_AT_PERCENT}% of its capacity of {capacity}": 100 * one.open_tasks >= _FULL_AT_PERCENT * capacity,
    }
    return next((objection for objection, holds in objections.items() if holds), None)
