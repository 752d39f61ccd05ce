"""The tool of `--with kanban`: the task board, as one tool with many actions."""

from datetime import timedelta
from typing import Any

from agent_bridge.presentation import wording
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError, TimedOut
from agent_bridge.tasks.records import Task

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
            filters = call.given("board", "state", "priority")
            found = tasks.list(**filters, assignee=call.get("to"), n=call.get("n", _TASKS_LISTED))
            return [_row(task) for task in found]
        case "show":
            return _in_full(tasks.get(call["id"]))
        case "watch":
            return _watch(call)
        case "create":
            return _row(tasks.create(call["title"], **_details(call), **call.given("to", "after", "thread", "files")))
        case "update":
            return _row(tasks.update(call["id"], **_details(call), **call.given("title")))
        case "assign":
            return _row(tasks.assign(call["id"], call["to"]))
        case "link":
            return _row(tasks.link(call["id"], call["after"]))
        case "complete":
            return _row(tasks.complete(call["id"], call.get("text", ""), **call.given("thread", "files")))
        # Each of the remaining actions is the method of `Tasks` with the same name.
        case "block" | "unblock" | "comment" | "cancel":
            return _row(getattr(tasks, action)(call["id"], call.get("text", "")))
        case _:
            return _row(getattr(tasks, action)(call["id"]))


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
        milliseconds = wording.read_span(call["due"])
        if milliseconds is None:
            raise BridgeError("usage", "`due` is a number and a unit.", "Such as 4h or 2d.")
        details["due"] = timedelta(milliseconds=milliseconds)
    return details


def _row(task: Task) -> dict[str, Any]:
    row = {"id": names.short(task.id), **brief(task, "title state priority assignee_role note")}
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
            "due": about(TEXT, "such as 4h"),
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
