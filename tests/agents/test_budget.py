"""Tokens on record, and the daily budget."""

import pytest

from agent_bridge import BridgeError
from agent_bridge.agents import budget
from agent_bridge.agents.profile import Profile
from agent_bridge.agents.store import Store
from agent_bridge.system import clock
from agent_bridge.system.context import PROCESS
from tests.soak.model import FailingModel


@pytest.fixture
def model(world):
    """Each of its answers takes 100 tokens in and 5 out."""
    model = FailingModel(seed=1, failing_share=0)
    world.closers.append(model.close)
    return model


def test_an_agent_stops_at_its_budget_until_that_is_raised_or_the_day_ends(fleet, model, monkeypatch):
    fleet.agents.create("writer", "openai", model="local", base_url=model.url, daily_tokens=200)
    fleet.agents.start("writer")
    answers = [fleet.hub.ask("writer", f"job-{number}") for number in (1, 2)]
    assert [(answer.input_tokens, answer.output_tokens) for answer in answers] == [(100, 5), (100, 5)]
    assert "100 tokens in, 5 out" in fleet.project.run("runs", "list").out
    assert fleet.project.json("runs", "stats")["input_tokens"] == 200

    for _ in range(6):
        with pytest.raises(BridgeError, match="210 of its 200 tokens") as raised:
            fleet.hub.ask("writer", "job-3")
        assert raised.value.code == "budget_spent"
    assert len(model.asked) == 2
    assert fleet.agents.get("writer").breaker == "closed"
    assert not fleet.project.json("health")["ok"]

    profile = Profile(PROCESS, "writer")
    tomorrow = clock.now_ms() + 25 * 3600 * 1000
    with monkeypatch.context() as later:
        later.setattr(clock, "now_ms", lambda: tomorrow)
        assert budget.refusal(Store(profile), profile.settings()) is None

    fleet.agents.update("writer", daily_tokens=1000)
    assert fleet.hub.ask("writer", "job-4").ok


def test_a_budget_that_the_runner_gives_no_figures_for_is_warned_of(fleet, model):
    created = fleet.project.json("agent", "create", "coder", "--runner", "codex", "--daily-usd", "5")
    assert "daily_usd limits nothing" in created["warnings"][0]
    fleet.agents.create("writer", "openai", model="local", base_url=model.url, daily_usd=5, daily_tokens=500)
    assert fleet.agents.cautions("writer") == []
    fleet.agents.run("writer", "job-1")
    (warning,) = fleet.agents.cautions("writer")
    assert "daily_usd limits nothing" in warning
