"""`discover` and `status` agree on whether a peer is there."""

import psutil
import pytest

from agent_bridge.client.sync.engine import SyncEngine
from tests.support import needs
from tests.support.projects import until

IN_WORDS = ("failing, suspended", "offline", "unknown", "listening")


def seen(project, role, *flags):
    """Return a peer's state as `status` words it, and as `discover` does."""
    (listing,) = (peer for peer in project.json("discover", *flags)["peers"] if peer["role"] == role)
    return in_status(project, role), listing["state"]


def in_status(project, role):
    (line,) = (line for line in project.run("status").out.splitlines() if line.split()[0] == role)
    return next(words for words in IN_WORDS if words in line)


@pytest.mark.no_daemon(reason="needs a peer that has no connection between its commands")
def test_a_persons_agent_is_offline_then_idle_then_of_unknown_presence_once_it_has_read_mail(backend, mobile):
    assert seen(backend, "mobile") == ("offline", "offline")
    with mobile.api().listen() as listener:
        until(mobile.is_heard)
        assert seen(backend, "mobile") == ("listening", "idle")
        backend.send("Work")
        listener.confirm(listener.take(30))
    until(lambda: not mobile.is_heard())
    assert seen(backend, "mobile") == ("unknown", "busy")
    assert backend.run("discover").out == "mobile unknown, not listening\n"


def test_a_persistent_agent_listens_while_it_works_and_is_offline_once_it_has_crashed(fleet):
    project = fleet.project
    fleet.add("worker", "while last == 'wait': time.sleep(1)", start=False)
    assert seen(project, "worker") == ("offline", "offline")
    (agent,) = fleet.agents.start("worker")
    assert seen(project, "worker") == ("listening", "idle")
    fleet.hub.ask("worker", "This one it reads, so it has just woken.")
    project.send("wait", "--to", "worker")
    until(lambda: fleet.statuses("worker") == ["done", "running"])
    assert seen(project, "worker") == ("listening", "busy")
    psutil.Process(agent.pid).kill()
    fleet.agents.stop("worker")
    until(lambda: in_status(project, "worker") != "listening")
    assert seen(project, "worker") == ("offline", "offline")


@needs.not_wine("Wine reports a suspended process as running")
def test_an_agent_that_listens_and_answers_no_ping_is_neither_idle_nor_offline(fleet):
    process = psutil.Process(fleet.add("frozen").pid)
    process.suspend()
    try:
        assert seen(fleet.project, "frozen", "--timeout", 0.1) == ("failing, suspended", "busy")
    finally:
        process.resume()


@pytest.mark.parametrize("description", ["Reviews code", ""])
def test_an_agent_of_this_folder_is_described_before_it_has_ever_run(fleet, description):
    fleet.add("reviewer", start=False, description=description)
    (listing,) = fleet.hub.discover()
    assert (listing.description, listing.persistent) == (description, True)


def test_an_agent_is_not_called_stopped_because_another_call_has_just_failed(fleet, monkeypatch):
    def catch_up(engine, *arguments, real=SyncEngine.catch_up, **options):
        real(engine, *arguments, **options)
        if failures:
            failures.pop()
            engine.presence.forget()

    fleet.add("echo")
    monkeypatch.setattr(SyncEngine, "catch_up", catch_up)
    failures = ["in another thread"]
    assert fleet.hub.ask("echo", "hello").answer == "hello"
    failures = ["in another thread"]
    assert [listing.state for listing in fleet.hub.discover()] == ["idle"]


@pytest.mark.slow
def test_doctor_does_not_take_a_failed_run_or_a_refusal_for_a_wake(world, fleet):
    fleet.add("broken", "sys.exit(3)")
    stranger = world.join(fleet.project, "mobile")
    for asker, words in ((fleet.project, "its run failed"), (stranger, "declined it")):
        check = asker.run("doctor", "--json", "--wake", "broken", expect=1).json["checks"][-1]
        assert (check["name"], check["status"]) == ("wake", "fail") and words in check["detail"]
