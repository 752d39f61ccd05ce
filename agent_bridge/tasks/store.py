"""The tasks' tables in the journal: the events, and each task as they were last folded."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator

from agent_bridge.client.folder import Home

from . import events
from .events import PRIORITIES, Event, Signed
from .lifecycle import DONE, OPEN, State, Step

MIGRATIONS = (
    """
    CREATE TABLE task_events (
        id TEXT NOT NULL UNIQUE, task TEXT NOT NULL, seq INTEGER,
        message TEXT,  -- the one that brought it. NULL if another peer passed it on
        signature TEXT NOT NULL, payload TEXT NOT NULL
    );
    CREATE INDEX task_events_by_task ON task_events (task);
    CREATE INDEX task_events_unsent ON task_events (message) WHERE seq IS NULL;
    CREATE TABLE tasks (
        id TEXT PRIMARY KEY, state TEXT NOT NULL, board TEXT NOT NULL, priority TEXT NOT NULL,
        source TEXT NOT NULL, assignee TEXT, tags TEXT NOT NULL, archived INTEGER NOT NULL,
        urgency INTEGER NOT NULL,  -- open tasks by priority and then the oldest, and after them the latest of the rest
        changed INTEGER NOT NULL,  -- counts up with each change to any task
        folded TEXT NOT NULL
    );
    CREATE INDEX tasks_by_urgency ON tasks (archived, urgency, id);
    CREATE INDEX tasks_by_state ON tasks (state, assignee);
    CREATE INDEX tasks_by_change ON tasks (changed);
    CREATE TABLE task_links (after TEXT NOT NULL, task TEXT NOT NULL, PRIMARY KEY (after, task)) WITHOUT ROWID;
    CREATE INDEX task_links_by_task ON task_links (task);
    CREATE TABLE task_waits (task TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE findings (
        key TEXT PRIMARY KEY, condition TEXT NOT NULL, alert INTEGER NOT NULL, text TEXT NOT NULL,
        since INTEGER NOT NULL
    ) WITHOUT ROWID;
    CREATE TABLE probes (
        peer TEXT PRIMARY KEY, message TEXT NOT NULL, sent_at INTEGER NOT NULL,
        pending INTEGER NOT NULL DEFAULT 1,
        contact_at INTEGER,  -- when the peer was first seen at the relay with this still unanswered
        answered_at INTEGER, unread INTEGER NOT NULL DEFAULT 0, unread_age INTEGER NOT NULL DEFAULT 0
    ) WITHOUT ROWID;
    CREATE TABLE troubles (peer TEXT PRIMARY KEY, pattern TEXT NOT NULL, message TEXT NOT NULL, at INTEGER NOT NULL)
    """,
    # What is stored already keeps its effect, so that an upgrade changes no board.
    """
    ALTER TABLE task_events ADD COLUMN self_appointed INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE task_events ADD COLUMN request TEXT;
    CREATE TABLE task_unconfirmed (task TEXT PRIMARY KEY) WITHOUT ROWID
    """,
)
IS_CONFIRMED = "id NOT IN (SELECT task FROM task_unconfirmed)"
IS_OPEN = f"state IN {OPEN}"
# Past any time in milliseconds.
_BAND = 2**48


class Store:
    def __init__(self, home: Home) -> None:
        self.db = home.journal.db
        self.db.migrate("tasks", MIGRATIONS)

    def add(self, event: Event, signed: Signed, message: str | None) -> bool:
        return self.db.insert(
            "task_events",
            id=event.id,
            task=event.task,
            message=message,
            self_appointed=event.self_appointed,
            **signed._asdict(),
        )

    def is_confirmed(self, task_id: str) -> bool:
        """Return whether this peer has the task from its source or the host.

        Any other peer that passes a task on could have left out an event, such as its `cancel`.
        """
        return self.db.row("SELECT 1 FROM task_unconfirmed WHERE task = ?", task_id) is None

    def signed(self, task: str) -> list[Signed]:
        sql = "SELECT seq, signature, payload FROM task_events WHERE task = ? ORDER BY rowid"
        return [Signed(*row) for row in self.db.rows(sql, task)]

    def events(self, task: str) -> list[Event]:
        sql = "SELECT self_appointed, seq, signature, payload FROM task_events WHERE task = ? ORDER BY rowid"
        rows = self.db.rows(sql, task)
        return [events.read(Signed(*row[1:]))._replace(self_appointed=bool(row[0])) for row in rows]

    def save(self, task_id: str, task: State | None) -> None:
        db = self.db
        db.run("DELETE FROM task_links WHERE task = ?", task_id)
        if task is None:
            db.run("DELETE FROM tasks WHERE id = ?", task_id)
            return
        is_open = task.state in OPEN
        urgency = PRIORITIES.index(task.priority) * _BAND + task.created_at if is_open else 5 * _BAND - task.since
        db.run(
            "INSERT OR REPLACE INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(task.id, task.state, task.board, task.priority, task.source, task.assignee, f" {' '.join(task.tags)} "),
            *(task.archived, urgency, self.last_change() + 1, json.dumps(task._asdict())),
        )
        for after, _ in task.after:
            db.insert("task_links", after=after, task=task.id)

    def get(self, task_id: str) -> State | None:
        return next(iter(self.select("id = ?", task_id)), None)

    def select(self, condition: str, *values: object, most: int = -1, order: str = "urgency, id") -> list[State]:
        sql = f"SELECT folded FROM tasks WHERE {condition} ORDER BY {order} LIMIT ?"
        return list(map(_thawed, self.db.column(sql, *values, most)))

    def count(self, condition: str, *values: object) -> int:
        return int(self.db.value(f"SELECT count(*) FROM tasks WHERE {condition}", *values))

    def tally(self, column: str, condition: str, *values: object) -> Counter[str]:
        sql = f"SELECT {column}, count(*) FROM tasks WHERE {condition} GROUP BY 1"
        return Counter({row[0]: row[1] for row in self.db.rows(sql, *values)})

    def last_change(self) -> int:
        return self.db.value("SELECT max(changed) FROM tasks") or 0

    def dependents(self, task_id: str) -> list[str]:
        return self.db.column("SELECT task FROM task_links WHERE after = ?", task_id)

    def waiting_for(self, task: State) -> list[str]:
        """A task that this peer does not hold was done before it joined."""
        if task.state not in OPEN:
            return []
        states = {after: self.db.value("SELECT state FROM tasks WHERE id = ?", after) for after, _ in task.after}
        unmet = [(after, at) for after, at in task.after if states[after] not in (None, *DONE)]
        # Two peers can each add half of a cycle at the same moment. Its newest link then counts for nothing.
        return [after for after, at in unmet if not self._has_cycle(task.id, after, (at, task.id))]

    def cancelled_links(self, task: State) -> list[str]:
        return [other.id for other in self._held(task.after) if other.state == "cancelled" and task.state in OPEN]

    def released_at(self, task: State) -> int:
        """When the last of those that it waited for was completed."""
        done = (step for other in self._held(task.after) for step in other.steps if step.verb == "complete")
        return max((step.at for step in done if not step.refused), default=0)

    def reaches(self, start: str, goal: str) -> bool:
        """Whether `start` is `goal` or comes after it, however indirectly."""
        sql = (
            "WITH RECURSIVE chain (id) AS (VALUES (?) UNION SELECT after FROM task_links JOIN chain ON task = chain.id)"
            " SELECT 1 FROM chain WHERE id = ?"
        )
        return self.db.row(sql, start, goal) is not None

    def _has_cycle(self, task: str, after: str, newer_than: tuple[int, str]) -> bool:
        if not (self.dependents(task) and self.reaches(after, task)):
            return False
        reached = [after]
        for other in filter(None, map(self.get, reached)):
            reached += [one for one, at in other.after if (at, other.id) < newer_than and one not in reached]
        return task in reached

    def _held(self, links: Iterable[tuple[str, int]]) -> Iterator[State]:
        return filter(None, (self.get(after) for after, _ in links))


def _thawed(folded: str) -> State:
    task = State(**json.loads(folded))
    return task._replace(
        tags=tuple(task.tags),
        after=tuple((after, at) for after, at in task.after),
        assignees=tuple(task.assignees),
        breach=task.breach and (task.breach[0], task.breach[1]),
        steps=tuple(Step(*step) for step in task.steps),
    )
