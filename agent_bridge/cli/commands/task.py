"""Hand work to another agent, and track it."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated

from typer import Argument, Option

from agent_bridge.cli import task_text
from agent_bridge.cli.arguments import Timeout, duration
from agent_bridge.cli.bodies import outgoing_body
from agent_bridge.cli.invocation import Invocation
from agent_bridge.coding_agents import listening
from agent_bridge.presentation import plain, wording
from agent_bridge.presentation.json_text import fields_of
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError, TimedOut
from agent_bridge.tasks.records import Task

_NOTE_CHARACTERS = 700
# The states in which `task wait` ends without a result, and what to do then.
_FIXES = {"cancelled": "Do not wait for it.", "blocked": "Unblock, assign or cancel it."}

Id = Annotated[str, Argument(metavar="ID", help="The task's id.")]
Body = Annotated[str | None, Option(help="What exactly is to be done.")]
BodyFile = Annotated[str | None, Option(help="Read the body from a file; - is stdin.")]
Priority = Annotated[str | None, Option(help="urgent, high, medium or low.")]
Tags = Annotated[list[str] | None, Option(help="May be repeated.")]
Due = Annotated[str | None, Option(help="A span such as 4h, or a date or time such as 2031-01-31T17:00.")]
Board = Annotated[str | None, Option(help="A board's name.")]
After = Annotated[list[str] | None, Option(metavar="TASK", help="Wait for this task. May be repeated.")]
Reason = Annotated[str, Option(help="Why.")]
Files = Annotated[list[str] | None, Option("--file", help="Attach a file or a folder. May be repeated.")]
Redact = Annotated[bool, Option("--redact", help="Mask secrets in the files instead of refusing them.")]
Most = Annotated[int, Option("--n", "-n", min=1, help="How many at most.")]


def create(
    call: Invocation,
    title: Annotated[str, Option(help="One line.")],
    body: Body = None,
    body_file: BodyFile = None,
    to: Annotated[str | None, Option(help="The assignee. Without it, a coordinator routes the task.")] = None,
    priority: Priority = None,
    after: After = None,
    tag: Tags = None,
    due: Due = None,
    board: Board = None,
    thread: Annotated[str | None, Option(help="The thread of all mail about it.")] = None,
    file: Files = None,
    redact: Redact = False,
) -> None:
    """Create a task."""
    text = _text(call, body, body_file) or ""
    peer = call.open_peer()
    task = peer.tasks.create(
        title,
        text,
        to=to,
        priority=priority or "medium",
        after=after or (),
        tags=tag or (),
        due=_due(due),
        board=board or "main",
        thread=thread,
        files=file or (),
        redact=redact,
    )
    warnings = []
    if not task.assignee and not peer.board.has_coordinator():
        line = peer.command(f"task assign {names.short(task.id)} --to PEER")
        warnings.append(f"There is no coordinator to route it. Assign it with: {line}")
    _show_move(call, task, [*warnings, *peer.tasks.cautions(task)])


def ack(call: Invocation, task_id: Id) -> None:
    """Say that you have seen a task that is assigned to you."""
    _show_move(call, call.open_peer().tasks.ack(task_id))


def start(call: Invocation, task_id: Id) -> None:
    """Say that you are working on a task that you have acknowledged."""
    _show_move(call, call.open_peer().tasks.start(task_id))


def complete(
    call: Invocation,
    task_id: Id,
    result: Annotated[str | None, Option(help="What came of it.")] = None,
    result_file: Annotated[str | None, Option(help="Read the result from a file; - is stdin.")] = None,
    thread: Annotated[str | None, Option(help="The result's thread. By default the task's.")] = None,
    file: Files = None,
    redact: Redact = False,
) -> None:
    """Say that a task that you started is done."""
    tasks = call.open_peer().tasks
    text = _text(call, result, result_file, "--result") or ""
    task = tasks.complete(task_id, text, thread=thread, files=file or (), redact=redact)
    _show_move(call, task, tasks.cautions())


def close(call: Invocation, task_id: Id) -> None:
    """Accept a complete task of which you are the source."""
    _show_move(call, call.open_peer().tasks.close(task_id))


def block(call: Invocation, task_id: Id, reason: Reason = "") -> None:
    """Say that a task cannot go on. Its deadlines stop."""
    _show_move(call, call.open_peer().tasks.block(task_id, reason))


def unblock(call: Invocation, task_id: Id, reason: Reason = "") -> None:
    """Put a blocked task back where it was."""
    _show_move(call, call.open_peer().tasks.unblock(task_id, reason))


def comment(
    call: Invocation,
    task_id: Id,
    text: Annotated[str | None, Argument(metavar="[TEXT]", help="The comment.")] = None,
    body: Annotated[str | None, Option(help="The same as TEXT.")] = None,
    body_file: BodyFile = None,
) -> None:
    """Add to a task's history. It wakes nobody."""
    if text is not None and body is not None:
        raise BridgeError("usage", "The comment is given twice.", "Give TEXT or --body.")
    tasks = call.open_peer().tasks
    typed = body if text is None else text
    _show_move(call, tasks.comment(task_id, _text(call, typed, body_file) or ""))


def assign(call: Invocation, task_id: Id, to: Annotated[str, Option(help="A role or a peer id.")]) -> None:
    """Give a task to a peer. One that had it is told to stop."""
    tasks = call.open_peer().tasks
    task = tasks.assign(task_id, to)
    _show_move(call, task, tasks.cautions(task))


def update(
    call: Invocation,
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
    text = _text(call, body, body_file)
    tasks = call.open_peer().tasks
    task = tasks.update(task_id, title=title, body=text, priority=priority, tags=tag, due=_due(due), board=board)
    _show_move(call, task)


def link(
    call: Invocation,
    task_id: Id,
    after: After = None,
    remove: Annotated[bool, Option("--remove", help="Wait no longer.")] = False,
) -> None:
    """Make a task wait for others."""
    _show_move(call, call.open_peer().tasks.link(task_id, after or (), remove=remove))


def archive(call: Invocation, task_id: Id) -> None:
    """Take a finished task off the board."""
    _show_move(call, call.open_peer().tasks.archive(task_id))


def cancel(call: Invocation, task_id: Id, reason: Reason = "") -> None:
    """Call a task off. Its assignee is told to stop."""
    _show_move(call, call.open_peer().tasks.cancel(task_id, reason))


def show(call: Invocation, task_id: Id) -> None:
    """Show a task and its history."""
    peer = call.open_peer()
    task = peer.tasks.get(task_id)
    lines = [*task_text.details(task), *task_text.file_lines(plain.Renderer(peer), task)]
    call.output.show(fields_of(task), lines, peer.tasks.cautions())


def list_tasks(
    call: Invocation,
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
    peer = call.open_peer()
    holder = peer.peer_id if mine else assignee
    found = peer.tasks.list(
        board=board, state=state, assignee=holder, priority=priority, tag=tag, archived=archived, n=n + 1
    )
    shown = found[:n]
    has_more = len(found) > n
    lines = [task_text.line(task) for task in shown]
    if has_more:
        lines.append("There are more. Raise --n, or filter.")
    call.output.show({"tasks": shown, "more": has_more}, lines or ["No tasks."], peer.tasks.cautions())


def show_board(call: Invocation, board: Board = None, n: Most = 20) -> None:
    """Show the tasks by state, --n of each."""
    tasks = call.open_peer().tasks
    columns = {state: tasks.list(board=board, state=state, n=n) for state in tasks.stats(board)["states"]}
    filled = {state: column for state, column in columns.items() if column}
    lines: Sequence[object]
    if filled and call.output.is_terminal:
        lines = [task_text.board_table(filled)]
    else:
        lines = task_text.board_lines(filled, n) or ["No tasks."]
    call.output.show({"board": board, "columns": columns}, lines, tasks.cautions())


def boards(
    call: Invocation, new: Annotated[str | None, Option(metavar="NAME", help="Make an empty board first.")] = None
) -> None:
    """List the boards."""
    counts = call.open_peer().tasks.boards(new)
    lines = [f"{name}: {task_text.counts(states) or 'empty'}" for name, states in counts.items()]
    listed = [{"name": name, "states": states} for name, states in counts.items()]
    call.output.show({"boards": listed}, lines or ["No boards."])


def stats(call: Invocation, board: Board = None) -> None:
    """Count the tasks."""
    counts = call.open_peer().tasks.stats(board)
    call.output.show(counts, task_text.stats_lines(counts))


def watch(
    call: Invocation,
    timeout: Timeout = None,
    since: Annotated[int | None, Option(min=0, help="The `since` of the last call's JSON, to miss nothing.")] = None,
) -> None:
    """Print tasks as they change, until none has for --timeout. With --json, it returns at the first change."""
    tasks = call.open_peer().tasks
    if timeout is None:
        timeout = listening.default_timeout(call.context)
    changed, since = tasks.watch(timeout, since=since)
    while True:
        call.output.show({"tasks": changed, "since": since}, [task_text.line(task) for task in changed])
        if call.output.is_json:
            return
        try:
            changed, since = tasks.watch(timeout, since=since)
        except TimedOut:
            return


def wait(call: Invocation, task_id: Id, timeout: Timeout = None) -> None:
    """Block until a task is complete, and print its result. It exits 1 if it is cancelled, blocked or cannot start."""
    if timeout is None:
        timeout = listening.default_timeout(call.context)
    task = call.open_peer().tasks.wait(task_id, timeout, fail_fast=True)
    if task.state in _FIXES:
        why = f": {wording.quote(wording.cut(task.note, _NOTE_CHARACTERS))}" if task.note else "."
        raise BridgeError(f"task_{task.state}", f"{names.short(task.id)} is {task.state}{why}", _FIXES[task.state])
    lines = [task_text.line(task)]
    if task.result:
        lines.append(wording.quote(task.result))
    call.output.show(fields_of(task), lines)


def _show_move(call: Invocation, task: Task, warnings: Sequence[str] = ()) -> None:
    call.output.show({**fields_of(task), "warnings": warnings}, [task_text.status_line(task)], warnings)


def _text(call: Invocation, text: str | None, file: str | None, flag: str = "--body") -> str | None:
    given = outgoing_body(call, text, file, flag)
    if given is None or isinstance(given, str):
        return given
    return call.open_peer().board.text_for_everyone(given)


def _due(typed: str | None) -> datetime | timedelta | None:
    """Parse `--due`. An empty one is the empty span, which takes a due time away."""
    if typed is None:
        return None
    if not typed:
        return timedelta(0)
    try:
        moment = datetime.fromisoformat(typed.strip())
    except ValueError:
        return _span_until_due(typed)
    # A day alone means by the end of it.
    return moment if ":" in typed or "T" in typed else moment.replace(hour=23, minute=59)


def _span_until_due(typed: str) -> timedelta:
    try:
        return duration("--due", typed)
    except BridgeError:
        cause = "--due takes a date that exists, or a number of up to five digits and a unit."
        raise BridgeError("usage", cause, "Such as 2030-01-31, 2030-01-31T17:00, 4h or 2d.") from None


SUBCOMMANDS = {
    "create": create,
    "ack": ack,
    "start": start,
    "complete": complete,
    "close": close,
    "block": block,
    "unblock": unblock,
    "comment": comment,
    "assign": assign,
    "update": update,
    "link": link,
    "archive": archive,
    "cancel": cancel,
    "show": show,
    "list": list_tasks,
    "board": show_board,
    "boards": boards,
    "stats": stats,
    "watch": watch,
    "wait": wait,
}
