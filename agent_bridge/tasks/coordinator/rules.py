"""The coordinator's rules as records, and how their keywords match a text. Times are in milliseconds."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

EXAMPLE = Path(__file__).with_name("example.toml")
# These scripts put no spaces between words, so each of their characters counts as a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+(?:\+\+|#(?!\w))?")
_ACCENT = re.compile("[\u0300-\u036f]")
# Unicode does not take apart the stroke or ligature of these letters.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "œ": "oe", "æ": "ae"})


class Condition(StrEnum):
    """What a health check can find. The rules say which of these are alerts."""

    CANNOT_RECEIVE = "cannot_receive"
    REPORTED_TROUBLE = "reported_trouble"
    PATH_DOWN = "path_down"
    QUEUE_FULL = "queue_full"
    TASK_STUCK = "task_stuck"
    STALE = "stale"
    UNREAD = "unread"
    BLOCKED = "blocked"
    UNROUTED = "unrouted"
    UNHANDLED = "unhandled"
    BAD_RULES = "bad_rules"
    AGENT_FAILING = "agent_failing"
    TASK_FAILED = "task_failed"
    SCHEDULE_MISSED = "schedule_missed"
    SCHEDULE_FAILED = "schedule_failed"


# These mean that work is not being done, and a rules file that was written before they existed does not list them.
ALWAYS_ALERTS = (Condition.AGENT_FAILING, Condition.TASK_FAILED, Condition.SCHEDULE_MISSED, Condition.SCHEDULE_FAILED)


class FailureKind(StrEnum):
    """How an agent's run of a task has failed. The rules say which kinds are tried again."""

    NOT_STARTED = "not_started"
    DECLINED = "declined"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    TIMEOUT = "timeout"


# Nothing has run after these failures, so they are retried even if no file says so.
RETRIED_UNASKED = (FailureKind.NOT_STARTED.value, FailureKind.DECLINED.value)


class Rule(NamedTuple):
    """A task with one of the `keywords` goes to `to`, or else to the first of `fallback` that can take it."""

    keywords: tuple[str, ...]
    to: str
    fallback: tuple[str, ...]


class Deadlines(NamedTuple):
    """How long after its assignment a task must be acknowledged, started and complete."""

    ack: int
    start: int
    complete: int


class Checks(NamedTuple):
    """The `[health]` table: when the peers are checked, and what counts as trouble."""

    every: int
    probe_every: int
    probe_patience: int
    stale_after: int
    unread_after: int
    unhandled_after: int
    queue_percent: int
    patterns: tuple[str, ...]
    alert_on: tuple[str, ...]
    notify: tuple[str, ...]


class Retry(NamedTuple):
    """The `[retry]` table: which failed tasks are tried again, when, and by whom."""

    on: tuple[str, ...]
    times: int
    wait: int
    longest_wait: int
    reroute: bool
    offline_after: int
    give_up_after: int


class Meaning(NamedTuple):
    """The `[meaning]` table: routing by the agents' descriptions when no keyword matches."""

    enabled: bool
    threshold: float


class Schedule(NamedTuple):
    """A prompt that an agent is given at set times. It has either `every` or `cron`."""

    name: str
    to: str
    prompt: str
    every: int | None = None
    cron: str | None = None


class Rules(NamedTuple):
    """The checked contents of `coordinator.toml`. `example.toml` explains each key."""

    rules: tuple[Rule, ...]
    default: str | None
    active_within: int
    close_completed: bool
    capacity: Mapping[str, int]
    """The most open tasks for a peer, by role. It always has the key `default`."""
    deadlines: Mapping[str, Deadlines]
    """The deadlines for each priority."""
    health: Checks
    retry: Retry
    meaning: Meaning
    schedules: tuple[Schedule, ...] = ()


def unknown_targets(rules: Rules, roles: Collection[str]) -> list[str]:
    """Return a warning for each role that the rules name and no peer has."""
    named = [target for rule in rules.rules for target in (rule.to, *rule.fallback)]
    named += [schedule.to for schedule in rules.schedules]
    warnings = []
    for target in dict.fromkeys(filter(None, [*named, rules.default])):
        if target not in roles and not target.startswith("peer_"):
            close = get_close_matches(target, roles, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            warnings.append(f"The coordinator's rules name {target}, and no peer has that role.{hint}")
    return warnings


def words(text: str) -> str:
    """Return a text's words without case, accents or punctuation, and with a space on each side of every word."""
    folded = unicodedata.normalize("NFKD", text).casefold()
    plain = _ACCENT.sub("", folded).translate(_PLAIN_LETTERS)
    return f" {' '.join(_WORD.findall(plain))} "


def first_match(phrases: tuple[str, ...], in_words: str) -> str | None:
    """Return the first phrase that occurs in a text, which is given as `words` returns it."""
    return next((phrase for phrase in phrases if words(phrase) in in_words), None)
