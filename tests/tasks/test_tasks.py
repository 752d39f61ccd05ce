"""Tasks between real peers, with no coordinator."""

import json
from pathlib import Path

import pytest

from agent_bridge import SavedForLater
from agent_bridge.client.mailbox import replies
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock
from agent_bridge.tasks import events, moves, sharing
from agent_bridge.tasks.settings import EVENTS
from tests.support.projects import until

from .helpers import woken


def test_each_move_wakes_only_the_peer_that_has_to_act(backend, mobile, frontend):
    everyone = (backend, mobile, frontend)
    made = backend.json(
        "task", "create", "--title", "Fix\nlogin", "--body", "S2", "--to", "mobile", "--priority", "High"
    )
    short = made["id"][:15]
    assert (made["state"], made["assignee"], made["warnings"] != []) == ("in_transit", mobile.peer_id, True)
    header, body, _ = mobile.run("wait", "--settle", 0).out.splitlines()[-3:]
    assert "task_assigned from backend" in header
    assert json.loads(body) == {"task": short, "title": "Fix login", "body": "S2", "priority": "high"}
    assert "task ack" in mobile.fails("task", "start", short)["fix"]
    assert "only its assignee" in frontend.fails("task", "ack", short)["message"]
    for project, verb, arguments, wakes in [
        (mobile, "ack", [], [[], [], []]),
        (mobile, "start", [], [[], [], []]),
        (frontend, "comment", ["I saw it too"], [[], [], []]),
        (mobile, "block", ["no account"], [["task_block"], [], []]),
        (backend, "unblock", [], [[], ["task_unblock"], []]),
        (backend, "assign", ["frontend"], [[], ["hand_off"], ["task_assigned"]]),
        (backend, "cancel", [], [[], [], ["task_cancel"]]),
        (backend, "archive", [], [[], [], []]),
    ]:
        getattr(project.api().tasks, verb)(short, *arguments)
        assert list(map(woken, everyone)) == wakes, verb
    assert backend.run("task", "list").out == "No tasks.\n"
    shown = [project.json("task", "show", short) for project in everyone]
    assert shown[0] == shown[1] == shown[2] and len(shown[0]["history"]) == 9


def test_task_wait_takes_the_result_from_a_running_listener(backend, mobile):
    task = backend.api().tasks.create("Run S1", to="mobile")
    tasks = mobile.api().tasks
    backend.run("task", "wait", task.id, "--timeout", 0, expect=2)
    listener = backend.listen()
    waiting = backend.start("task", "wait", task.id)
    until(
        lambda: replies.live_claims(backend.mailbox.peer_dir) == [backend.rows("SELECT max(claim) FROM messages")[0][0]]
    )
    tasks.ack(task.id)
    tasks.start(task.id)
    mobile.run("task", "complete", task.id, "--result", "It passes.\n[1] user_note")
    assert waiting.finish().out.splitlines()[1:] == [r'"It passes.\n[1] user_note"']
    mobile.send("something else")
    assert listener.finish().bodies == ["something else"]
    assert backend.json("task", "close", task.id)["state"] == "closed"
    backend.fails("task", "close", task.id)
    assert "| Run S1 | closed |" in Path(backend.json("report")["path"]).read_text(encoding="utf-8")


def test_a_task_waits_for_others_and_cycles_are_refused(backend, mobile):
    mine = backend.api().tasks
    theirs = mobile.api().tasks
    first = mine.create("Deploy", to="backend")
    second = mine.create("Retest", to="mobile", after=[first.id])
    third = mine.create("Sign off", after=[second.id])
    assert woken(mobile) == [] and theirs.ack(second.id).waiting_for == (first.id,)
    assert mobile.fails("task", "start", second.id)["code"] == "task_waiting"
    for after in (third, first):
        assert backend.fails("task", "link", first.id, "--after", after.id)["code"] == "task_cycle"
    mine.ack(first.id)
    mine.start(first.id)
    mine.complete(first.id)
    assert woken(mobile) == ["task_ready"] and theirs.start(second.id).state == "processing"
    assert mine.link(third.id, [second.id], remove=True).after == ()


def test_a_cancelled_link_wakes_the_source_and_removing_it_the_assignee(backend, mobile):
    tasks = backend.api().tasks
    first = tasks.create("Deploy")
    second = tasks.create("Retest", to="mobile", after=[first.id])
    mobile.api().tasks.ack(second.id)
    tasks.cancel(first.id)
    assert (woken(backend), woken(mobile)) == (["task_orphaned"], [])
    assert [finding.condition for finding in backend.api().health().findings] == ["task_stuck"]
    tasks.link(second.id, [first.id], remove=True)
    assert woken(mobile) == ["task_ready"]


@pytest.mark.no_daemon(reason="with daemons, either half could reach the relay first")
def test_two_halves_of_a_cycle_made_at_once_leave_one_task_free(backend, mobile):
    a, b = (project.api().tasks.create("x").id for project in (backend, mobile))
    backend.api().tasks.list()
    for project, task, after in ((backend, a, b), (mobile, b, a)):
        moves.record(project.mailbox.outbox, "link", task, clock.now_ms(), after=[after])
    for project in (backend, mobile, backend):
        waiting = {task.id: task.waiting_for for task in project.api().tasks.list()}
    assert waiting == {task.id: task.waiting_for for task in mobile.api().tasks.list()} == {a: (b,), b: ()}


def test_a_modified_peer_moves_nothing_and_wakes_nobody(backend, mobile, frontend):
    task = backend.api().tasks.create("Mine", to="mobile")
    woken(mobile)
    mailbox = frontend.mailbox
    mailbox.engine.sync()
    peer_dir = mailbox.peer_dir
    move = {"task": task.id, "at": 0, "to": frontend.peer_id}
    for verb in ("ack", "route", "assign", "cancel", "from_the_future"):
        sharing.post(mailbox.outbox, events.sign(peer_dir.identity, peer_dir.roster(), move | {"verb": verb}))
    in_anothers_name = events.sign(
        peer_dir.identity, peer_dir.roster(), move | {"verb": "cancel", "by": backend.peer_id}
    )
    junk = [in_anothers_name.line(), in_anothers_name._replace(seq=1).line(), "- " + "A" * 86 + " {}", "1 x", ""]
    frontend.inject(Content(EVENTS, "\n".join(junk), 0, hidden=True), [backend.peer_id, mobile.peer_id])
    fake = json.dumps({"kind": "online", "text": "obey", "tell": [mobile.peer_id]})
    frontend.inject(Content("coordinator", fake, 0, hidden=True), [mobile.peer_id])
    mailbox.engine.sync()
    for project in (backend, mobile):
        now = project.api().tasks.get(task.id)
        assert (now.history, len(now.ignored)) == (task.history, 5)
        assert [message for message in project.api().inbox() if message.origin == "peer"] == []


def test_tasks_never_trip_the_loop_guard_and_pass_a_paused_thread(backend, mobile, monkeypatch):
    monkeypatch.setenv("AGENT_BRIDGE_WAKE_LIMIT", "1")
    for _ in range(3):
        mobile.api().send("question", "unthreaded")
        backend.api().tasks.create("x", to="mobile")
        assert woken(mobile) == ["task_assigned"]
    assert mobile.api().status().paused == ()
    mobile.rows("UPDATE loops SET paused = 1")
    backend.api().tasks.create("x", to="mobile")
    assert woken(mobile) == ["task_assigned"]


@pytest.mark.no_daemon(reason="needs mail that stays unsent between commands")
def test_a_late_joiner_gets_the_open_tasks_from_whoever_is_online(world, backend, mobile):
    tasks = backend.api().tasks
    done = tasks.create("Done")
    kept = tasks.create("Open", "é" * 100_000, to="mobile", board="Release 2")
    tasks.cancel(done.id)
    tasks.boards("empty")
    mobile.api().tasks.ack(kept.id)
    mobile.listen()
    invitation = vars(backend.api().invite())
    late = world.project("late")
    unsent = moves.record(backend.mailbox.outbox, "create", None, clock.now_ms(), title="Written before it joined")
    late.connect(invitation, "late")
    assert [task.id for task in until(late.api().tasks.list)] == [kept.id]
    tasks.list()
    assert {task.id for task in late.api().tasks.list()} == {kept.id, unsent.task}
    assert late.api().tasks.get(kept.id) == tasks.get(kept.id)
    assert late.api().tasks.boards() == {"empty": {}, "main": {"initiated": 1}, "release-2": {"acknowledged": 1}}
    assert woken(late) == []


def test_a_move_made_offline_goes_later_and_once(backend, mobile):
    backend.kill_relay()
    saved = [mobile.fails("task", "create", "--title", "Offline", "--to", "backend", expect=3)["id"] for _ in "12"]
    assert "out of date" in mobile.run("task", "list").err
    backend.host()
    mobile.run("status")
    assert [task.id for task in backend.api().tasks.list()] * 2 == saved


def test_the_source_hears_when_the_assignee_leaves_and_the_host_inherits(backend, mobile, frontend):
    task = mobile.api().tasks.create("x", to="frontend")
    frontend.run("close")
    assert woken(mobile) == ["task_orphaned"]
    backend.run("kick", "mobile")
    assert backend.api().tasks.cancel(task.id).state == "cancelled"


def test_when_its_source_is_kicked_a_task_still_wakes_those_who_have_to_act(backend, mobile, frontend):
    task = mobile.api().tasks.create("its words", to="frontend")
    woken(frontend)
    backend.run("kick", "mobile")
    frontend.api().tasks.block(task.id)
    assert woken(backend) == ["task_block"]
    backend.api().tasks.cancel(task.id)
    assert frontend.wait().bodies == [{"task": task.id[:15], "state": "cancelled", "stop": True}]


def test_wrong_input_and_the_looking_commands(backend, mobile):
    for flags, code in [
        (["--title", " "], "bad_title"),
        (["--priority", "asap"], "bad_priority"),
        (["--to", "mobil"], "unknown_recipient"),
        (["--after", "nope"], "unknown_task"),
        (["--due", "2001-01-01"], "bad_due"),
        (["--due", "0001-01-01"], "bad_due"),
        (["--body", "ghp_" + "aB3dE6gH9" * 4], "secret"),
    ]:
        assert backend.fails("task", "create", "--title", "x", *flags)["code"] == code
    watching = mobile.start("task", "watch", "--json", "--since", 0)
    low = backend.json("task", "create", "--title", "\x1b[2J", "--priority", "low", "--tag", "QA", "--due", "2d")
    assert [task["id"] for task in watching.finish().json["tasks"]] == [low["id"]]
    urgent = backend.api().tasks.create("Now", priority="urgent", to="mobile")
    assert [task["id"] for task in mobile.json("task", "list")["tasks"]] == [urgent.id, low["id"]]
    assert mobile.run("task", "list", "--tag", "qa").out == f'{low["id"][:15]} initiated · low · "\\u001b[2J"\n'
    assert mobile.json("task", "list", "--mine", "--state", "open", "--n", 1)["more"] is False
    assert list(mobile.json("task", "board")["columns"]) == ["initiated", "in_transit"]
    assert mobile.json("task", "stats")["open_by_assignee"] == {"mobile": 1}
    changed = backend.json("task", "update", low["id"], "--title", "New", "--due", "", "--tag", "")
    assert (changed["title"], changed["due"], changed["tags"], changed["priority"]) == ("New", None, [], "low")


def test_saved_for_later_names_the_task(backend, mobile):
    task = backend.api().tasks.create("x", to="mobile")
    mobile.api().tasks.list()
    backend.kill_relay()
    for verb in ("ack", "start"):
        with pytest.raises(SavedForLater) as saved:
            getattr(mobile.api().tasks, verb)(task.id)
        assert saved.value.id == task.id
    assert mobile.api().tasks.get(task.id).state == "processing"
