"""Each task as it was last folded, and the links between tasks."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.tasks.events import PRIORITIES, Event
from agent_bridge.tasks.lifecycle import DONE, HELD, OPEN, FoldedTask, Link, MissedDeadline, Step, TaskState

from .event_log import EventLog
from .schema import MIGRATIONS

# This is past any time in milliseconds, so a multiple of it plus a time sorts by the multiple first.
_URGENCY_BAND = 2**48
_FINISHED_BAND = 5
_LARGEST_LIMIT = 2**62


class TaskFilter(NamedTuple):
    """Which tasks are meant. A field that is None lets every task through."""

    states: Sequence[TaskState] | None = None
    board: str | None = None
    priority: str | None = None
    tag: str | None = None
    assignees: Sequence[str] | None = None
    archived: bool | None = None
    only_confirmed: bool = False
    only_linked: bool = False
    """Only the tasks that are to come after others."""


class Store:
    """Owns the SQL on the board, and through `log` that on its events.

    Any thread may call it. A call inside a journal transaction is part of it.
    """

    def __init__(self, peer_dir: PeerDir) -> None:
        self.peer_dir = peer_dir
        self._db = peer_dir.journal.tables_of("tasks", MIGRATIONS)
        self.log = EventLog(self._db)

    def events(self, task_id: str) -> list[Event]:
        return self.log.of_task(task_id)

    def save(self, task_id: str, task: FoldedTask | None) -> None:
        """Replace a task and its links. None deletes it."""
        changed = self.last_change() + 1
        self._db.run("DELETE FROM task_links WHERE task = ?", task_id)
        self._db.run("DELETE FROM tasks WHERE id = ?", task_id)
        if task is None:
            return
        self._db.insert(
            "tasks",
            id=task.id,
            state=task.state,
            board=task.board,
            priority=task.priority,
            source=task.source,
            assignee=task.assignee,
            tags=f" {' '.join(task.tags)} ",
            archived=task.archived,
            urgency=_urgency(task),
            changed=changed,
            folded=json.dumps(task._asdict()),
        )
        for link in task.after:
            self._db.insert("task_links", after=link.task, task=task.id)

    # Finding tasks.

    def get(self, task_id: str) -> FoldedTask | None:
        return next(iter(self._select("id = ?", task_id)), None)

    def with_id_prefix(self, prefix: str, most: int) -> list[FoldedTask]:
        return self._select("id >= ? AND id < ? ORDER BY id LIMIT ?", prefix, prefix + "~", most)

    def matching(self, wanted: TaskFilter, most: int | None = None) -> list[FoldedTask]:
        """Return the open tasks by priority and age, and then the rest, the newest first."""
        condition, values = _condition(wanted)
        limit = _LARGEST_LIMIT if most is None else min(most, _LARGEST_LIMIT)
        return self._select(f"{condition} ORDER BY urgency, id LIMIT ?", *values, limit)

    def overdue(self, now: int) -> list[FoldedTask]:
        condition, values = _condition(TaskFilter(OPEN))
        may_be_late = "(json_extract(folded, '$.due') < ? OR json_extract(folded, '$.breach') IS NOT NULL)"
        found = self._select(f"{condition} AND {may_be_late} ORDER BY urgency, id", *values, now)
        return [task for task in found if task.overdue(now)]

    def held_by(self, assignee: str) -> list[FoldedTask]:
        """Return the confirmed tasks that a peer has to work on."""
        return self.matching(TaskFilter(HELD, assignees=[assignee], only_confirmed=True))

    def ids_to_share(self, involving: str | None) -> list[str]:
        """Return the tasks that a new peer needs: those not closed or cancelled, and those that they come after.

        With `involving`, only those of which that peer is the source or the assignee count.
        """
        condition, values = _condition(TaskFilter((*OPEN, TaskState.COMPLETE)))
        sql = (
            f"WITH live AS (SELECT id FROM tasks WHERE {condition} AND ifnull(?, source) IN (source, assignee))"
            " SELECT id FROM live UNION SELECT after FROM task_links WHERE task IN live"
        )
        return self._db.column(sql, *values, involving)

    def last_change(self) -> int:
        """Return a number that goes up whenever a task is saved. It is zero on a board that has never had one."""
        return self._db.value("SELECT max(changed) FROM tasks") or 0

    def changed_after(self, change: int) -> list[FoldedTask]:
        return self._select("changed > ? ORDER BY changed", min(change, _LARGEST_LIMIT))

    # Counting them.

    def count(self, wanted: TaskFilter) -> int:
        condition, values = _condition(wanted)
        return int(self._db.value(f"SELECT count(*) FROM tasks WHERE {condition}", *values))

    def count_by_state(self, wanted: TaskFilter) -> Counter[str]:
        return self._count_by("state", wanted)

    def count_by_board(self, wanted: TaskFilter) -> Counter[str]:
        return self._count_by("board", wanted)

    def count_by_priority(self, wanted: TaskFilter) -> Counter[str]:
        return self._count_by("priority", wanted)

    def count_by_assignee(self, wanted: TaskFilter) -> Counter[str]:
        """Return how many tasks each peer has. Those without an assignee are left out."""
        return self._count_by("assignee", wanted)

    # Confirmation. A peer that passes a task on could leave out an event, such as its `cancel`. So a task counts as
    # confirmed only once it has come from its source or the host.

    def is_confirmed(self, task_id: str) -> bool:
        return self._db.row("SELECT 1 FROM task_unconfirmed WHERE task = ?", task_id) is None

    def mark_unconfirmed(self, task_id: str) -> None:
        self._db.insert("task_unconfirmed", task=task_id)

    def confirm(self, task_id: str) -> bool:
        """Confirm a task, and return whether it was unconfirmed."""
        return self._db.run("DELETE FROM task_unconfirmed WHERE task = ?", task_id) > 0

    # Links.

    def dependents(self, task_id: str) -> list[str]:
        """Return the tasks that are linked to come after this one."""
        return self._db.column("SELECT task FROM task_links WHERE after = ?", task_id)

    def waiting_for(self, task: FoldedTask) -> list[str]:
        """Return the linked tasks that keep a task from starting."""
        if task.state not in OPEN:
            return []
        unmet = [link for link in task.after if self._is_unfinished(link.task)]
        # Two peers can each add half of a cycle at the same moment. Its newest link then counts for nothing.
        return [link.task for link in unmet if not self._is_newest_of_a_cycle(task.id, link)]

    def cancelled_links(self, task: FoldedTask) -> list[str]:
        """Return the cancelled tasks that an open task is waiting for."""
        if task.state not in OPEN:
            return []
        return [other.id for other in self._linked_tasks(task) if other.state is TaskState.CANCELLED]

    def released_at(self, task: FoldedTask) -> int:
        """Return when the last of the tasks that this one waited for was completed, or zero."""
        completions = [other.last_step("complete") for other in self._linked_tasks(task)]
        return max((step.at for step in completions if step), default=0)

    def reaches(self, start: str, goal: str) -> bool:
        """Tell whether `start` is `goal` or comes after it, however indirectly."""
        sql = (
            "WITH RECURSIVE chain (id) AS (VALUES (?) UNION SELECT after FROM task_links JOIN chain ON task = chain.id)"
            " SELECT 1 FROM chain WHERE id = ?"
        )
        return self._db.row(sql, start, goal) is not None

    def mark_waiting(self, task_id: str) -> None:
        """Record that one of this peer's tasks is held up by others, so that it can be told when that is over."""
        self._db.insert("task_waits", task=task_id)

    def clear_waiting(self, task_id: str) -> bool:
        """Undo `mark_waiting`, and return whether the task was marked."""
        return self._db.run("DELETE FROM task_waits WHERE task = ?", task_id) > 0

    def _is_unfinished(self, task_id: str) -> bool:
        # A task that this peer does not hold was done before it joined.
        return self._db.value("SELECT state FROM tasks WHERE id = ?", task_id) not in (None, *DONE)

    def _is_newest_of_a_cycle(self, task_id: str, link: Link) -> bool:
        """Tell whether older links alone lead from this link back to its own task."""
        if not (self.dependents(task_id) and self.reaches(link.task, task_id)):
            return False
        reached = {link.task}
        unvisited = [link.task]
        while unvisited:
            other = self.get(unvisited.pop())
            if other is None:
                continue
            older = {one.task for one in other.after if (one.linked_at, other.id) < (link.linked_at, task_id)}
            unvisited += older - reached
            reached |= older
        return task_id in reached

    def _linked_tasks(self, task: FoldedTask) -> list[FoldedTask]:
        found = [self.get(link.task) for link in task.after]
        return [other for other in found if other]

    def _select(self, clauses: str, *values: object) -> list[FoldedTask]:
        stored = self._db.column(f"SELECT folded FROM tasks WHERE {clauses}", *values)
        return list(map(_from_json, stored))

    def _count_by(self, column: str, wanted: TaskFilter) -> Counter[str]:
        condition, values = _condition(wanted)
        rows = self._db.rows(f"SELECT {column}, count(*) FROM tasks WHERE {condition} GROUP BY 1", *values)
        return Counter({name: count for name, count in rows if name is not None})


def _condition(wanted: TaskFilter) -> tuple[str, list[object]]:
    conditions = ["1"]
    values: list[object] = []
    for column, value in (("archived", wanted.archived), ("board", wanted.board), ("priority", wanted.priority)):
        if value is not None:
            conditions.append(f"{column} = ?")
            values.append(value)
    for column, choices in (("state", wanted.states), ("assignee", wanted.assignees)):
        if choices is not None:
            places = ", ".join("?" * len(choices))
            conditions.append(f"{column} IN ({places})")
            values += choices
    if wanted.tag is not None:
        conditions.append("instr(tags, ?)")
        values.append(f" {wanted.tag} ")
    if wanted.only_confirmed:
        conditions.append("id NOT IN (SELECT task FROM task_unconfirmed)")
    if wanted.only_linked:
        conditions.append("id IN (SELECT task FROM task_links)")
    return " AND ".join(conditions), values


def _urgency(task: FoldedTask) -> int:
    if task.state in OPEN:
        return PRIORITIES.index(task.priority) * _URGENCY_BAND + task.created_at
    return _FINISHED_BAND * _URGENCY_BAND - task.since


def _from_json(stored: str) -> FoldedTask:
    """Read a task back, with the tuples and enums that JSON lacks."""
    task = FoldedTask(**json.loads(stored))
    steps = (Step(*step) for step in task.steps)
    return task._replace(
        tags=tuple(task.tags),
        after=tuple(map(Link._make, task.after)),
        state=TaskState(task.state),
        unblocks_to=task.unblocks_to and TaskState(task.unblocks_to),
        assignees=tuple(task.assignees),
        breach=task.breach and MissedDeadline._make(task.breach),
        steps=tuple(step._replace(state=TaskState(step.state)) for step in steps),
    )
