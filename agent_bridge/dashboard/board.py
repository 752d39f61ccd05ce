"""The task board and the coordinator's findings, for the page."""

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.presentation import wording
from agent_bridge.protocol import names
from agent_bridge.tasks.records import Task, TaskEvent

from .views import View

_TASKS_IN_A_COLUMN = 40
_STEPS_SHOWN = 20
_TEXT_CHARACTERS = 1000


def tasks(peer: LocalPeer, board: str | None) -> View:
    """Return the tasks of one board, or of all, with a column for each state."""
    return {
        "boards": peer.board.names(),
        "columns": [
            {"state": column.state, "count": column.total, "tasks": list(map(_task, column.tasks))}
            for column in peer.board.columns(board, _TASKS_IN_A_COLUMN)
        ],
    }


def health(peer: LocalPeer) -> View:
    """Return the coordinator's last report, with the findings that are open now."""
    report = peer.coordinator.current_health(is_fresh=False)
    return {
        "at": peer.coordinator.last_reported_at(),
        "findings": [vars(finding) | {"text": _text(finding.text)} for finding in report.findings],
        "peers": list(map(vars, report.peers)),
    }


def _task(task: Task) -> View:
    steps = sorted((*task.history, *task.ignored), key=lambda step: step.at)
    return {
        "id": names.short(task.id),
        "title": _text(task.title),
        "body": _text(task.body),
        "note": _text(task.note),
        "result": _text(task.result),
        "priority": task.priority,
        "source": task.source_role,
        "assignee": task.assignee_role,
        "tags": task.tags,
        "due": task.due,
        "waitingFor": list(map(names.short, task.waiting_for)),
        "steps": list(map(_step, steps[-_STEPS_SHOWN:])),
    }


def _step(step: TaskEvent) -> View:
    return {"event": step.event, "by": step.role, "at": step.at, "text": _text(step.text), "refused": step.refused}


def _text(text: str) -> str:
    return wording.readable(wording.cut(text, _TEXT_CHARACTERS))
