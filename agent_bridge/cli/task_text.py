"""Tasks as lines of output. What a peer wrote is always a quoted string."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agent_bridge.presentation import plain, wording
from agent_bridge.protocol import names
from agent_bridge.system import clock
from agent_bridge.tasks.records import Task, TaskEvent

from .output import styled

if TYPE_CHECKING:
    from rich.table import Table

_STYLES = {"blocked": "red", "processing": "cyan", "complete": "green", "closed": "dim", "cancelled": "dim"}
_EVENTS_SHOWN = 30


def status_line(task: Task) -> str:
    """Return a task's id, state and assignee."""
    parts = [f"{names.short(task.id)} {task.state}"]
    if task.assignee_role:
        parts.append(plain.marked(task.assignee_role))
    if task.overdue:
        parts.append(f"overdue: {task.overdue}")
    if task.archived:
        parts.append("archived")
    if task.waiting_for:
        parts.append(f"waits for {_short_ids(task.waiting_for)}")
    return " · ".join(parts)


def line(task: Task) -> str:
    """Return a task as one line of a list."""
    priority = "" if task.priority == "medium" else f" · {task.priority}"
    return styled(f"{status_line(task)}{priority} · {wording.quote(task.title)}", _STYLES.get(task.state, ""))


def details(task: Task) -> list[str]:
    """Return all of a task, with the end of its history."""
    facts = [f"from {plain.marked(task.source_role)}", f"board {task.board}", *(f"#{tag}" for tag in task.tags)]
    if task.thread:
        facts.append(f"thread {task.thread}")
    if task.due:
        facts.append(f"due {task.due:%Y-%m-%d %H:%M} UTC")
    if task.after:
        facts.append(f"after {_short_ids(task.after)}")
    lines = [line(task), " · ".join(facts)]
    if task.body:
        lines.append(_quoted(task.body))
    events = [*task.history, *task.ignored]
    if task.ignored:
        events.sort(key=lambda event: event.at)
    if len(events) > _EVENTS_SHOWN:
        lines.append(f"{len(events) - _EVENTS_SHOWN} earlier events are in --json")
    return lines + [_event_line(event) for event in events[-_EVENTS_SHOWN:]]


def file_lines(renderer: plain.Renderer, task: Task) -> list[str]:
    """Return the files of a task and of its result."""
    lines = []
    for heading, message_id, files in (
        ("files", task.files_message, task.files),
        ("result's files", task.result_files_message, task.result_files),
    ):
        if message_id:
            lines.append(f"{heading}: {names.short(message_id)}{'' if files else ', which this peer does not have'}")
            lines += renderer.file_lines(message_id, files)
    return lines


def board_lines(columns: Mapping[str, Sequence[Task]], most: int) -> list[str]:
    """Return the tasks of each state in turn, with an ellipsis after those of a state that may have more."""
    lines: list[str] = []
    for tasks in columns.values():
        lines += map(line, tasks)
        if len(tasks) == most:
            lines.append("…")
    return lines


def board_table(columns: Mapping[str, Sequence[Task]]) -> "Table":
    """Return a table for a terminal, with a column for each state."""
    # rich is slow to load, and output to a pipe needs none of it.
    from rich import box
    from rich.table import Table
    from rich.text import Text

    def cell(task: Task) -> Text:
        facts = f"\n{names.short(task.id)}\n{task.priority} {plain.marked(task.assignee_role or '')}\n"
        return Text.assemble((wording.escape(task.title), "bold"), (facts, "dim"))

    table = Table(*columns, box=box.SIMPLE_HEAD)
    table.add_row(*(Text("\n").join(map(cell, tasks)) for tasks in columns.values()))
    return table


def stats_lines(stats: Mapping[str, Any]) -> list[str]:
    """Return the result of `Tasks.stats`."""
    lines = [f"{stats['open']} open of {stats['total']}"]
    for key in ("states", "open_by_priority", "open_by_assignee"):
        if stats[key]:
            lines.append(f"{key.replace('_', ' ')}: {counts(stats[key])}")
    seconds = stats["median_seconds_to_complete"]
    if seconds is not None:
        lines.append(f"median time to complete: {wording.span(seconds * 1000)}")
    return lines


def counts(by_name: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in by_name.items())


def _event_line(event: TaskEvent) -> str:
    age = wording.ago(clock.now_ms() - clock.to_ms(event.at))
    text = f"  {event.event} by {plain.marked(event.role)}, {age}"
    if event.refused:
        text += f", ignored ({event.refused})"
    return f"{text}: {_quoted(event.text)}" if event.text else text


def _short_ids(ids: Sequence[str]) -> str:
    return ", ".join(map(names.short, ids))


def _quoted(text: str) -> str:
    shown = wording.quote(text[: plain.MAX_BODY])
    rest = len(text) - plain.MAX_BODY
    return f"{shown}…[+{rest} characters cut; --json has them]" if rest > 0 else shown
