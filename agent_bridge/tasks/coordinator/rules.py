"""The rules file. Whatever is wrong in it is refused with the key and the reason."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client.settings import Table, read_toml
from agent_bridge.tasks.events import PRIORITIES

EXAMPLE = Path(__file__).with_name("example.toml")
CONDITIONS = (
    *("cannot_receive", "reported_trouble", "path_down", "queue_full", "task_stuck"),
    *("stale", "unread", "blocked", "unrouted", "unhandled", "bad_rules"),
)
# Scripts that put no spaces between words, in which each character has to count as one.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+(?:\+\+|#(?!\w))?")
# Letters whose stroke or ligature Unicode does not take apart.
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "œ": "oe", "æ": "ae"})


class Rule(NamedTuple):
    keywords: tuple[str, ...]
    to: str
    fallback: tuple[str, ...]


class Deadlines(NamedTuple):
    ack: int
    start: int
    complete: int


class Checks(NamedTuple):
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


class Rules(NamedTuple):
    """Times are in milliseconds."""

    rules: tuple[Rule, ...]
    default: str | None
    active_within: int
    close_completed: bool
    capacity: Mapping[str, int]
    deadlines: Mapping[str, Deadlines]
    health: Checks


def words(text: str) -> str:
    """Without case, accents or punctuation, and with a space on each side of every word."""
    letters = (c for c in unicodedata.normalize("NFKD", text).casefold() if not "\u0300" <= c <= "\u036f")
    return f" {' '.join(_WORD.findall(''.join(letters).translate(_PLAIN)))} "


def first_match(phrases: tuple[str, ...], in_words: str) -> str | None:
    return next((phrase for phrase in phrases if words(phrase) in in_words), None)


def load(path: Path | None) -> Rules:
    """Without a file, the example's."""
    defaults = tomllib.loads(EXAMPLE.read_text(encoding="utf-8"))
    del defaults["rule"], defaults["default"]
    top = read_toml(path or EXAMPLE, "bad_rules", defaults)
    top.only("rule", "default", "active_within", "close_completed", "capacity", "deadlines", "health")
    capacity, deadlines = top.table("capacity"), top.table("deadlines").only(*PRIORITIES)
    return Rules(
        rules=tuple(map(_rule, top.tables("rule"))),
        default=top.slug("default") if "default" in top else None,
        active_within=top.span("active_within"),
        close_completed=top.flag("close_completed"),
        capacity={capacity.as_slug(role, role): capacity.number(role, 0) for role in capacity.names()},
        deadlines={priority: _deadlines(deadlines.table(priority)) for priority in PRIORITIES},
        health=_checks(top.table("health").only(*Checks._fields)),
    )


def _rule(table: Table) -> Rule:
    table.only(*Rule._fields)
    if not (keywords := _phrases(table, "keywords")):
        raise table.wrong("keywords", "needs at least one word")
    return Rule(keywords, table.slug("to"), table.slugs("fallback"))


def _deadlines(table: Table) -> Deadlines:
    return Deadlines(*map(table.only(*Deadlines._fields).span, Deadlines._fields))


def _checks(table: Table) -> Checks:
    for unknown in set(table.texts("alert_on")) - set(CONDITIONS):
        raise table.wrong("alert_on", f"has {unknown!r}, and the conditions are {', '.join(CONDITIONS)}")
    return Checks(
        every=table.span("every"),
        probe_every=table.span("probe_every"),
        probe_patience=table.span("probe_patience"),
        stale_after=table.span("stale_after"),
        unread_after=table.span("unread_after"),
        unhandled_after=table.span("unhandled_after"),
        queue_percent=table.number("queue_percent", 1, 100),
        patterns=_phrases(table, "patterns"),
        alert_on=table.texts("alert_on"),
        notify=table.slugs("notify"),
    )


def _phrases(table: Table, key: str) -> tuple[str, ...]:
    for phrase in (phrase for phrase in table.texts(key) if not words(phrase).strip()):
        raise table.wrong(key, f"has {phrase!r}, in which there is no word")
    return table.texts(key)
