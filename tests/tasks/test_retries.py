"""Counting a task's retries from its history."""

from types import SimpleNamespace

import pytest

from agent_bridge.tasks.coordinator import retries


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
