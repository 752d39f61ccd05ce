"""What `up` has changed, or would change, as it prints that."""

import json
from collections.abc import Sequence

from agent_bridge.presentation import shell, wording
from agent_bridge.team.location import FILE_NAME
from agent_bridge.team.part import Action, Change

from .output import styled

_VALUE_CHARACTERS = 100
# What these hold is run, so it is never cut short.
_COMMAND_KEYS = ("program", "command", "args")
_STYLES = {Action.ADDED: "green", Action.CHANGED: "yellow", Action.REMOVED: "red"}


def change_lines(changes: Sequence[Change], *, is_dry_run: bool) -> list[str]:
    """Return a heading, and a line for each change."""
    if not changes:
        return [f"Nothing {'would change' if is_dry_run else 'changed'}: this project matches {FILE_NAME}."]
    heading = f"Applying {FILE_NAME} would change:" if is_dry_run else f"Applied {FILE_NAME}:"
    lines = [styled(wording.escape(f"  {change.name}: {_what(change)}"), _STYLES[change.action]) for change in changes]
    return [heading, *lines]


def _what(change: Change) -> str:
    if change.action is Action.ADDED:
        return " · ".join(["added", *_powers(change)])
    if change.action is Action.REMOVED:
        return "removed · stopped, with its memory kept" if change.name.startswith("agent ") else "removed"
    text = f"{change.key} changed"
    if change.old is not None or change.new is not None:
        text = f"{change.key} {_value(change.key, change.old)} → {_value(change.key, change.new)}"
    return f"{text} · overwrites what was set by hand" if change.was_by_hand else text


def _powers(change: Change) -> list[str]:
    """Return what someone who has not read the file should know of a new process: what it runs, and for whom."""
    table = change.new
    facts = [table["runner"]] if table.get("runner") and not table.get("command") else []
    facts += [f"{key} {shell.join(table[key])}" for key in _COMMAND_KEYS if table.get(key)]
    facts += [f"{key} {table[key]}" for key in ("base_url", "api_key_env", "cwd") if table.get(key)]
    if table.get("read_only") is False:
        facts.append("may write")
    if table.get("allow"):
        facts.append(f"serves {', '.join(table['allow'])}")
    if table.get("lan"):
        facts.append("beyond loopback")
    return facts


def _value(key: str | None, value: object) -> str:
    text = "none" if value is None else json.dumps(value, ensure_ascii=False)
    return text if key in _COMMAND_KEYS else wording.cut(text, _VALUE_CHARACTERS)
