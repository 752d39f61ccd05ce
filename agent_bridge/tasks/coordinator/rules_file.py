"""What `coordinator.toml` may hold, and reading it into `Rules`. `example.toml` explains each key."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from agent_bridge.config import toml_file
from agent_bridge.config.toml_file import BadValue, Role, Roles, Span, Table, TextItem, between, only_keys
from agent_bridge.protocol import names
from agent_bridge.system.context import Context
from agent_bridge.tasks.events import PRIORITIES

from . import timetable
from .rules import (
    EXAMPLE,
    RETRIED_UNASKED,
    Checks,
    Condition,
    Deadlines,
    FailureKind,
    Meaning,
    Retry,
    Rule,
    Rules,
    Schedule,
    words,
)

_PROMPT_CHARACTERS = 20_000
_SHORTEST_PERIOD_MS = 1000


def _check_phrase(phrase: str) -> str:
    if not words(phrase).strip():
        raise BadValue(f"has {phrase!r}, in which there is no word")
    return phrase


def _check_condition(condition: str) -> str:
    if condition not in tuple(Condition):
        raise BadValue(f"has {condition!r}, and the conditions are {', '.join(Condition)}")
    return condition


def _check_failure_kind(kind: str) -> str:
    if kind not in tuple(FailureKind):
        raise BadValue(f"has {kind!r}, and the kinds of failure are {', '.join(FailureKind)}")
    return kind


_Phrase = Annotated[TextItem, AfterValidator(_check_phrase)]
_Condition = Annotated[TextItem, AfterValidator(_check_condition)]
_AS_SECTIONS = toml_file.if_wrong_type("must be written as [[rule]] sections")
_AS_SCHEDULES = toml_file.if_wrong_type("must be written as [[schedule]] sections")


class _RuleTable(Table):
    keywords: list[_Phrase] = Field(default=[], validate_default=True)
    to: Role
    fallback: Roles = Field(default=[])

    @field_validator("keywords")
    @classmethod
    def _require_a_keyword(cls, keywords: list[str]) -> list[str]:
        if not keywords:
            raise BadValue("needs at least one word")
        return keywords


class _DeadlinesTable(Table):
    ack: Span
    start: Span
    complete: Span


class _HealthTable(Table):
    every: Span
    probe_every: Span
    probe_patience: Span
    stale_after: Span
    unread_after: Span
    unhandled_after: Span
    queue_percent: Annotated[int, between(1, 100)]
    patterns: list[_Phrase]
    alert_on: list[_Condition]
    notify: Roles


class _RetryTable(Table):
    on: list[Annotated[TextItem, AfterValidator(_check_failure_kind)]]
    times: Annotated[int, between(0, 100)]
    wait: Span
    longest_wait: Span
    reroute: bool
    offline_after: Span
    give_up_after: Span


class _MeaningTable(Table):
    enabled: bool
    threshold: Annotated[float, between(0, 1), toml_file.if_wrong_type("must be a number")]


class _ScheduleTable(Table):
    name: str
    to: Role
    prompt: str
    every: Span | None = None
    cron: str | None = None

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not names.SLUG.fullmatch(name):
            raise BadValue("must be a short name of small letters, digits, - and _, such as morning-tour")
        return name

    @field_validator("prompt")
    @classmethod
    def _check_prompt(cls, prompt: str) -> str:
        if not 0 < len(prompt.strip()) <= _PROMPT_CHARACTERS:
            raise BadValue(f"must have from 1 to {_PROMPT_CHARACTERS:,} characters")
        return prompt.strip()

    @model_validator(mode="after")
    def _check_timing(self) -> Self:
        fix = 'Give either every = "1h" or cron = "0 9 * * 1-5".'
        if self.every is None and self.cron is None:
            raise BadValue("is missing", fix, key="every")
        if self.every is not None and self.cron is not None:
            raise BadValue("cannot go with every", fix, key="cron")
        if self.every is not None and self.every < _SHORTEST_PERIOD_MS:
            raise BadValue("must be a second or more", key="every")
        if self.cron is not None and (mistake := timetable.mistake_in(self.cron)):
            fix = 'Give the minute, hour, day of the month, month and day of the week, such as "0 9 * * 1-5".'
            raise BadValue(f"is not a cron expression ({mistake})", fix, key="cron")
        return self


class _CoordinatorToml(Table):
    rule: Annotated[list[Annotated[_RuleTable, _AS_SECTIONS]], _AS_SECTIONS] = Field(default=[])
    default: Role | None = None
    active_within: Span
    close_completed: bool
    capacity: dict[Role, Annotated[int, between(0, 1_000_000)]]
    deadlines: Annotated[dict[str, _DeadlinesTable], only_keys(PRIORITIES)]
    health: _HealthTable
    retry: _RetryTable
    meaning: _MeaningTable
    schedule: Annotated[list[Annotated[_ScheduleTable, _AS_SCHEDULES]], _AS_SCHEDULES] = Field(default=[])

    @field_validator("schedule")
    @classmethod
    def _check_names_differ(cls, schedules: list[_ScheduleTable]) -> list[_ScheduleTable]:
        named = [schedule.name for schedule in schedules]
        if repeated := next((name for name in named if named.count(name) > 1), None):
            raise BadValue(f"has two with the name {repeated}", "Give each its own name.")
        return schedules


def read(context: Context, path: Path) -> Rules:
    """Return the checked rules in a file. An error names the key and the reason."""
    checked = toml_file.read(context, path, _CoordinatorToml, _defaults(), code="bad_rules")
    return Rules(
        rules=tuple(Rule(**rule.record_fields()) for rule in checked.rule),
        default=checked.default,
        active_within=checked.active_within,
        close_completed=checked.close_completed,
        capacity=checked.capacity,
        deadlines={priority: Deadlines(**table.record_fields()) for priority, table in checked.deadlines.items()},
        health=Checks(**checked.health.record_fields()),
        retry=Retry(**checked.retry.record_fields()),
        meaning=Meaning(**checked.meaning.record_fields()),
        schedules=tuple(Schedule(**schedule.record_fields()) for schedule in checked.schedule),
    )


def _defaults() -> dict[str, Any]:
    """Return the values of the keys that a file leaves out. They are the example's, but for routing and retries."""
    defaults = tomllib.loads(EXAMPLE.read_text(encoding="utf-8"))
    del defaults["rule"]
    del defaults["default"]
    defaults["retry"]["on"] = list(RETRIED_UNASKED)
    return defaults
