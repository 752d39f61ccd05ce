"""For every state, the page says what the commands say. Each test goes by an enum, so a new state fails it.

The report has tasks and bugs, and no peer's or agent's state. `status` has peers, and neither tasks nor bugs.
"""

import json
import re
import sqlite3
from contextlib import closing
from datetime import timedelta

import psutil
import pytest
from playwright.sync_api import expect

from agent_bridge.agents import breaker
from agent_bridge.agents.profile import Profile
from agent_bridge.agents.records import AgentState, BreakerState, RunStatus
from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.process_records import Kind
from agent_bridge.states import Activity, Ending
from agent_bridge.system import clock, daemon_report
from agent_bridge.system.context import PROCESS
from agent_bridge.system.daemon_report import Report, Trouble
from agent_bridge.system.restarts import CRASH_LOOP_FAILURES
from agent_bridge.tasks.coordinator.health_checks import PeerHealthState
from agent_bridge.tasks.lifecycle import OPEN, TaskState
from tests.support import needs
from tests.support.conversations import joined, keep_up
from tests.support.ngrok import Ngrok
from tests.support.projects import until
from tests.tasks.helpers import MINUTE, Clocked

from . import scenes
from .parts import (
    IN_CHROMIUM,
    agent,
    column,
    finding,
    go_to,
    health_cells,
    need,
    now_and_after_reload,
    peer,
    ticket,
    visit,
)

pytestmark = IN_CHROMIUM


def in_status(project, role):
    return scenes.row_with(project.json("status")["peers"], "role", role)


def in_health(project, role):
    return scenes.row_with(project.json("health")["peers"], "role", role)


def presences(sender, project):
    """Take a project's agent through each presence, and yield that."""
    yield Activity.OFFLINE
    project.start_daemon()
    conversation = joined(project)
    hook = conversation.listen()
    yield Activity.LISTENING
    sender.send("Work")
    conversation.take(hook)
    yield Activity.WORKING
    conversation.event("PermissionRequest")
    yield Activity.WAITING_FOR_USER
    conversation.listen("StopFailure", error="rate_limit")
    yield Activity.FAILING
    conversation.kill()
    yield Activity.NO_AGENT
    project.run("pause")
    yield Activity.PAUSED


@pytest.mark.daemon
def test_each_presence_of_a_peer(page, backend, mobile):
    mobile.stop_daemon()
    visit(page, backend, "Health")
    seen = set()
    for activity in presences(backend, mobile):

        def has_settled(activity=activity):
            if activity is not Activity.OFFLINE:
                keep_up(mobile)
            return in_status(backend, "mobile")["presence"] == activity

        until(has_settled)
        assert_same_presence(page, backend)
        seen.add(activity)
    assert seen == set(Activity) - {Activity.UNKNOWN}


def test_the_unknown_presence_of_a_peer_that_woke_and_no_longer_listens(page, backend, mobile):
    backend.send("It is 42.", type="answer")
    mobile.wait()
    visit(page, backend, "Health")
    until(lambda: in_status(backend, "mobile")["presence"] == Activity.UNKNOWN)
    assert_same_presence(page, backend)


def assert_same_presence(page, project):
    words = re.search(r"mobile \w+ \((.+?)\)", project.run("health").out)[1]
    assert re.search(rf"^mobile \(\w+\): {re.escape(words)}", project.run("status").out, re.MULTILINE)
    expect(peer(page, "mobile").locator(".state")).to_have_text(re.compile(f"^{re.escape(words)}", re.IGNORECASE))
    expect(health_cells(page, "mobile").nth(1)).to_have_text(words, ignore_case=True)


@pytest.mark.parametrize("ending", Ending)
def test_each_ending_of_a_peer(page, backend, mobile, ending):
    project, command, words = {
        Ending.KICKED: (backend, ["kick", "mobile"], "Kicked"),
        Ending.LEFT: (mobile, ["close"], "Left"),
        Ending.CLOSED: (backend, ["close"], "The bridge is closed"),
    }[ending]
    visit(page, mobile, "Health")
    project.run(*command)
    expect(peer(page, "mobile").locator(".state")).to_have_text(words)
    page.reload()
    expect(peer(page, "mobile").locator(".state")).to_have_text(words)
    expect(page.get_by_role("heading", name="Not being checked")).to_be_visible()
    assert mobile.json("status", expect=None)["ended"] == ending
    assert mobile.fails("health", expect=None)["code"] == ending


def health_states(checker, project):
    """Take a project through each state that a health check tells apart, and yield that."""
    yield PeerHealthState.NOT_LISTENING
    scenes.write_rules(checker, stale_after="1s")
    yield PeerHealthState.STALE
    conversation = joined(project)
    hook = conversation.listen()
    yield PeerHealthState.IDLE
    checker.send("Work")
    conversation.take(hook)
    conversation.listen("PostToolUse")
    yield PeerHealthState.OK
    conversation.listen("StopFailure", error="rate_limit")
    keep_up(project)
    yield PeerHealthState.HELD_UP
    scenes.write_rules(checker, probe_patience="1s")
    with closing(sqlite3.connect(project.mailbox.peer_dir.path / "journal.db", timeout=30)) as journal:
        journal.execute("BEGIN IMMEDIATE")
        yield PeerHealthState.CANNOT_RECEIVE


def test_each_health_state_of_a_peer(page, backend, mobile):
    visit(page, backend, "Health")
    seen = set()
    for state in health_states(backend, mobile):
        until(lambda state=state: in_health(backend, "mobile")["state"] == state)
        expect(health_cells(page, "mobile").first).to_have_text(state.replace("_", " "))
        seen.add(state)
    # The next test has that one, which takes a tunnel.
    assert seen == set(PeerHealthState) - {PeerHealthState.CUT_OFF}


@needs.posix
def test_a_peer_that_is_cut_off_while_the_tunnel_is_down(page, world):
    ngrok = Ngrok(world)
    backend = world.project("backend")
    backend.host("--ngrok")
    world.join(backend, "mobile")
    visit(page, backend, "Health")
    expect(health_cells(page, "mobile").first).to_have_text("not listening")
    ngrok.behave(start_error=108)
    psutil.Process(ngrok.edge.endpoint["pid"]).kill()
    expect(health_cells(page, "mobile").first).to_have_text("cut off")
    expect(finding(page, "Path down")).to_contain_text("The tunnel is down.")
    health = backend.json("health")
    assert scenes.row_with(health["peers"], "role", "mobile")["state"] == PeerHealthState.CUT_OFF
    assert scenes.row_with(health["findings"], "condition", "path_down")["alert"]
    until(lambda: "ERR_NGROK_108" in " ".join(backend.json("status")["warnings"]))
    assert_same_presence(page, backend)


def agent_states(fleet):
    """Take an agent through each state, and yield that with its presence, and whether it is cause for an alert."""
    process = psutil.Process(fleet.add("helper", "time.sleep(100)").pid)
    profile = Profile(PROCESS, "helper")
    yield AgentState.IDLE, Activity.LISTENING, False
    settings = profile.file.read_text()
    profile.file.write_text(settings + "x = [")
    yield AgentState.BROKEN, Activity.FAILING, True
    assert in_health(fleet.project, "helper")["state"] == PeerHealthState.HELD_UP
    profile.file.write_text(settings)
    fleet.hub.delegate("helper", "Work")
    until(lambda: fleet.statuses("helper") == [RunStatus.RUNNING])
    yield AgentState.BUSY, Activity.LISTENING, False
    scenes.write_rules(fleet.project, probe_patience="0.1s")
    process.suspend()
    yield AgentState.SUSPENDED, Activity.FAILING, True
    process.kill()
    yield AgentState.DEAD, Activity.OFFLINE, True
    assert fleet.statuses("helper") == [RunStatus.INTERRUPTED]
    assert [len(fleet.agents.runs(status=status)) for status in ("running", "interrupted")] == [0, 1]
    yield from states_under_supervision(profile)
    fleet.agents.stop("helper")
    yield AgentState.STOPPED, Activity.OFFLINE, False


def states_under_supervision(profile):
    """These pass in a moment, or end the page too, so the locks and files that show them are made here."""
    state_dir = profile.peer_dir().state_dir
    record = process_records.find(PROCESS, profile.status().peer_id, Kind.AGENT)
    with profile.process.alone():
        yield AgentState.STARTING, Activity.OFFLINE, True
    state_dir.daemon.lock.parent.mkdir(exist_ok=True)
    with state_dir.daemon.held():
        state_dir.daemon.ready()
        yield AgentState.RESTARTING, Activity.OFFLINE, True
        trouble = Trouble("agent helper", "agent.log", CRASH_LOOP_FAILURES, 1, None, is_running=False)
        daemon_report.write(state_dir.path, Report({record.key: trouble}))
        yield AgentState.CRASH_LOOP, Activity.OFFLINE, True
    process_records.write(state_dir, record._replace(is_down=True))
    yield AgentState.DOWN, Activity.OFFLINE, False


def assert_same_agent(page, project, words, *, is_alert):
    """The page has to be at Health."""
    expect(health_cells(page, "helper").nth(1)).to_have_text(words, ignore_case=True)
    expect(peer(page, "helper").locator(".state")).to_contain_text(words, ignore_case=True)
    expect(finding(page, "Agent failing")).to_have_count(int(is_alert))
    assert f"service): {words}" in project.run("status").out
    health = project.run("health").out
    assert re.search(rf"helper \w+ \({words}[;)]", health)
    assert ("alert agent_failing" in health) == is_alert


@pytest.mark.no_daemon(reason="a daemon would start the killed agent again")
def test_each_state_of_an_agent(page, fleet):
    project = fleet.project
    visit(page, project)
    in_ps = {AgentState.IDLE: "running", AgentState.BUSY: "running", AgentState.BROKEN: "running"}
    seen = set()
    for state, presence, is_alert in agent_states(fleet):
        until(lambda state=state: project.json("agent", "list")["agents"][0]["condition"] == state)
        (info,) = project.json("agent", "list")["agents"]
        assert info["state"] in (("idle", "busy") if info["pid"] else ("stopped",))
        words = state.replace("_", " ")
        go_to(page, "Agents")
        expect(agent(page, "helper").locator("header .pill").first).to_have_text(words)
        go_to(page, "Health")
        assert_same_agent(page, project, f"{presence}, {words}", is_alert=is_alert)
        listed = [row["state"] for row in project.json("ps")["processes"] if row["kind"] == "agent"]
        assert listed == ([] if state is AgentState.STOPPED else [in_ps.get(state, state)])
        seen.add(state)
    assert seen == set(AgentState)


def breaker_states(fleet):
    """Take an agent's breaker through each state, and yield that with the words for the agent."""
    fleet.add("helper", "sys.exit(1)")
    profile = Profile(PROCESS, "helper")
    yield BreakerState.CLOSED, "listening, idle"
    started = clock.now_ms()
    for attempt in range(breaker.FAILURES):
        fleet.project.fails("ask", "helper", f"Attempt {attempt}")
    until(lambda: profile.status().breaker is BreakerState.OPEN)
    assert profile.status().rests_until >= started + 1000 * breaker.REST_SECONDS
    # The end of its rest is moved, so that the test neither races it nor waits for it.
    profile.process.update(rests_until=started + 60 * MINUTE)
    yield BreakerState.OPEN, "failing, idle, breaker open"
    profile.process.update(rests_until=started)
    yield BreakerState.HALF_OPEN, "failing, idle, breaker half open"


def test_each_state_of_an_agents_breaker(page, fleet):
    project = fleet.project
    visit(page, project)
    seen = set()
    for state, words in breaker_states(fleet):
        go_to(page, "Agents")
        expect(agent(page, "helper").locator("header .pill")).to_have_text(words.split(", ")[1:])
        go_to(page, "Health")
        assert_same_agent(page, project, words, is_alert=state is not BreakerState.CLOSED)
        assert project.json("agent", "list")["agents"][0]["breaker"] == state
        assert project.json("discover")["peers"][0]["agent"]["breaker"] == state
        seen.add(state)
    assert seen == set(BreakerState)


def run_statuses(fleet, stranger):
    """Give an agent a run with each status, and yield that. Each is the agent's latest run."""
    project = fleet.project
    fleet.add("helper", "time.sleep(100) if 'hang' in last else None\nprint('ok')\nsys.exit(last == 'fail')")
    project.run("ask", "helper", "succeed")
    yield RunStatus.DONE
    project.fails("ask", "helper", "fail")
    yield RunStatus.FAILED
    stranger.fails("ask", "helper", "succeed")
    yield RunStatus.DECLINED
    task = fleet.hub.delegate("helper", "hang")
    yield RunStatus.RUNNING
    project.run("task", "cancel", task.id)
    yield RunStatus.CANCELLED
    project.start("ask", "helper", "hang again")
    yield RunStatus.RUNNING
    fleet.agents.stop("helper")
    yield RunStatus.INTERRUPTED
    fleet.agents.update("helper", timeout="1s")
    fleet.agents.start("helper")
    project.fails("ask", "helper", "hang once more", expect=None)
    yield RunStatus.TIMEOUT


def test_each_status_of_a_run(page, fleet, mobile):
    visit(page, fleet.project, "Agents")
    seen = set()
    for status in run_statuses(fleet, mobile):
        until(lambda status=status: fleet.project.json("runs", "list")["runs"][0]["status"] == status)
        expect(agent(page, "helper").locator(".run .pill").first).to_have_text(status)
        seen.add(status)
    assert seen == set(RunStatus)


def test_each_state_of_a_task(page, backend, mobile):
    visit(page, backend, "Board")
    states = scenes.task_in_each_state(backend, mobile)
    for _ in now_and_after_reload(page):
        for title, state in states.items():
            expect(column(page, state).locator("a.title")).to_have_text([title])
    listed = backend.json("task", "list")["tasks"]
    assert {task["title"]: task["state"] for task in listed} == states
    assert dict(re.findall(r"^\| task_\w+ \| (.+?) \| (\w+) \|", scenes.report(backend), re.MULTILINE)) == states

    go_to(page, "Health")
    health = backend.json("health")
    held = sum(state in OPEN and state is not TaskState.INITIATED for state in states.values())
    expect(health_cells(page, "mobile").last).to_have_text(str(held))
    assert scenes.row_with(health["peers"], "role", "mobile")["open_tasks"] == held
    for condition, state in (("blocked", TaskState.BLOCKED), ("unrouted", TaskState.INITIATED)):
        task = scenes.row_with(listed, "state", state)
        expect(finding(page, condition).get_by_role("link")).to_have_text([task["title"]])
        assert task["id"][:15] in scenes.row_with(health["findings"], "condition", condition)["text"]


def test_a_task_that_is_past_its_due_time(page, backend, mobile):
    task = scenes.overdue_task(backend, "Renew the certificate", to="mobile")
    visit(page, backend, "Board")
    expect(ticket(page, task.title)).to_contain_text("Overdue: past its due time")
    go_to(page, "Health")
    expect(finding(page, "Overdue").get_by_role("link")).to_have_text([task.title])
    assert "past its due time" in backend.run("task", "list").out
    assert f"Overdue: {task.id[:15]}" in backend.run("health").out
    assert "overdue: past its due time" in scenes.report(backend)


def test_a_task_whose_missed_due_time_is_moved_later(page, backend, mobile):
    coordinator = Clocked(backend)
    task = backend.api().tasks.create("Renew the certificate", to="mobile", due=timedelta(hours=1))
    coordinator.work(clock.now_ms() + 61 * MINUTE)
    visit(page, backend, "Board")
    expect(ticket(page, task.title)).to_contain_text("Overdue: not completed in time")
    backend.run("task", "update", task.id, "--due", "90m")
    for _ in now_and_after_reload(page):
        expect(ticket(page, task.title)).not_to_contain_text("Overdue")
        expect(need(page, "Overdue task")).to_have_count(0)
    for text in (mobile.run("task", "list").out, backend.run("health").out, scenes.report(backend)):
        assert "overdue" not in text.lower()
    # The new time is a first deadline again, so missing it brings an alert and no hand-off.
    coordinator.work(clock.now_ms() + 91 * MINUTE)
    expect(ticket(page, task.title)).to_contain_text("Overdue: not completed in time")


def test_each_state_of_a_bug(page, backend, mobile):
    visit(page, backend, "Cycle")
    states = scenes.bug_in_each_state(backend, mobile)
    for _ in now_and_after_reload(page):
        expect(page.locator(".bugs li .id")).to_have_text(list(states))
        expect(page.locator(".bugs li .pill")).to_have_text(list(states.values()))
    go_to(page, "All messages")
    in_summary = page.locator("#summary li").filter(has=page.locator(".id", has_text=re.compile("^B")))
    expect(in_summary.locator(".pill")).to_have_text(list(states.values()))
    assert {bug["id"]: bug["status"] for bug in json.loads(scenes.report(backend, "json"))["bugs"]} == states
    assert dict(re.findall(r"^### (B\d+).* \((.+)\)$", scenes.report(backend), re.MULTILINE)) == states
