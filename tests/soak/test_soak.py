import pytest

from .run import Plan, Soak


@pytest.mark.faults
@pytest.mark.daemon
@pytest.mark.timeout(420)
def test_a_team_from_one_file_outlasts_kills_and_a_failing_model(world):
    harms = ("killed", "coordinator", "misconfigured", "relay", "daemon", "refused")
    counts = Soak(world, Plan(seconds=0, harms=harms, harm_seconds=(4, 6), calm_seconds=(0, 1), task_seconds=2)).run()
    assert counts["health checks of an agent that was misconfigured"] >= 2
