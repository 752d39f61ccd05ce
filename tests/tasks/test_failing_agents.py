"""Real agents that cannot work, as another machine's peer and the coordinator see them."""

import json
import socket
import sqlite3
from contextlib import closing

import psutil
import pytest

from agent_bridge.agents.hub import callbacks
from agent_bridge.agents.hub.callback_poster import CallbackPoster
from agent_bridge.protocol import names
from agent_bridge.system import clock
from agent_bridge.tasks.coordinator import rules
from tests.agents.conftest import Fleet
from tests.soak.model import FailingModel
from tests.support.projects import until

from .helpers import HOUR, MINUTE, Clocked, woken

pytestmark = [pytest.mark.slow, pytest.mark.no_daemon(reason="a daemon would start a killed agent again")]

MOODY = "sys.exit('no luck') if 'poison' in given else print('done')"


@pytest.fixture
def fleet(backend):
    return Fleet(backend)


@pytest.fixture
def coordinator(backend):
    clocked = Clocked(backend)
    clocked.rules = clocked.rules._replace(rules=(rules.Rule(("job",), "first", ("second",)),))
    return clocked


def alerts(project):
    report = project.json("health")
    found = [f"{one['condition']}: {one['text']}" for one in report["findings"] if one["alert"]]
    assert report["ok"] == (not found)
    return [alert for alert in found if not alert.startswith("coordinator_silent")]


def routed_to(project):
    return project.json("coordinator", "explain", "a job")["role"]


def write_rules(project):
    text = '[[rule]]\nkeywords = ["job"]\nto = "first"\nfallback = ["second"]\n'
    (project.state / "coordinator.toml").write_text(text)


def ended(project, task):
    """Return a task once no agent has it to work on."""
    tasks = project.api().tasks
    return until(lambda: (now := tasks.get(task.id)).state in ("blocked", "complete", "closed") and now)


def end_rest(agent):
    with closing(sqlite3.connect(agent.path / "agent.db", timeout=30)) as db, db:
        db.execute("UPDATE runs SET started_at = started_at - ?1, ended_at = ended_at - ?1", (MINUTE,))


def retries_of(task):
    return [(step.event, step.text) for step in task.history if step.text.startswith("retry")]


def test_a_remote_peer_sees_each_fault_at_once_and_its_routing_passes_the_agent_over(world, fleet, mobile, monkeypatch):
    monkeypatch.setenv("PATH", world.env["PATH"])
    fleet.add_all(first=MOODY, second=MOODY)
    write_rules(mobile)
    first = fleet.agents.get("first")
    settings_file = first.path / "agent.toml"
    settings = settings_file.read_text()

    def assert_failing(reason, words):
        (alert,) = alerts(mobile)
        assert alert.startswith(f"agent_failing: first is failing, {words}.")
        (peer,) = [peer for peer in mobile.json("discover")["peers"] if peer["role"] == "first"]
        assert (peer["presence"], peer["presence_reason"], routed_to(mobile)) == ("failing", reason, "second")
        assert [alert.split(":")[0] for alert in alerts(fleet.project)] == ["agent_failing"]

    assert (alerts(mobile), routed_to(mobile)) == ([], "first")
    settings_file.write_text(settings + "x = [")
    assert_failing("bad_settings", "its settings cannot be read")
    assert (
        "failing, its settings cannot be read"
        in mobile.run("send", "--type", "ack", "--body", "x", "--to", "first").out
    )
    settings_file.write_text(settings.replace('cwd = ""', f"cwd = {json.dumps(str(world.root / 'gone'))}"))
    assert_failing("no_folder", "the folder that it works in is missing or unusable")
    settings_file.write_text(settings.replace('runner = "command"', 'runner = "hermes"'))
    assert_failing("runner_not_ready", "its runner lacks a key or a program")
    settings_file.write_text(settings)
    (first.path / "skills" / "huge.md").write_text("word " * 10_000)
    assert_failing("bad_settings", "its settings cannot be read")
    (first.path / "skills" / "huge.md").unlink()
    assert (alerts(mobile), routed_to(mobile)) == ([], "first")

    for _ in range(3):
        fleet.hub.fanout("poison", ["first"])
    assert fleet.agents.get("first").breaker == "closed"
    assert_failing("runs_failing", "its latest runs have failed")
    psutil.Process(first.pid).kill()
    until(lambda: "first is offline, though its user has not stopped it" in alerts(mobile)[0])
    assert routed_to(mobile) == "second"
    fleet.agents.start("first")
    assert_failing("runs_failing", "its latest runs have failed")

    with closing(sqlite3.connect(first.path / "agent.db", timeout=30)) as db, db:
        db.execute("UPDATE runs SET input_tokens = 10")
    settings_file.write_text(settings.replace("daily_tokens = 0", "daily_tokens = 5"))
    assert_failing("budget_spent", "its budget for today is spent")
    fleet.agents.stop("first")
    assert (alerts(mobile), routed_to(mobile)) == ([], "second")
    told = "".join(body for (body,) in mobile.rows("SELECT body FROM messages WHERE type = 'presence'"))
    assert "runs_failing" in told and str(world.root) not in told and "no luck" not in told


def test_a_failed_task_is_retried_then_rerouted_then_an_alert_and_its_agents_get_more_work(fleet, coordinator):
    project = fleet.project
    fleet.add_all(first=MOODY, second=MOODY)
    tasks = project.api().tasks
    task = tasks.create("A poison job")
    later = tasks.create("The next job", after=[task.id])
    for _ in range(4):
        coordinator.work(clock.now_ms() + 2 * MINUTE)
        task = ended(project, task)
        assert "task_failed" not in coordinator.work() or len(retries_of(task)) == 3
        assert tasks.get(task.id).history == task.history, "it waits before each retry"
    assert retries_of(task) == [
        ("unblock", "retry 1 of 3, after runner_failed"),
        ("hand_off", "retry 2 of 3, after runner_failed"),
        ("unblock", "retry 3 of 3, after runner_failed"),
    ]
    assert "task_failed" in coordinator.work(clock.now_ms() + HOUR)
    assert (fleet.statuses("first"), fleet.statuses("second")) == (["failed"] * 2, ["failed"] * 2)
    (alert,) = [one["text"] for one in project.json("coordinator", "status")["findings"] if one["alert"]]
    assert alert.startswith(f"{names.short(task.id)} failed at second (runner_failed), and it has been tried 4 times.")
    assert f"Waiting for it: {names.short(later.id)}" in alert

    assert fleet.agents.find_run(task.id).agent == "second"
    tasks.assign(task.id, "first")
    tasks.cancel(ended(project, task).id)
    assert fleet.agents.find_run(task.id).agent == "first"
    tasks.cancel(later.id)
    other = tasks.create("A job")
    assert coordinator.work() == ["agent_failing"], "three in a row have now failed at first"
    assert (ended(project, other).assignee_role, ended(project, other).result) == ("second", "done")

    end_rest(fleet.agents.get("first"))
    project.run("discover")
    trial, second_task = tasks.create("A job"), tasks.create("A job")
    coordinator.work()
    assert [ended(project, one).assignee_role for one in (trial, second_task)] == ["first", "second"]
    until(lambda: coordinator.work() == [])


def test_a_killed_agents_task_moves_on_and_runs_again_only_if_the_rules_say_so(fleet, coordinator):
    project = fleet.project
    fleet.add_all(first="time.sleep(60)", second=MOODY)
    tasks = project.api().tasks
    task = tasks.create("A job")
    coordinator.work()
    until(lambda: fleet.statuses("first") == ["running"] and tasks.get(task.id).state == "processing")
    first = fleet.agents.get("first")
    psutil.Process(first.pid).kill()
    until(lambda: not any(peer.listening for peer in project.api().status().peers if peer.role == "first"))
    assert coordinator.work() == [], "a restart is not worth an alert"

    default = coordinator.rules
    coordinator.rules = default._replace(retry=default.retry._replace(on=("not_started", "declined")))
    long_gone = {"now": clock.now_ms() + 6 * MINUTE, "silent": {first.peer_id: 6 * MINUTE}}
    assert sorted(coordinator.work(**long_gone)) == ["agent_failing", "task_stuck"]
    fleet.agents.start("first")
    assert ended(project, task).note.startswith("interrupted: ")
    assert coordinator.work(clock.now_ms() + HOUR) == ["task_failed", "blocked"]
    assert (fleet.statuses("first"), fleet.statuses("second")) == (["interrupted"], [])

    coordinator.rules = default
    coordinator.work(clock.now_ms() + MINUTE)
    until(lambda: fleet.statuses("first") == ["interrupted", "running"])
    psutil.Process(fleet.agents.get("first").pid).kill()
    long_gone["now"] += HOUR
    until(lambda: coordinator.work(**long_gone) and tasks.get(task.id).assignee_role == "second")
    assert ended(project, task).result == "done"
    assert retries_of(tasks.get(task.id)) == [
        ("unblock", "retry 1 of 3, after interrupted"),
        ("hand_off", "retry 2 of 3, after its agent went offline"),
    ]
    fleet.agents.stop("first")
    assert coordinator.work(**long_gone) == [], "stopping a dead agent ends its alert"


def test_nothing_is_routed_to_an_agent_that_would_decline_it_and_a_declined_task_moves_on(fleet, coordinator, mobile):
    fleet.add("first", MOODY)
    fleet.add("second", MOODY, allow=["mobile"])
    theirs = mobile.api().tasks
    routed = theirs.create("A job")
    coordinator.work()
    assert ended(mobile, routed).assignee_role == "second" and fleet.statuses("first") == []

    named, nowhere = theirs.create("A job", to="first"), theirs.create("No keyword", to="first")
    assert all(ended(mobile, task).note.startswith("declined: ") for task in (named, nowhere))
    assert mobile.fails("task", "wait", nowhere.id, "--timeout", 0.1, expect=2)["code"] == "timeout", (
        "it may be retried"
    )
    assert coordinator.work(clock.now_ms() + MINUTE) == ["task_failed", "blocked"]
    assert theirs.wait(named.id, 30).result == "done"
    assert mobile.fails("task", "wait", nowhere.id)["code"] == "task_blocked"
    fleet.agents.update("first", allow=["mobile"])
    mobile.run("discover")
    coordinator.work(clock.now_ms() + MINUTE)
    assert ended(mobile, nowhere).result == "done"
    assert fleet.statuses("first") == ["declined", "declined", "done"]


def test_an_agent_whose_model_is_back_finds_that_out_by_itself(world, fleet):
    model = FailingModel(seed=1, failing_share=0)
    world.closers.append(model.close)
    model.down_for.add("thinker")
    fleet.agents.create("thinker", "openai", model="any", base_url=model.url)
    (agent,) = fleet.agents.start("thinker")
    for _ in range(3):
        fleet.hub.fanout("job-1", ["thinker"])
    model.down_for.clear()
    assert "Its runs kept failing" in alerts(fleet.project)[0]
    assert fleet.statuses("thinker") == ["failed"] * 3, "it rests first"
    end_rest(agent)
    until(lambda: alerts(fleet.project) == [])
    check, *_ = runs = fleet.agents.runs("thinker")
    assert (len(runs), check.status, check.caller_role) == (4, "done", "thinker")


def test_one_failure_of_a_model_is_not_ok_but_wakes_nobody_and_keeps_no_work_away(world, fleet, mobile):
    model = FailingModel(seed=1, failing_share=0)
    world.closers.append(model.close)
    model.down_for.add("first")
    fleet.agents.create("first", "openai", model="any", base_url=model.url, allow=["mobile"])
    fleet.agents.start("first")
    write_rules(mobile)
    fleet.hub.fanout("job-1", ["first"])
    for project in (fleet.project, mobile):
        assert "last run failed" in alerts(project)[0]
    assert routed_to(mobile) == "first"
    assert "agent_failing" not in Clocked(fleet.project).work()


def test_a_task_for_a_named_agent_does_not_fall_to_the_default(fleet, coordinator):
    fleet.add_all(first=MOODY, second="print('done')")
    coordinator.rules = coordinator.rules._replace(default="second")
    task = fleet.project.api().tasks.create("poison", to="first")
    for _ in range(3):
        ended(fleet.project, task)
        coordinator.work(clock.now_ms() + 2 * MINUTE)
    assert (ended(fleet.project, task).assignee_role, fleet.statuses("second")) == ("first", [])


def test_an_agent_whose_database_is_damaged_or_whose_model_is_silent_is_not_ok(world, fleet, mobile):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        fleet.agents.create("first", "openai", model="any", base_url=url, timeout="1s")
        (agent,) = fleet.agents.start("first")
        assert fleet.hub.fanout("job", ["first"]).results[0].error == "run_timeout"
    assert "its last run failed" in alerts(mobile)[0]
    for content in (b"", b"junk" * 10_000):
        (agent.path / "agent.db").write_bytes(content)
        assert "its database cannot be read" in alerts(mobile)[0]
    assert "is damaged" in alerts(fleet.project)[0]
    assert fleet.agents.stop("first")[0].pid is None


def test_a_callback_waits_for_the_last_try_and_its_failure_wakes_the_source(fleet, coordinator, mobile, monkeypatch):
    posted = []
    monkeypatch.setattr(callbacks, "resume", lambda *_, **__: None)
    monkeypatch.setattr(CallbackPoster, "_post", lambda _, task, __: not posted.append(task.state))
    fleet.add("first", MOODY, allow=["mobile"])
    coordinator.rules = coordinator.rules._replace(retry=coordinator.rules.retry._replace(times=1))
    coordinator.work()
    task = mobile.api().hub.delegate("first", "poison", callback="http://127.0.0.1:1/")
    for _ in range(2):
        ended(mobile, task)
        CallbackPoster(mobile.mailbox.peer_dir)._post_those_due()
        assert posted == [] and "alert" not in woken(mobile)
        coordinator.work(clock.now_ms() + HOUR)
    assert "alert" in woken(mobile)
    CallbackPoster(mobile.mailbox.peer_dir)._post_those_due()
    assert posted == ["blocked"]


def test_deleting_an_agent_neither_repeats_its_failed_run_nor_gives_its_task_to_the_default(fleet, coordinator):
    fleet.add_all(first=MOODY, second="print('done')")
    retry = coordinator.rules.retry._replace(on=rules.RETRIED_UNASKED)
    coordinator.rules = coordinator.rules._replace(default="second", retry=retry)
    tasks = fleet.project.api().tasks
    ended(fleet.project, tasks.create("A poison job", to="first"))
    fleet.agents.stop("first")
    tasks.create("Never started", to="first")
    fleet.agents.delete("first")
    assert {"task_failed", "task_stuck"} <= set(coordinator.work(clock.now_ms() + HOUR))
    assert {task.assignee_role for task in tasks.list()} == {"first"}
