"""The task board and the coordinator's findings, for the page."""

from agent_bridge.client import wording
from agent_bridge.client.folder import Home
from agent_bridge.protocol import names
from agent_bridge.tasks.coordinator import bulletins
from agent_bridge.tasks.coordinator.health import last_reported
from agent_bridge.tasks.lifecycle import STATES
from agent_bridge.tasks.records import Task, to_task
from agent_bridge.tasks.store import Store

from .cards import View

_IN_A_COLUMN = 40
_STEPS = 20
_CHARACTERS = 1000


def tasks(home: Home, board: str | None) -> View:
    store, roster, shown = Store(home), home.roster(), "NOT archived AND ifnull(?, board) = board"
    counts = store.tally("state", shown, board)
    columns = {state: store.select(f"{shown} AND state = ?", board, state, most=_IN_A_COLUMN) for state in STATES}
    return {
        "boards": sorted(store.tally("board", "NOT archived")),
        "columns": [
            {"state": state, "count": counts[state], "tasks": [_task(to_task(store, roster, task)) for task in found]}
            for state, found in columns.items()
        ],
    }


def health(home: Home) -> View:
    report = last_reported(home, None)
    return {
        "at": report.checked_at if bulletins.last_health(home) else None,
        "findings": [vars(finding) | {"text": _text(finding.text)} for finding in report.findings],
        "peers": list(map(vars, report.peers)),
    }


def _task(task: Task) -> View:
    steps = sorted((*task.history, *task.ignored), key=lambda step: step.at)[-_STEPS:]
    return {
        "id": names.short(task.id),
        **{name: _text(getattr(task, name)) for name in ("title", "body", "note", "result")},
        "priority": task.priority,
        "source": task.source_role,
        "assignee": task.assignee_role,
        "tags": task.tags,
        "due": task.due,
        "waitingFor": list(map(names.short, task.waiting_for)),
        "steps": [
            {"event": step.event, "by": step.role, "at": step.at, "text": _text(step.text), "refused": step.refused}
            for step in steps
        ],
    }


def _text(text: str) -> str:
    return wording.readable(wording.cut(text, _CHARACTERS))
