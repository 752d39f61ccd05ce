"""The table of the task events that this peer holds."""

from typing import NamedTuple

from agent_bridge.system.database import Database
from agent_bridge.tasks import events
from agent_bridge.tasks.events import BOARD_PREFIX, Event, Signed


class Unsent(NamedTuple):
    """One of this peer's own events that has no place in the relay's order yet."""

    id: str
    task: str
    message: str
    signed: Signed


class EventLog:
    """Owns the SQL on events. Get one from `Store`. Any thread may call it."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, event: Event, signed: Signed, message_id: str | None) -> bool:
        """Store an event, and return whether it is new. It has no `message_id` if another peer passed it on."""
        return self._db.insert(
            "task_events",
            id=event.id,
            task=event.task,
            message=message_id,
            self_appointed=event.self_appointed,
            **signed._asdict(),
        )

    def remove(self, event_id: str) -> None:
        self._db.run("DELETE FROM task_events WHERE id = ?", event_id)

    def of_task(self, task_id: str) -> list[Event]:
        """Return a task's events in the order in which they were stored."""
        sql = "SELECT self_appointed, seq, signature, payload FROM task_events WHERE task = ? ORDER BY rowid"
        return [
            events.read(Signed(*signed))._replace(self_appointed=bool(self_appointed))
            for self_appointed, *signed in self._db.rows(sql, task_id)
        ]

    def signed_of_task(self, task_id: str) -> list[Signed]:
        sql = "SELECT seq, signature, payload FROM task_events WHERE task = ? ORDER BY rowid"
        return [Signed(*row) for row in self._db.rows(sql, task_id)]

    def declared_boards(self) -> list[str]:
        """Return the boards that were made empty, and not just by naming them in a task."""
        subjects = self._db.column("SELECT task FROM task_events WHERE task GLOB ?", f"{BOARD_PREFIX}*")
        return [subject.removeprefix(BOARD_PREFIX) for subject in subjects]

    # The messages that carry events.

    def message_of(self, event_id: str) -> str | None:
        message_id: str | None = self._db.value("SELECT message FROM task_events WHERE id = ?", event_id)
        return message_id

    def messages_of_task(self, task_id: str) -> dict[str, str]:
        """Return the message of each of a task's events that came straight from its author, by the event's id."""
        rows = self._db.rows("SELECT id, message FROM task_events WHERE task = ? AND message IS NOT NULL", task_id)
        return {row["id"]: row["message"] for row in rows}

    def set_message(self, event_id: str, message_id: str) -> None:
        self._db.run("UPDATE task_events SET message = ? WHERE id = ?", message_id, event_id)

    # This peer's own events, until the relay has them.

    def messages_of_unsent(self) -> list[str]:
        sql = "SELECT message FROM task_events INDEXED BY task_events_unsent WHERE seq IS NULL AND message IS NOT NULL"
        return self._db.column(sql)

    def unsent_in(self, message_id: str) -> list[Unsent]:
        sql = "SELECT id, task, signature, payload FROM task_events WHERE seq IS NULL AND message = ? ORDER BY rowid"
        return [
            Unsent(row["id"], row["task"], message_id, Signed(None, row["signature"], row["payload"]))
            for row in self._db.rows(sql, message_id)
        ]

    def has_unsent(self) -> bool:
        return self._db.row("SELECT 1 FROM task_events WHERE seq IS NULL LIMIT 1") is not None

    def is_relayed(self, event_id: str) -> bool:
        return self._db.row("SELECT 1 FROM task_events WHERE id = ? AND seq", event_id) is not None

    def set_seq(self, event_id: str, seq: int) -> None:
        self._db.run("UPDATE task_events SET seq = ? WHERE id = ?", seq, event_id)

    def set_request(self, event_id: str, request: str) -> None:
        """Record a digest of how an event was asked for, by which `unsent_for_request` finds it."""
        self._db.run("UPDATE task_events SET request = ? WHERE id = ?", request, event_id)

    def unsent_for_request(self, request: str) -> Event | None:
        """Return the unsent event with this digest, unless this peer has made a later move on the same task."""
        row = self._db.row(
            "SELECT seq, signature, payload FROM task_events AS saved INDEXED BY task_events_unsent"
            " WHERE seq IS NULL AND request = ? AND NOT EXISTS"
            " (SELECT 1 FROM task_events WHERE task = saved.task AND seq IS NULL AND rowid > saved.rowid)",
            request,
        )
        return events.read(Signed(*row)) if row else None
