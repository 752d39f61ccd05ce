"""What is tried again, and how the tries are counted."""

from types import SimpleNamespace

import pytest

from agent_bridge.agents import self_check
from agent_bridge.agents.fitness import Fitness
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.system.context import PROCESS
from agent_bridge.tasks.coordinator import retries, rules_location
from tests.agents.turns import BLANK


@pytest.mark.parametrize(("error", "counted"), [("runner_failed", 1), ("breaker_open", 0)])
def test_a_retry_that_meets_an_open_breaker_does_not_count(monkeypatch, error, counted):
    def step(verb, by, text):
        return SimpleNamespace(verb=verb, by=by, assignee="agent", text=text, at=0, refused=None)

    monkeypatch.setattr(retries, "joined_as_coordinator", lambda member: member == "coordinator")
    roster = SimpleNamespace(members={"agent": "agent", "coordinator": "coordinator"})
    steps = [
        step("block", "agent", "runner_failed: no"),
        step("unblock", "coordinator", "retry 1 of 3, after runner_failed"),
        step("block", "agent", f"{error}: no"),
    ]
    assert retries.history_of(SimpleNamespace(steps=steps), roster).retries == counted


def test_a_run_that_may_have_had_effects_is_repeated_only_if_a_file_says_so(host):
    folder = StateDir.find(PROCESS, host.state)
    assert rules_location.load(folder).retry.on == ("not_started", "declined")
    (host.state / "coordinator.toml").write_text("[retry]\ntimes = 1")
    assert rules_location.load(folder).retry.on == ("not_started", "declined")
    (host.state / "coordinator.toml").write_text('[retry]\non = ["failed"]')
    assert rules_location.load(folder).retry.on == ("failed",)


@pytest.mark.parametrize(
    ("args", "read_only", "is_due"), [((), False, True), (("-x",), True, True), (("-x",), False, False)]
)
def test_an_agent_checks_itself_only_if_the_check_has_its_arguments(args, read_only, is_due):
    settings = BLANK._replace(runner="claude", args=args, read_only=read_only)
    assert self_check.is_due(Fitness(settings, trial_at=0), checked_at=0, now=60_000) == is_due
