"""What `coordinator.toml` may hold, and reading it into `Rules`. `example.toml` explains each key."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, field_validator

from agent_bridge.config import toml_file
from agent_bridge.config.toml_file import BadValue, Role, Roles, Span, Table, TextItem, between, only_keys
from agent_bridge.system.context import Context
from agent_bridge.tasks.events import PRIORITIES

from .rules import EXAMPLE, Checks, Condition, Deadlines, Rule, Rules, words


def _check_phrase(phrase: str) -> str:
    if not words(phrase).strip():
        raise BadValue(f"has {phrase!r}, in which there is no word")
    return phrase


def _check_condition(condition: str) -> str:
    if condition not in tuple(Condition):
        raise BadValue(f"has {condition!r}, and the conditions are {', '.join(Condition)}")
    return condition


_Phrase = Annotated[TextItem, AfterValidator(_check_phrase)]
_Condition = Annotated[TextItem, AfterValidator(_check_condition)]
_AS_SECTIONS = toml_file.if_wrong_type("must be written as [[rule]] sections")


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


class _CoordinatorToml(Table):
    rule: Annotated[list[Annotated[_RuleTable, _AS_SECTIONS]], _AS_SECTIONS] = Field(default=[])
    default: Role | None = None
    active_within: Span
    close_completed: bool
    capacity: dict[Role, Annotated[int, between(0, 1_000_000)]]
    deadlines: Annotated[dict[str, _DeadlinesTable], only_keys(PRIORITIES)]
    health: _HealthTable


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
    )


def _defaults() -> dict[str, Any]:
    """Return the values of the keys that a file leaves out. They are the example's, except for its routing."""
    defaults = tomllib.loads(EXAMPLE.read_text(encoding="utf-8"))
    del defaults["rule"]
    del defaults["default"]
    return defaults
