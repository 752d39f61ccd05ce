"""For every state, the page says what the commands say. Each test goes by an enum, so a new state fails it.

The report has tasks and bugs, and no peer's or agent's state. `status` has peers, and neither tasks nor bugs.
"""

import json
import re
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from agent_bridge.agents.records import AgentState, RunStatus
from agent_bridge.states import Activity, Ending
from agent_bridge.system import clock
from agent_bridge.tasks.coordinator.health_checks import PeerHealthState
from agent_bridge.tasks.lifecycle import OPEN, TaskState
from tests.support.conversations import joined, keep_up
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
    # A peer is cut off only behind a tunnel.
    assert seen == set(PeerHealthState) - {PeerHealthState.CUT_OFF}


def agent_states(fleet):
    """Take an agent through each state, and yield that with the presence that its peers should see."""
    fleet.add("helper", "time.sleep(100)")
    yield AgentState.IDLE, Activity.LISTENING
    fleet.project.start("ask", "helper", "Work")
    yield AgentState.BUSY, Activity.LISTENING
    fleet.agents.stop("helper")
    yield AgentState.STOPPED, Activity.OFFLINE


def test_each_state_of_an_agent(page, fleet):
    project = fleet.project
    visit(page, project)
    seen = set()
    for state, presence in agent_states(fleet):
        until(lambda state=state: project.json("agent", "list")["agents"][0]["state"] == state)
        go_to(page, "Agents")
        expect(agent(page, "helper").locator("header .pill").first).to_have_text(state)
        go_to(page, "Health")
        expect(health_cells(page, "helper").nth(1)).to_have_text(presence, ignore_case=True)
        expect(peer(page, "helper")).to_contain_text(presence.capitalize())
        assert in_status(project, "helper")["presence"] == in_health(project, "helper")["presence"] == presence
        seen.add(state)
    assert seen == set(AgentState)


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
