"""What is overdue, which alerts are open, and what counts as trouble: each as it is now."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest

from agent_bridge.api.project import Project
from agent_bridge.protocol import names
from agent_bridge.system import clock
from agent_bridge.system.context import PROCESS
from agent_bridge.tasks.coordinator import control
from tests.support.projects import until

from .helpers import HOUR, MINUTE, Clocked, woken

pytestmark = [
    pytest.mark.slow,
    pytest.mark.no_daemon(reason="each peer works these out from its journal, whichever process fills that"),
]


def opened(project):
    """Return the peer as the dashboard holds it, once it has fetched its mail."""
    project.run("inbox")
    return Project(PROCESS, folder=project.state).open_by_id(project.peer_id)


def announced(project):
    return {finding.condition: finding for finding in opened(project).coordinator.findings()}


def test_the_list_the_task_health_and_the_report_all_say_that_a_task_is_overdue(backend, mobile):
    tasks = backend.api().tasks
    late, finished = (tasks.create(title, to="mobile", due=timedelta(milliseconds=1)) for title in ("Late", "Done"))
    tasks.create("Early", to="mobile", due=datetime.now(UTC) + timedelta(days=1))
    tasks.cancel(finished.id)
    words = "overdue: past its due time"
    report = Path(backend.json("report")["path"]).read_text(encoding="utf-8")
    for text in (backend.run("task", "list").out, backend.run("task", "show", late.id).out, report):
        (line,) = [line for line in text.splitlines() if words in line]
        assert names.short(late.id) in line
    (backend.state / "coordinator.toml").write_text('[health]\nprobe_patience = "0.1s"')
    assert f'info overdue: "Overdue: {names.short(late.id)}."' in backend.run("health").out


def test_a_missed_deadline_is_overdue_until_the_assignee_makes_that_move(backend, mobile):
    coordinator = Clocked(backend)
    task = backend.api().tasks.create("x", to="mobile", priority="urgent")
    coordinator.work(clock.now_ms() + 16 * MINUTE)
    assert [(one.id, one.overdue) for one in opened(backend).board.overdue()] == [(task.id, "not acknowledged in time")]
    mobile.api().tasks.ack(task.id)
    assert opened(backend).board.overdue() == [] and backend.json("task", "show", task.id)["overdue"] is None


def test_the_finding_names_the_task_that_is_still_blocked(backend, mobile):
    coordinator = Clocked(backend)
    tasks = backend.api().tasks
    first, second = (tasks.create(title, to="mobile").id for title in "AB")
    for move, task in ((tasks.block, first), (tasks.block, second), (tasks.unblock, first)):
        move(task)
        coordinator.work()
    text = announced(mobile)["blocked"].text
    assert names.short(second) in text and names.short(first) not in text


def test_a_late_joiner_sees_the_open_alerts_and_nobody_is_woken_again(world, backend, mobile):
    coordinator = Clocked(backend)
    mobile.send("The bus is down.", type="answer")
    coordinator.work()
    assert "alert" in woken(backend)
    late = world.join(backend, "frontend")
    coordinator.work()
    assert announced(late)["reported_trouble"].alert
    assert woken(backend) == woken(late) == []


def test_health_is_not_ok_while_the_coordinator_is_dead(backend, mobile):
    Clocked(backend).work()
    peer = opened(backend)
    peer.status()
    health = peer.coordinator.current_health(is_fresh=True)
    assert (health.ok, health.coordinator, health.findings[0].condition) == (False, "silent", "coordinator_silent")


def test_health_is_not_ok_and_knows_no_peers_state_while_the_relay_is_down(backend, mobile):
    peer = opened(backend)
    backend.kill_relay()
    health = peer.coordinator.current_health(is_fresh=False)
    assert not health.ok and {one.state for one in health.peers} == {"unknown"}
    assert "OK" not in backend.run("health", expect=3).out


def test_a_question_or_an_everyday_word_is_no_trouble(backend, mobile):
    coordinator = Clocked(backend)
    for text in (
        "Should I add a fallback font?",
        "I added a fallback font. The relay is fine.",
        "Is the bus down?",
        '{"got": "The database write failed", "where": "relay"}',
        "Undelivered parcels are listed first.",
    ):
        mobile.send(text, type="answer")
    assert coordinator.work() == []


@pytest.mark.parametrize("text", ["Are you there? The bus is down.", "The relay is gone, so I use a fallback."])
def test_a_statement_about_the_bridge_is_trouble(backend, mobile, text):
    coordinator = Clocked(backend)
    mobile.send(text, type="answer")
    assert coordinator.work() == ["reported_trouble"]


def dismiss_a_dead_path(project, coordinator):
    coordinator.work(path="The tunnel is down.")
    peer = opened(project)
    # Without fresh presence it shows what was announced, though this coordinator runs only for single passes.
    (finding,) = peer.coordinator.current_health(is_fresh=False).findings
    peer.coordinator.dismiss(finding.key)
    assert announced(project)["path_down"].dismissed


def test_a_dismissed_alert_still_stands_and_is_dismissed_for_this_peer_only(backend, mobile):
    coordinator = Clocked(backend)
    dismiss_a_dead_path(backend, coordinator)
    coordinator.work(clock.now_ms() + HOUR, path="The tunnel is down.")
    assert "alert path_down (dismissed)" in backend.run("coordinator", "status").out
    assert not announced(mobile)["path_down"].dismissed


def test_a_dismissed_alert_that_ends_and_comes_back_while_no_page_is_open_is_seen(backend, mobile):
    coordinator = Clocked(backend)
    dismiss_a_dead_path(backend, coordinator)
    coordinator.work()
    coordinator.work(path="The tunnel is down.")
    assert not announced(backend)["path_down"].dismissed


def test_a_coordinator_that_left_a_check_unanswered_is_silent_everywhere_until_it_reports(backend, monkeypatch):
    monkeypatch.setattr(control, "_REPLY_SECONDS", 0.2)
    backend.run("coordinator", "start")
    process = psutil.Process(opened(backend).coordinator.local().pid)
    until(lambda: backend.json("status")["coordinator"] == "online")
    process.suspend()
    try:
        assert backend.api().health().coordinator == "silent"
        assert backend.json("status")["coordinator"] == "silent"
    finally:
        process.resume()
    until(lambda: backend.json("status")["coordinator"] == "online")
    assert backend.fails("grant", "coordinator", "code")["code"] == "too_wide"
