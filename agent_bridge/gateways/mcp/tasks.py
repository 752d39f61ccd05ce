"""The tool of `--with kanban`: the task board, as one tool with many actions."""

import sys
from datetime import datetime, timedelta
from typing import Any

from agent_bridge.presentation import wording
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError, TimedOut
from agent_bridge.tasks.records import Task

from . import task_statuses
from .call import Call
from .tool import COUNT, SECONDS, TEXT, TEXTS, WAIT_SECONDS, Tool, about, brief, one_of

_ACTIONS = (
    "init dispatch create list show update ack start complete close block unblock comment assign link stats archive"
    " boards watch cancel"
)
_TASKS_LISTED = 30


def _kanban(call: Call) -> object:
    tasks = call.peer.tasks
    action = call["action"]
    match action:
        case "init":
            return tasks.boards(call.get("board", "main"))
        case "boards":
            return tasks.boards()
        case "stats":
            return tasks.stats(call.get("board"))
        case "dispatch":
            return [_row(task) for task in call.peer.coordinator.dispatch()]
        case "list":
            return [_row(task) for task in _listed(call)]
        case "show":
            return _in_full(tasks.get(call["id"]))
        case "watch":
            return _watch(call)
        case "create":
            return _row(_create(call))
        case "update":
            return _row(_update(call))
        case "assign":
            return _row(tasks.assign(call["id"], call["to"]))
        case "link":
            return _row(tasks.link(call["id"], call["after"]))
        case "complete":
            task = task_statuses.started(call, tasks.get(call["id"]))
            return _row(tasks.complete(task.id, _text(call), **call.given("thread", "files")))
        # Each of the remaining actions is the method of `Tasks` with the same name.
        case "block" | "unblock" | "comment" | "cancel":
            return _row(getattr(tasks, action)(call["id"], _text(call)))
        case _:
            return _row(getattr(tasks, action)(call["id"]))


def _listed(call: Call) -> list[Task]:
    most = call.get("n", _TASKS_LISTED)
    tags = [names.slug(tag, "tag") for tag in call.get("tags", ())]
    filters = call.given("board", "priority") | {"assignee": call.get("to"), "tag": next(iter(tags), None)}
    # The board filters by one tag, so with more it is asked for every task that has the first.
    found = task_statuses.listed(call, most if len(tags) < 2 else sys.maxsize, **filters)
    return [task for task in found if set(tags) <= set(task.tags)][:most]


def _create(call: Call) -> Task:
    if call.get("state", "pending") != "pending":
        raise BridgeError("usage", "A new task is pending.", "Create it, and then update its state.")
    return call.peer.tasks.create(call["title"], **_details(call), **call.given("to", "after", "thread", "files"))


def _update(call: Call) -> Task:
    """Change whatever is given: the task's details, what it waits for, its assignee and its state, in that order."""
    tasks = call.peer.tasks
    if "state" in call:
        task_statuses.check(call["state"])
    changes = _details(call) | call.given("title")
    task = tasks.get(call["id"])
    if "board" in changes and names.slug(changes["board"], "board") == task.board and "state" in call:
        # The board only says where the task is, and an assignee may not change it.
        del changes["board"]
    if changes or not call.given("after", "to", "state"):
        task = tasks.update(task.id, **changes)
    if call.get("after"):
        task = tasks.link(task.id, call["after"])
    if "to" in call and call["to"] not in (task.assignee, task.assignee_role):
        task = tasks.assign(task.id, call["to"])
    if "state" in call:
        task = task_statuses.move_to(call, task, call["state"], call.get("text", ""))
    return task


def _text(call: Call) -> str:
    return str(call.get("text", call.get("body", "")))


def _watch(call: Call) -> object:
    timeout = call.get("timeout", WAIT_SECONDS)
    try:
        changed, since = call.peer.tasks.watch(timeout, since=call.get("since"), check=call.check)
    except TimedOut as quiet:
        return quiet.message
    return {"tasks": [_row(task) for task in changed], "since": since}


def _details(call: Call) -> dict[str, Any]:
    """Return the keywords that `create` and `update` share."""
    details = call.given("body", "priority", "tags", "board")
    if "due" in call:
        details["due"] = _due(call["due"].strip())
    return details


def _due(typed: str) -> datetime | timedelta:
    milliseconds = wording.read_span(typed)
    if milliseconds is not None:
        return timedelta(milliseconds=milliseconds)
    try:
        moment = datetime.fromisoformat(typed)
    except ValueError:
        raise BridgeError("usage", "`due` is a date, or a number and a unit.", "Such as 2030-01-31 or 4h.") from None
    # A day alone means by the end of it.
    return moment if ":" in typed or "T" in typed else moment.replace(hour=23, minute=59)


def _row(task: Task) -> dict[str, Any]:
    row = {"id": names.short(task.id), **brief(task, "title state priority assignee_role note")}
    if task.archived:
        row["archived"] = True
    if task.waiting_for:
        row["waiting_for"] = [names.short(other) for other in task.waiting_for]
    return row


def _in_full(task: Task) -> dict[str, Any]:
    history = [brief(event, "event role text") for event in task.history]
    files = [file.path for file in (*task.files, *task.result_files)]
    return (
        _row(task)
        | brief(task, "body source_role due tags thread")
        | {"history": history}
        | ({"files": files} if files else {})
    )


TOOLS = (
    Tool(
        "kanban_hub",
        "Tasks shared by all peers. The assignee goes ack, start, complete; the source closes. init makes a board;"
        " dispatch routes now.",
        _kanban,
        {
            "action": one_of(_ACTIONS),
            "id": TEXT,
            "title": TEXT,
            "body": TEXT,
            "text": about(TEXT, "result, reason or comment"),
            "to": about(TEXT, "assignee"),
            "priority": one_of("urgent high medium low"),
            "after": about(TEXTS, "tasks to wait for"),
            "tags": TEXTS,
            "due": about(TEXT, "a date, or such as 4h"),
            "board": TEXT,
            "thread": TEXT,
            "files": TEXTS,
            "state": TEXT,
            "n": COUNT,
            "since": {"type": "integer", "minimum": 0},
            "timeout": SECONDS,
        },
        required=("action",),
    ),
)
