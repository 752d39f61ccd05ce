"""Tasks as lines of output. What a peer wrote is always a quoted string."""

from collections.abc import Mapping, Sequence
from typing import Any

from agent_bridge.client import plain, wording
from agent_bridge.protocol import names
from agent_bridge.system import clock
from agent_bridge.tasks.records import Task, TaskEvent

from . import output

_STYLES = {"blocked": "red", "processing": "cyan", "complete": "green", "closed": "dim", "cancelled": "dim"}
_STEPS_SHOWN = 30


def standing(task: Task) -> str:
    assignee = task.assignee_role and plain.marked(task.assignee_role)
    parts = [f"{names.short(task.id)} {task.state}", assignee, "archived" if task.archived else None]
    parts.append((task.waiting_for and f"waits for {', '.join(map(names.short, task.waiting_for))}") or None)
    return " · ".join(filter(None, parts))


def line(task: Task) -> str:
    priority = "" if task.priority == "medium" else f" · {task.priority}"
    return output.styled(f"{standing(task)}{priority} · {wording.quote(task.title)}", _STYLES.get(task.state, ""))


def details(task: Task) -> list[str]:
    facts = [f"from {plain.marked(task.source_role)}", f"board {task.board}", *(f"#{tag}" for tag in task.tags)]
    facts += [f"due {task.due:%Y-%m-%d %H:%M} UTC"] if task.due else []
    facts += [f"after {', '.join(map(names.short, task.after))}"] if task.after else []
    steps = sorted((*task.history, *task.ignored), key=lambda step: step.at) if task.ignored else task.history
    earlier = [f"{len(steps) - _STEPS_SHOWN} earlier events are in --json"] * (len(steps) > _STEPS_SHOWN)
    return [
        line(task),
        " · ".join(facts),
        *([_quoted(task.body)] if task.body else []),
        *earlier,
        *map(_step, steps[-_STEPS_SHOWN:]),
    ]


def board(columns: Mapping[str, Sequence[Task]], most: int) -> list[Any]:
    if not (columns and output.on_terminal()):
        return [text for tasks in columns.values() for text in (*map(line, tasks), *(["…"] * (len(tasks) == most)))]
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(*columns, box=box.SIMPLE_HEAD)
    cards = (
        [
            Text.assemble(
                (wording.escape(t.title), "bold"),
                (f"\n{names.short(t.id)}\n{t.priority} {plain.marked(t.assignee_role or '')}\n", "dim"),
            )
            for t in tasks
        ]
        for tasks in columns.values()
    )
    table.add_row(*(Text("\n").join(column) for column in cards))
    return [table]


def counts(by_name: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in by_name.items())


def _step(step: TaskEvent) -> str:
    text = f"  {step.event} by {plain.marked(step.role)}, {wording.ago(clock.now_ms() - clock.to_ms(step.at))}"
    return (
        text
        + (f", ignored ({step.refused})" if step.refused else "")
        + (f": {_quoted(step.text)}" if step.text else "")
    )


def _quoted(text: str) -> str:
    rest = len(text) - plain.MAX_BODY
    return wording.quote(text[: plain.MAX_BODY]) + (f"…[+{rest} characters cut; --json has them]" if rest > 0 else "")
