"""The coordinator: as a real process, and in this one with an injected clock."""

import sqlite3
from contextlib import closing

import psutil
import pytest

from agent_bridge.client.mailbox.control import PING, PONG
from agent_bridge.client.storage.process_records import Kind
from agent_bridge.protocol.wire import Receipt
from agent_bridge.relay.queues import Quota
from agent_bridge.relay.store import Usage
from agent_bridge.system import clock
from agent_bridge.tasks import moves
from agent_bridge.tasks.coordinator import control, rules
from agent_bridge.tasks.coordinator.cycle import CoordinatorCycle
from tests.support import needs
from tests.support.projects import is_alive, until

from .helpers import HOUR, MINUTE, Clocked, woken

pytestmark = pytest.mark.slow

TABLE = {
    "urgent": (15 * MINUTE, HOUR, 4 * HOUR),
    "high": (30 * MINUTE, 4 * HOUR, 24 * HOUR),
    "medium": (2 * HOUR, 24 * HOUR, 48 * HOUR),
    "low": (24 * HOUR, 48 * HOUR, 168 * HOUR),
}


def events_of(project, task):
    return [step.event for step in project.api().tasks.get(task.id).history]


def said(project, kind):
    return [message.text for message in project.api().log(None) if message.type == kind]


def test_four_peers_take_a_task_from_initiated_to_closed_and_agree(world, backend, mobile, frontend):
    early = frontend.json("task", "create", "--title", "Crash on Andróid")
    assert early["state"] == "initiated" and "no coordinator" in early["warnings"][0]
    listener = mobile.listen()
    backend.run("coordinator", "init")
    started = backend.json("coordinator", "start")
    assert backend.json("coordinator", "start")["pid"] == started["pid"]
    (routed,) = listener.finish().mail
    assert (routed["type"], routed["from"]["role"], routed["body"]["source"]) == (
        "task_route",
        "coordinator",
        "frontend",
    )
    for verb in ("ack", "start", "complete"):
        mobile.run("task", verb, routed["body"]["task"])
    until(lambda: frontend.api().tasks.get(early["id"]).state == "closed")
    frontend.run("task", "close", early["id"])
    assert [message["type"] for message in frontend.wait().mail] == ["delegated", "task_complete"]
    boards = [project.json("task", "list") for project in (backend, mobile, frontend)]
    assert boards == [backend.json("task", "list", "--as", "coordinator")] * 3
    states = [step["state"] for step in boards[0]["tasks"][0]["history"]]
    assert states == ["initiated", "in_transit", "acknowledged", "processing", "complete", "closed"]
    assert woken(backend) == [] and backend.json("coordinator", "explain", "an IOS bug")["role"] == "mobile"
    report = mobile.json("health")
    assert (report["ok"], report["coordinator"], len(report["peers"])) == (True, "online", 3)
    assert said(backend, "cluster_health")[-1].startswith("OK") and len(said(backend, "online")) == 1

    assert backend.json("coordinator", "stop")["stopped"] and said(backend, "offline")
    assert (status := mobile.json("status"))["coordinator"] == "offline" and status["warnings"] == []
    pid = backend.json("coordinator", "start")["pid"]
    assert "coordinator" not in backend.run("close").out
    until(lambda: not is_alive(pid))


def test_each_deadline_alerts_the_assignee_once_and_not_before_its_time(backend, mobile):
    coordinator = Clocked(backend)
    tasks = backend.api().tasks
    theirs = mobile.api().tasks
    cells = []
    for priority, spans in TABLE.items():
        for moves_made, (deadline, span) in enumerate(zip(("ack", "start", "complete"), spans, strict=True)):
            task = tasks.create("x", to="mobile", priority=priority)
            for verb in ("ack", "start")[:moves_made]:
                getattr(theirs, verb)(task.id)
            cells.append((clock.to_ms(task.created_at) + span, task, deadline))
    woken(mobile)
    for at, task, deadline in sorted(cells, key=lambda cell: cell[0]):
        for now, alerts in ((at, []), (at + 1, [deadline]), (at + 2, [deadline])):
            coordinator.work(now)
            assert [step.text for step in tasks.get(task.id).history if step.event == "breach"] == alerts
        assert woken(mobile) == ["sla_alert"]


@pytest.mark.no_daemon(reason="needs a peer that fetches nothing between its commands")
def test_the_second_breach_reroutes_and_a_late_completion_is_kept_but_ignored(backend, mobile, frontend):
    coordinator = Clocked(backend)
    theirs = mobile.api().tasks
    task = backend.api().tasks.create("android", priority="urgent")
    now = clock.now_ms()
    coordinator.work(now)
    coordinator.work(now + 15 * MINUTE + 1)
    theirs.ack(task.id)
    assert woken(mobile) == ["task_route", "sla_alert"]
    coordinator.work(now + HOUR, path=None)
    coordinator.work(now + HOUR + 1, path="The tunnel is down.")
    coordinator.work(now + HOUR + MINUTE)
    assert "hand_off" not in events_of(backend, task), "not in time, nor while the path is dead or just after"
    coordinator.work(now + HOUR + 6 * MINUTE)
    for verb in ("start", "complete"):
        moves.record(mobile.mailbox.outbox, verb, task.id, now, text="done after all")
    mobile.api().inbox()
    assert woken(mobile) == ["hand_off", "task_refused", "task_refused"] and woken(frontend) == ["task_route"]
    assert '"stop":true' in said(mobile, "hand_off")[0]
    assert "handed to frontend" in mobile.fails("task", "complete", task.id)["message"]
    for project in (backend, mobile, frontend):
        seen = project.api().tasks.get(task.id)
        assert (seen.state, seen.assignee_role, seen.ignored[-1].text) == ("in_transit", "frontend", "done after all")

    woken(backend)
    for hours in (2, 3, 4):
        found = coordinator.work(now + hours * HOUR)
    assert found == ["task_stuck"] and woken(backend) == ["alert"], "nobody is left to take it over"
    frontend.api().tasks.block(task.id)
    assert coordinator.work(now + 5 * HOUR) == ["blocked"]


def test_a_task_that_nobody_can_take_stays_open_and_says_why(backend, mobile):
    coordinator = Clocked(backend)
    tasks = backend.api().tasks
    task = tasks.create("android")
    for _ in "12":
        coordinator.work(silent={mobile.peer_id: 3 * HOUR})
    assert tasks.get(task.id).note == "not routed: mobile has not been active within 2 h; frontend is not in the bridge"
    assert woken(backend) == ["info"]
    for _ in range(8):
        tasks.create("android")
    coordinator.work()
    assert tasks.stats()["states"] == {"initiated": 1, "in_transit": 8}


def test_two_coordinators_at_once_route_and_alert_once(backend, mobile, frontend):
    first = Clocked(backend)
    assert frontend.fails("coordinator", "start")["code"] == "needs_code"
    plain = backend.api().invite().code
    assert frontend.fails("coordinator", "start", "--code", plain)["code"] == "code_not_observer"
    second = Clocked(frontend, backend.api().invite("coordinator", observer=True).code)
    second.rules = second.rules._replace(rules=(rules.Rule(("android",), "frontend", ()),))
    task = backend.api().tasks.create("android", priority="urgent")
    now = clock.now_ms()
    mobile.send("the bus is down", "--to", "frontend")
    for at in (now, now + 20 * MINUTE):
        first.work(at, send=False)
        second.work(at, send=False)
        first.work(at)
        second.work(at)
        first.work(at)
    assert events_of(backend, task) == ["create", "route", "breach"]
    assert [woken(project) for project in (backend, mobile)] == [["alert"], ["task_route", "sla_alert"]]
    assert woken(frontend) == ["question"]


def test_a_killed_coordinator_shows_in_status_and_repeats_nothing(backend, mobile, frontend):
    (backend.path / "rules.toml").write_text('default = "mobile"\n[deadlines.urgent]\nack = "0.1s"')
    pid = backend.json("coordinator", "start", "--rules", "rules.toml")["pid"]
    task = backend.api().tasks.create("x", priority="urgent")
    mobile.send('{"fallback": false}', "--to", "frontend")
    frontend.send("My WRITE failed!", "--to", "mobile")
    until(lambda: "breach" in events_of(backend, task) and said(backend, "alert"))
    backend.stop_supervising(Kind.COORDINATOR)
    psutil.Process(pid).kill()
    until(lambda: mobile.api().status().coordinator == "silent")
    assert "coordinator is silent" in mobile.run("status").err
    conditions = [finding["condition"] for finding in mobile.json("health")["findings"]]
    assert [condition for condition in conditions if condition != "held_up"] == ["coordinator_silent", "overdue"]
    backend.run("coordinator", "start")
    assert [finding["condition"] for finding in backend.json("coordinator", "check")["findings"]] == [
        "reported_trouble",
        "overdue",
    ]
    now = backend.api().tasks.get(task.id)
    assert ([step.event for step in now.history], now.ignored) == (["create", "route", "breach"], ())
    (alert,) = said(backend, "alert")
    assert alert.startswith('frontend wrote "write failed"')
    sent = backend.mailbox_of("coordinator").journal.messages.hidden_after("coordinator", 0)
    assert sum('"kind":"alert"' in message.body for message in sent) == 1

    standby = frontend.json("coordinator", "start", "--code", backend.api().invite("coordinator", observer=True).code)
    (backend.path / "rules.toml").write_text("default = ")
    until(lambda: any("not valid TOML" in text for text in said(backend, "info")))
    assert backend.fails("coordinator", "check")["code"] == "bad_rules"
    backend.run("coordinator", "stop")
    other = backend.api().tasks.create("the api")
    until(lambda: backend.api().tasks.get(other.id).assignee)
    assert backend.api().tasks.get(other.id).history[-1].by == standby["peer_id"]


def test_a_connected_peer_whose_journal_is_locked_is_reported(backend, mobile):
    (backend.state / "coordinator.toml").write_text('[health]\nprobe_patience = "3s"')
    mobile.listen()
    backend.run("coordinator", "start")
    # An answer to the first probe that was still on its way would count for the next one.
    until(lambda: mobile.peer_id in backend.mailbox_of("coordinator").journal.messages.latest_hidden_bodies(PONG))
    with closing(sqlite3.connect(mobile.mailbox.peer_dir.path / "journal.db", timeout=30)) as db:
        db.execute("BEGIN IMMEDIATE")
        report = backend.json("health")
        assert backend.api().status().peers[0].listening
    assert not report["ok"] and report["peers"][1]["state"] == "cannot_receive"
    assert woken(backend) == ["alert"]
    until(lambda: any(text.startswith("No longer so: mobile") for text in said(backend, "info")))
    assert woken(backend) == []


@pytest.mark.no_daemon(reason="needs a peer that fetches nothing between its commands")
def test_a_peer_whose_answer_came_before_its_receipt_is_probed_again(backend, mobile):
    coordinator = Clocked(backend)
    coordinator.work()
    mobile.api().inbox()
    with closing(backend.mailbox_of("coordinator")) as mailbox:
        mailbox.engine.sync(presence=True)
        journal = mailbox.journal
        (first,) = journal.messages.hidden_after(PING, 0)
        journal.outbox.set_delivery(Receipt(first.id, mobile.peer_id, "relayed"))
        CoordinatorCycle(mailbox, coordinator.rules).probe(clock.now_ms())
        assert [probe.recipients for probe in journal.messages.hidden_after(PING, first.position)] == [
            (mobile.peer_id,)
        ]


@needs.posix
@pytest.mark.no_daemon(reason="limits what the listener's own process may write")
def test_so_is_one_whose_listener_dies_of_a_failed_write_whenever_it_connects(backend, mobile):
    import resource

    coordinator = Clocked(backend, probe_patience=MINUTE)
    coordinator.work()
    away = dict.fromkeys((mobile.peer_id, backend.peer_id), 3 * MINUTE)
    assert coordinator.work(clock.now_ms() + 2 * MINUTE, silent=away) == [], "one that is merely away is no alert"
    no_room = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))}
    assert mobile.fails("wait", "--timeout", 30, **no_room)["code"] in ("cannot_write", "disk_full")
    coordinator.work()
    del away[mobile.peer_id]
    assert coordinator.work(clock.now_ms() + 2 * MINUTE, silent=away) == ["cannot_receive"]
    assert coordinator.work(clock.now_ms() + HOUR, silent=away | {mobile.peer_id: HOUR}) == []


def test_health_tells_information_from_alerts_and_a_dead_path_from_silence(backend, mobile):
    coordinator = Clocked(backend)
    now = clock.now_ms()
    gone = {mobile.peer_id: 37 * HOUR}
    assert coordinator.work(now, silent={mobile.peer_id: 35 * HOUR}) == []
    coordinator.work(now + 12 * HOUR - MINUTE)
    assert said(backend, "cluster_health") == ["OK: peers 2, open tasks 0."]
    assert coordinator.work(now, silent=gone) == ["stale"] and woken(backend) == []
    assert coordinator.work(now, silent=gone, path="The tunnel is down.") == ["path_down"]
    assert woken(backend) == ["alert"]
    assert coordinator.work(now + 13 * HOUR, path="The tunnel is down.") == ["path_down", "unhandled"]
    assert "Nobody has dealt" in said(backend, "cluster_health")[-1] and woken(backend) == []

    backend.send("unfetched")
    assert "unread" in coordinator.work(now + 14 * HOUR, silent={mobile.peer_id: 3 * HOUR})
    mobile.api().inbox()
    mobile.rows("UPDATE messages SET stored_at = stored_at - ?", 3 * HOUR)
    coordinator.work(now + 15 * HOUR)
    coordinator.work(now + 16 * HOUR)
    mobile.api().inbox()
    assert coordinator.work(now + 16 * HOUR) == ["unread"] and "mobile has 1 unread" in said(backend, "info")[-1]


def test_a_nearly_full_queue_alerts_and_a_full_one_only_delays_a_task(backend, mobile):
    assert Quota().fullness([Usage(10_000, 0), Usage(1, 0)]) == Quota().fullness([Usage(8000, 1)] * 5) == 80
    coordinator = Clocked(backend)
    backend.kill_relay()
    with closing(sqlite3.connect(backend.control.database)) as db, db:
        key = backend.mailbox.peer_dir.roster().bridge_id, mobile.peer_id, backend.peer_id
        db.execute("INSERT OR REPLACE INTO usage VALUES (?, ?, ?, 12500, 0)", key)
    backend.port = None
    backend.host()
    assert coordinator.work() == ["queue_full"] and woken(backend) == ["alert"]
    task = backend.api().tasks.create("Refused at first", to="mobile")
    assert woken(backend) == ["undelivered"]
    backend.kill_relay()
    with closing(sqlite3.connect(backend.control.database)) as db, db:
        db.execute("DELETE FROM usage")
    backend.rows("UPDATE settings SET value = 1 WHERE key = 'hidden_refused'")
    backend.host()
    mobile.run("resume", backend.mailbox.peer_dir.address)
    assert [one.id for one in mobile.api().tasks.list()] == [task.id], "it is sent again once there is room"
    host = backend.mailbox.peer_dir
    assert control.in_same_folder(host).address == host.address, "the coordinator followed the new port"
