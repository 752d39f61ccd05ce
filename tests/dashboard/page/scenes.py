"""States of a bridge that several views show, made as its peers would make them."""

from datetime import UTC, datetime, timedelta
from importlib.resources import files
from pathlib import Path

import psutil

from agent_bridge.protocol.message import Content
from agent_bridge.report.bugs import BugStatus
from agent_bridge.system import clock
from agent_bridge.tasks.lifecycle import TaskState
from tests.support.projects import until

PNG = (files("agent_bridge.cli") / "demo_screen.png").read_bytes()

_MOVES_OF_ASSIGNEE = {
    TaskState.ACKNOWLEDGED: ("ack",),
    TaskState.PROCESSING: ("ack", "start"),
    TaskState.BLOCKED: ("block",),
    TaskState.COMPLETE: ("ack", "start", "complete"),
    TaskState.CLOSED: ("ack", "start", "complete"),
}
_MOVE_OF_SOURCE = {TaskState.CLOSED: "close", TaskState.CANCELLED: "cancel"}


def ask_user(project, title, *flags):
    """Have a project's agent ask for an approval, and return its id."""
    return project.json("approval", "request", "--title", title, *flags)["id"]


def approvals(project):
    """Return what the command line says of each approval, by its title."""
    listed = project.json("approval", "list")["approvals"]
    return {one["title"]: (one["decision"], one["via"]) for one in listed}


def read_question(sender, reader, text, *flags):
    """Send a question that its recipient's agent then reads, and return its id."""
    sent = sender.send(text, *flags)["id"]
    reader.wait()
    return sent


def let_replies_fall_due(project):
    project.rows("UPDATE requests SET due_at = 1")


def pause_thread(project, thread):
    project.rows("INSERT INTO loops VALUES (?, 1, 1)", thread)


def store_mail(project, texts, thread):
    """Put mail in a journal directly, for a test of more than is worth sending."""
    journal = project.mailbox.journal
    me = project.peer_id
    with journal.transaction():
        for number, text in enumerate(texts):
            content = Content("answer", text, clock.now_ms(), thread)
            journal.messages.add(
                f"msg_{number:020}", content, direction="in", sender=me, to=[me], state="read", wakes=True
            )


def write_rules(project, **health):
    """Give a project the coordinator's rules with other times for its health checks."""
    lines = [f'{key} = "{value}"' for key, value in health.items()]
    (project.state / "coordinator.toml").write_text("\n".join(["[health]", *lines]))


def overdue_task(source, title, to):
    tasks = source.api().tasks
    task = tasks.create(title, to=to, due=datetime.now(UTC) + timedelta(seconds=1))
    return until(lambda: (current := tasks.get(task.id)).overdue and current)


def task_in_each_state(source, assignee):
    """Return the tasks' titles, each with the state that its task is in."""
    ours = source.api().tasks
    theirs = assignee.api().tasks
    role = assignee.api().role
    states = {}
    for number, state in enumerate(TaskState, 1):
        task = ours.create(f"Chore {number}", to=None if state is TaskState.INITIATED else role)
        for verb in _MOVES_OF_ASSIGNEE.get(state, ()):
            getattr(theirs, verb)(task.id)
        if state in _MOVE_OF_SOURCE:
            getattr(ours, _MOVE_OF_SOURCE[state])(task.id)
        states[task.title] = state
    return states


def bug_in_each_state(developer, tester):
    """Return the bugs' ids, each with the state that its bug is in."""
    ids = {status: f"B{number}" for number, status in enumerate(BugStatus, 1)}
    scenario_of = {status: f"S{number}" for number, status in enumerate(BugStatus, 1)}
    reported = [status for status in BugStatus if status is not BugStatus.NOT_KNOWN]
    scenarios = [{"id": scenario_of[status], "title": f"Step through {ids[status]}"} for status in reported]
    bugs = [
        {"id": ids[status], "title": f"Fault {ids[status]}", "scenario": scenario_of[status]} for status in reported
    ]
    retest = {
        "results": [
            {"scenario": scenario_of[BugStatus.RETEST_FAILED], "status": "fail"},
            {"scenario": scenario_of[BugStatus.SCENARIO_PASSED], "status": "pass"},
        ],
        "verified": [ids[BugStatus.VERIFIED]],
        "reopened": [ids[BugStatus.REOPENED]],
    }
    fixed = [ids[status] for status in BugStatus if status is not BugStatus.OPEN]
    for sender, kind, body in (
        (developer, "test_scenarios", {"scenarios": scenarios}),
        (tester, "bug_report", {"bugs": bugs}),
        (developer, "fix_ready", {"bugs": fixed}),
        (tester, "test_progress", retest),
    ):
        with sender.api() as bridge:
            bridge.inbox()
            bridge.send(kind, body, thread="faults")
    return {name: status for status, name in ids.items()}


def kill_dashboard(project):
    psutil.Process(project.mailbox.peer_dir.dashboard.pid()).kill()


def report(project, form="markdown"):
    return Path(project.json("report", "--format", form)["path"]).read_text(encoding="utf-8")


def row_with(rows, key, value):
    """Return the one row of a command's output in which a key has a value."""
    (row,) = (row for row in rows if row[key] == value)
    return row


def cycle_on_two_platforms(developer, tester):
    """Return the id of each platform's results. Paying fails on iOS alone."""
    ours = developer.api()
    theirs = tester.api()
    scenarios = [{"id": "S1", "title": "Log in"}, {"id": "S2", "title": "Pay"}]
    ours.send("test_scenarios", {"scenarios": scenarios}, thread="checkout")
    proposal = ours.send("proposal", {"id": "P1", "title": "Coupons", "text": "Answer 422"}, thread="checkout")
    theirs.wait(30)
    theirs.send("accepted", reply_to=proposal.id)
    runs = {}
    for platform, paying in (("android", "pass"), ("ios", "fail")):
        results = [{"scenario": "S1", "status": "pass"}, {"scenario": "S2", "status": paying}]
        runs[platform] = theirs.send("test_progress", {"platform": platform, "results": results}, thread="checkout").id
    theirs.send("bug_report", {"id": "B1", "scenario": "S2", "title": "Card is refused"}, thread="checkout")
    return runs
