"""What those who wait for a task are told once a real agent has failed it."""

import pytest

from agent_bridge import BridgeError, TimedOut
from agent_bridge.protocol import names
from agent_bridge.system import clock
from agent_bridge.tasks.coordinator import rules
from tests.agents.conftest import Fleet
from tests.gateways.test_rpc import serve
from tests.support import needs

from .helpers import HOUR, Clocked
from .test_failing_agents import MOODY, alerts, ended


@pytest.fixture
def fleet(backend):
    return Fleet(backend)


def retrying_once(project):
    coordinator = Clocked(project)
    coordinator.rules = coordinator.rules._replace(retry=coordinator.rules.retry._replace(times=1))
    coordinator.work()
    return coordinator


def test_waiting_ends_when_a_prerequisite_is_cancelled_and_not_when_a_person_has_blocked_it(backend):
    tasks = backend.api().tasks
    first = tasks.create("Build")
    second = tasks.create("Test", after=[first.id])
    third = tasks.create("Release", after=[second.id])
    tasks.block(first.id, "Until Monday.")
    with pytest.raises(TimedOut) as timeout:
        tasks.wait(third.id, 0, fail_fast=True)
    assert timeout.value.fix.startswith("This is normal.")

    tasks.cancel(first.id)
    error = backend.fails("task", "wait", third.id)
    cause = f"{names.short(third.id)} waits for {names.short(first.id)}, which is cancelled."
    assert (error["code"], error["message"]) == ("task_stranded", cause)
    with pytest.raises(TimedOut) as timeout:
        tasks.wait(third.id, 0)
    assert timeout.value.message.endswith(cause), "without fail_fast, Python waits as version 0.1.0 did"

    backend.run(*error["fix"].partition("agent-bridge ")[2].split())
    with pytest.raises(TimedOut):
        tasks.wait(third.id, 0, fail_fast=True)


@pytest.mark.slow
def test_a_task_that_has_failed_for_good_ends_later_waits_and_is_an_alert_with_the_coordinator_dead(fleet):
    project = fleet.project
    fleet.add("first", MOODY)
    coordinator = retrying_once(project)
    tasks = project.api().tasks
    task = tasks.create("poison", to="first")
    later = tasks.create("Next", to="first", after=[task.id])
    ended(project, task)
    with pytest.raises(TimedOut):
        tasks.wait(later.id, 0, fail_fast=True)
    # Between its passes, this coordinator is as good as dead.
    (alert,) = alerts(project)
    assert alert.startswith("task_failed: ") and "no coordinator is at work to try it again" in alert

    coordinator.work(clock.now_ms() + HOUR)
    ended(project, task)
    assert "task_failed" in coordinator.work(clock.now_ms() + HOUR)
    with pytest.raises(BridgeError, match=r"has failed \(runner_failed\) and is not being retried"):
        tasks.wait(later.id, 30, fail_fast=True)
    (alert,) = alerts(project)
    assert f"it has been tried 2 times. Waiting for it: {names.short(later.id)}" in alert

    tasks.cancel(later.id)
    tasks.cancel(task.id)
    assert alerts(project) == [], "the board ends the alert, though no coordinator has cleared it"


@pytest.mark.slow
@needs.need(needs.program("curl"), "needs curl")
def test_json_rpc_calls_a_task_failed_only_once_no_retry_is_to_come(fleet):
    project = fleet.project
    fleet.add("first", MOODY)
    coordinator = retrying_once(project)
    _, rpc = serve(project)
    tasks = project.api().tasks
    task = tasks.create("poison", to="first")
    ended(project, task)
    assert rpc("message.get", id=task.id)["status"] == "pending"
    assert rpc("message.get", id=fleet.agents.find_run(task.id).id)["status"] == "failed"

    coordinator.rules = coordinator.rules._replace(retry=coordinator.rules.retry._replace(on=rules.RETRIED_UNASKED))
    coordinator.work()
    message = rpc("message.get", id=task.id)
    assert (message["status"], message["error"].partition(":")[0]) == ("failed", "runner_failed")

    tasks.assign(task.id, "backend")
    assert rpc("message.get", id=task.id)["status"] == "pending"
    tasks.ack(task.id)
    tasks.start(task.id)
    tasks.complete(task.id, "Done by a person.")
    message = rpc("message.get", id=task.id)
    assert (message["status"], message["response"]) == ("done", "Done by a person.")
