"""The task board, and one task in full, for the page."""

from collections.abc import Mapping

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.presentation import plain, task_words, wording
from agent_bridge.protocol import names
from agent_bridge.protocol.roster import Roster
from agent_bridge.tasks.records import Task, TaskEvent

from . import attachments, references
from .views import View

_NOTE_CHARACTERS = 120


def tasks(peer: LocalPeer, board: str | None, most: int) -> View:
    """Return the tasks of one board, or of all, with a column of at most `most` for each state."""
    return {
        "boards": peer.board.names(),
        "columns": [
            {"state": column.state, "count": column.total, "tasks": [_card(peer, task) for task in column.tasks]}
            for column in peer.board.columns(board, most)
        ],
    }


def task(peer: LocalPeer, token: str, task_id: str) -> View:
    """Return all of a task, with nothing cut."""
    found = peer.board.get(task_id)
    steps = sorted((*found.history, *found.ignored), key=lambda step: step.at)
    files: Mapping[str, str | None] = {
        "files": found.files_message if found.files else None,
        "resultFiles": found.result_files_message if found.result_files else None,
    }
    return _card(peer, found) | {
        "body": wording.readable(found.body),
        "note": wording.readable(found.note),
        "result": wording.readable(found.result),
        "source": found.source_role,
        "board": found.board,
        "thread": found.thread,
        "tags": found.tags,
        "moves": peer.board.allowed_moves(found.id),
        "steps": [_step(peer.roster(), step) for step in steps],
        **{
            key: attachments.listed(peer, next(peer.history.load([one])), token) if one else []
            for key, one in files.items()
        },
    }


def _card(peer: LocalPeer, one: Task) -> View:
    waiting_for = ", ".join(map(names.short, one.waiting_for))
    return {
        "id": names.short(one.id),
        "fullId": one.id,
        "state": one.state,
        "title": wording.escape(one.title),
        "note": wording.escape(wording.cut(one.note, _NOTE_CHARACTERS)),
        "priority": one.priority,
        "assignee": one.assignee_role,
        "due": one.due,
        "overdue": one.overdue,
        "waitingFor": waiting_for,
        "references": references.named_in(peer, waiting_for),
    }


def _step(roster: Roster, step: TaskEvent) -> View:
    to = plain.label(roster, step.assignee) if step.assignee else None
    words, text = task_words.of_step(step.event, plain.label(roster, step.by), to, step.text)
    return {"words": wording.escape(words), "at": step.at, "text": wording.readable(text), "refused": step.refused}
