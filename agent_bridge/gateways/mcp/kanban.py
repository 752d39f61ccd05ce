"""The tool of `--with kanban`."""

from datetime import timedelta
from typing import Any

from agent_bridge.api import courier_of
from agent_bridge.client import wording
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError, TimedOut
from agent_bridge.tasks.coordinator import control
from agent_bridge.tasks.records import Task

from .tool import COUNT, PATIENCE, SECONDS, TEXT, TEXTS, Call, Tool, about, brief, one_of

_ACTIONS = (
    "init dispatch create list show update ack start complete close block unblock comment assign link stats archive"
    " boards watch cancel"
)


def _row(task: Task) -> dict[str, Any]:
    waits = {"waiting_for": list(map(names.short, task.waiting_for))} if task.waiting_for else {}
    return {"id": names.short(task.id), **brief(task, "title state priority assignee_role note"), **waits}


def _details(call: Call) -> dict[str, Any]:
    given = call.given("body", "priority", "tags", "board")
    if "due" in call.arguments:
        if (ms := wording.read_span(call["due"])) is None:
            raise BridgeError("usage", "`due` is a number and a unit.", "Such as 4h or 2d.")
        given["due"] = timedelta(milliseconds=ms)
    return given


def _kanban(call: Call) -> object:
    tasks, action = call.bridge.tasks, call["action"]
    match action:
        case "init" | "boards":
            return tasks.boards(call.get("board", "main") if action == "init" else None)
        case "dispatch":
            return list(map(_row, control.dispatch(courier_of(call.bridge))))
        case "create":
            return _row(tasks.create(call["title"], **_details(call), **call.given("to", "after")))
        case "list":
            return list(
                map(
                    _row,
                    tasks.list(
                        **call.given("board", "state", "priority"), assignee=call.get("to"), n=call.get("n", 30)
                    ),
                )
            )
        case "show":
            task = tasks.get(call["id"])
            return (
                _row(task)
                | brief(task, "body source_role due tags")
                | {"history": [brief(s, "event role text") for s in task.history]}
            )
        case "update":
            return _row(tasks.update(call["id"], **_details(call), **call.given("title")))
        case "assign":
            return _row(tasks.assign(call["id"], call["to"]))
        case "link":
            return _row(tasks.link(call["id"], call["after"]))
        case "stats":
            return tasks.stats(call.get("board"))
        case "watch":
            try:
                changed, since = tasks.watch(call.get("timeout", PATIENCE), since=call.get("since"), check=call.check)
            except TimedOut as quiet:
                return quiet.message
            return {"tasks": list(map(_row, changed)), "since": since}
    with_text = [call.get("text", "")] if action in ("complete", "block", "unblock", "comment", "cancel") else []
    return _row(getattr(tasks, action)(call["id"], *with_text))


TOOLS = (
    Tool(
        "kanban_hub",
        "Tasks shared by all peers. The assignee goes ack, start, complete; the source closes. init makes a board;"
        " dispatch routes now.",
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
            "state": TEXT,
            "n": COUNT,
            "since": {"type": "integer", "minimum": 0},
            "timeout": SECONDS,
        },
        "action",
        _kanban,
    ),
)
