"""Counting tasks, in the shapes that `Tasks.boards` and `Tasks.stats` return."""

import statistics
from typing import Any

from agent_bridge.presentation import plain
from agent_bridge.protocol.roster import Roster

from .lifecycle import DONE, OPEN, TaskState
from .store import Store, TaskFilter

_TASKS_IN_MEDIAN = 1000


def by_board(store: Store) -> dict[str, dict[str, int]]:
    """Return how many tasks each board has in each state, apart from the archived ones."""
    boards = {*store.log.declared_boards(), *store.count_by_board(TaskFilter(archived=False))}
    return {board: dict(store.count_by_state(TaskFilter(board=board, archived=False))) for board in sorted(boards)}


def stats(store: Store, roster: Roster, board: str | None) -> dict[str, Any]:
    """Return the counts of one board, or of all."""
    by_state = store.count_by_state(TaskFilter(board=board))
    open_tasks = TaskFilter(OPEN, board=board)
    by_assignee = store.count_by_assignee(open_tasks)
    return {
        "total": by_state.total(),
        "open": sum(by_state[state] for state in OPEN),
        "states": {state.value: by_state[state] for state in TaskState if by_state[state]},
        "open_by_priority": dict(store.count_by_priority(open_tasks)),
        "open_by_assignee": {plain.label(roster, peer): count for peer, count in by_assignee.items()},
        "median_seconds_to_complete": _median_seconds_to_complete(store, board),
    }


def _median_seconds_to_complete(store: Store, board: str | None) -> float | None:
    spans = []
    for task in store.matching(TaskFilter(DONE, board=board), most=_TASKS_IN_MEDIAN):
        if completion := task.last_step("complete"):
            spans.append(completion.at - task.created_at)
    return round(statistics.median(spans) / 1000, 1) if spans else None
