"""task: create, move and look at tasks."""

from datetime import datetime, timedelta
from typing import Annotated, Any

from typer import Argument, Option, Typer

from agent_bridge.client import wording
from agent_bridge.client.guards import consent
from agent_bridge.client.json_text import fields_of
from agent_bridge.integrations import agent
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError, TimedOut
from agent_bridge.tasks.appointment import is_appointed
from agent_bridge.tasks.board import Tasks
from agent_bridge.tasks.lifecycle import STATES
from agent_bridge.tasks.records import Task

from . import output, task_text
from .shared import Timeout, duration, home_of, open_bridge, outgoing_body

task = Typer(name="task", help="Hand work to another agent, and track it.")

Id = Annotated[str, Argument(metavar="ID", help="The task's id.")]
Body = Annotated[str | None, Option(help="What exactly is to be done.")]
BodyFile = Annotated[str | None, Option(help="Read the body from a file; - is stdin.")]
Priority = Annotated[str | None, Option(help="urgent, high, medium or low.")]
Tags = Annotated[list[str] | None, Option(help="May be repeated.")]
Due = Annotated[str | None, Option(help="A span such as 4h, or a date or time such as 2031-01-31T17:00.")]
Board = Annotated[str | None, Option(help="A board's name.")]
After = Annotated[list[str] | None, Option(metavar="TASK", help="Wait for this task. May be repeated.")]
Reason = Annotated[str, Option(help="Why.")]
Most = Annotated[int, Option("--n", "-n", min=1, help="How many at most.")]


@task.command()
def create(
    title: Annotated[str, Option(help="One line.")],
    body: Body = None,
    body_file: BodyFile = None,
    to: Annotated[str | None, Option(help="The assignee. Without it, a coordinator routes the task.")] = None,
    priority: Priority = None,
    after: After = None,
    tag: Tags = None,
    due: Due = None,
    board: Board = None,
) -> None:
    """Create a task."""
    text, bridge = _text(body, body_file) or "", open_bridge()
    made = bridge.tasks.create(
        title,
        text,
        to=to,
        priority=priority or "medium",
        after=after or (),
        tags=tag or (),
        due=_due(due),
        board=board or "main",
    )
    home, warnings = home_of(bridge), []
    if not made.assignee and not any(is_appointed(home, member) for member in home.roster().present):
        line = home.command(f"task assign {names.short(made.id)} --to PEER")
        warnings.append(f"There is no coordinator to route it. Assign it with: {line}")
    _show_move(made, [*warnings, *bridge.tasks.cautions(made)])


@task.command()
def ack(task_id: Id) -> None:
    """Say that you have seen a task that is assigned to you."""
    _show_move(_tasks().ack(task_id))


@task.command()
def start(task_id: Id) -> None:
    """Say that you are working on a task that you have acknowledged."""
    _show_move(_tasks().start(task_id))


@task.command()
def complete(
    task_id: Id,
    result: Annotated[str | None, Option(help="What came of it.")] = None,
    result_file: Annotated[str | None, Option(help="Read the result from a file; - is stdin.")] = None,
) -> None:
    """Say that a task that you started is done."""
    _show_move(_tasks().complete(task_id, _text(result, result_file, "--result") or ""))


@task.command()
def close(task_id: Id) -> None:
    """Accept a complete task of which you are the source."""
    _show_move(_tasks().close(task_id))


@task.command()
def block(task_id: Id, reason: Reason = "") -> None:
    """Say that a task cannot go on. Its deadlines stop."""
    _show_move(_tasks().block(task_id, reason))


@task.command()
def unblock(task_id: Id, reason: Reason = "") -> None:
    """Put a blocked task back where it was."""
    _show_move(_tasks().unblock(task_id, reason))


@task.command()
def comment(
    task_id: Id,
    text: Annotated[str | None, Argument(metavar="[TEXT]")] = None,
    body: Annotated[str | None, Option(help="The same as TEXT.")] = None,
    body_file: BodyFile = None,
) -> None:
    """Add to a task's history. It wakes nobody."""
    if text is not None and body is not None:
        raise BridgeError("usage", "The comment is given twice.", "Give TEXT or --body.")
    _show_move(_tasks().comment(task_id, _text(body if text is None else text, body_file) or ""))


@task.command()
def assign(task_id: Id, to: Annotated[str, Option(help="A role or a peer id.")]) -> None:
    """Give a task to a peer. One that had it is told to stop."""
    tasks = _tasks()
    _show_move(moved := tasks.assign(task_id, to), tasks.cautions(moved))


@task.command()
def update(
    task_id: Id,
    title: Annotated[str | None, Option(help="One line.")] = None,
    body: Body = None,
    body_file: BodyFile = None,
    priority: Priority = None,
    tag: Tags = None,
    due: Due = None,
    board: Board = None,
) -> None:
    """Change an open task. --tag replaces its tags, and an empty --tag or --due takes those away."""
    text = _text(body, body_file)
    _show_move(
        _tasks().update(task_id, title=title, body=text, priority=priority, tags=tag, due=_due(due), board=board)
    )


@task.command()
def link(
    task_id: Id, after: After = None, remove: Annotated[bool, Option("--remove", help="Wait no longer.")] = False
) -> None:
    """Make a task wait for others."""
    _show_move(_tasks().link(task_id, after or (), remove=remove))


@task.command()
def archive(task_id: Id) -> None:
    """Take a finished task off the board."""
    _show_move(_tasks().archive(task_id))


@task.command()
def cancel(task_id: Id, reason: Reason = "") -> None:
    """Call a task off. Its assignee is told to stop."""
    _show_move(_tasks().cancel(task_id, reason))


@task.command()
def show(task_id: Id) -> None:
    """Show a task and its history."""
    tasks = _tasks()
    output.show(fields_of(found := tasks.get(task_id)), task_text.details(found), tasks.cautions())


@task.command("list")
def list_tasks(
    board: Board = None,
    state: Annotated[str | None, Option(help="One state, or open.")] = None,
    assignee: Annotated[str | None, Option(help="A role or a peer id.")] = None,
    mine: Annotated[bool, Option("--mine", help="Those assigned to this peer.")] = False,
    priority: Priority = None,
    tag: Annotated[str | None, Option(help="Those with this tag.")] = None,
    archived: Annotated[bool, Option("--archived", help="The archived ones instead.")] = False,
    n: Most = 100,
) -> None:
    """List tasks: the open ones by priority, then the rest."""
    tasks = (bridge := open_bridge()).tasks
    holder = bridge.peer_id if mine else assignee
    found = tasks.list(
        board=board, state=state, assignee=holder, priority=priority, tag=tag, archived=archived, n=n + 1
    )
    lines = [*map(task_text.line, found[:n]), *(["There are more. Raise --n, or filter."] * (len(found) > n))]
    output.show({"tasks": found[:n], "more": len(found) > n}, lines or ["No tasks."], tasks.cautions())


@task.command("board")
def show_board(board: Board = None, n: Most = 20) -> None:
    """Show the tasks by state, --n of each."""
    tasks = _tasks()
    counts = tasks.stats(board)["states"]
    columns = {state: tasks.list(board=board, state=state, n=n) for state in STATES if state in counts}
    lines: list[Any] = task_text.board({state: found for state, found in columns.items() if found}, n)
    output.show({"board": board, "columns": columns}, lines or ["No tasks."], tasks.cautions())


@task.command()
def boards(new: Annotated[str | None, Option(metavar="NAME", help="Make an empty board first.")] = None) -> None:
    """List the boards."""
    found = _tasks().boards(new)
    lines = [f"{name}: {task_text.counts(states) or 'empty'}" for name, states in found.items()]
    output.show(
        {"boards": [{"name": name, "states": states} for name, states in found.items()]}, lines or ["No boards."]
    )


@task.command()
def stats(board: Board = None) -> None:
    """Count the tasks."""
    found = _tasks().stats(board)
    lines = [f"{found['open']} open of {found['total']}"]
    lines += (f"{k.replace('_', ' ')}: {task_text.counts(v)}" for k, v in found.items() if v and isinstance(v, dict))
    if (seconds := found["median_seconds_to_complete"]) is not None:
        lines.append(f"median time to complete: {wording.span(seconds * 1000)}")
    output.show(found, lines)


@task.command()
def watch(
    timeout: Timeout = None,
    since: Annotated[int | None, Option(min=0, help="The `since` of the last call's JSON, to miss nothing.")] = None,
) -> None:
    """Print tasks as they change, until none has for --timeout. With --json, it returns at the first change."""
    tasks, patience, shown = _tasks(), agent.default_timeout() if timeout is None else timeout, False
    while not (shown and output.invocation.json):
        try:
            changed, since = tasks.watch(patience, since=since)
        except TimedOut:
            if shown:
                return
            raise
        output.show({"tasks": changed, "since": since}, list(map(task_text.line, changed)))
        shown = True


@task.command()
def wait(task_id: Id, timeout: Timeout = None) -> None:
    """Block until a task is complete, and print its result. It exits 1 if the task is cancelled or blocked."""
    ended = _tasks().wait(task_id, agent.default_timeout() if timeout is None else timeout)
    if ended.state in ("cancelled", "blocked"):
        why = f": {wording.quote(wording.cut(ended.note, 700))}" if ended.note else "."
        fix = "Unblock, assign or cancel it." if ended.state == "blocked" else "Do not wait for it."
        raise BridgeError(f"task_{ended.state}", f"{names.short(ended.id)} is {ended.state}{why}", fix)
    output.show(fields_of(ended), [task_text.line(ended), *([wording.quote(ended.result)] if ended.result else [])])


def _tasks() -> Tasks:
    return open_bridge().tasks


def _show_move(moved: Task, warnings: list[str] | None = None) -> None:
    output.show(fields_of(moved) | {"warnings": warnings or []}, [task_text.standing(moved)], warnings or ())


def _text(text: str | None, file: str | None, flag: str = "--body") -> str | None:
    given = outgoing_body(text, file, flag)
    if given is None or isinstance(given, str):
        return given
    return consent.text_for_everyone(home_of(open_bridge()), given)


def _due(typed: str | None) -> datetime | timedelta | None:
    if not typed:
        return None if typed is None else timedelta(0)
    try:
        moment = datetime.fromisoformat(typed.strip())
    except ValueError:
        return duration("--due", typed)
    # A day alone means by the end of it.
    return moment if ":" in typed or "T" in typed else moment.replace(hour=23, minute=59)
