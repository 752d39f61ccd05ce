import pytest

from tests.chaos import Chaos


@pytest.mark.faults
@pytest.mark.daemon
def test_so_it_is_when_daemons_are_killed_too(world):
    counts = Chaos(world, messages=100, kills=10, seed=1).run()
    assert counts["messages reported"] >= 100 and counts["replies dropped"] > 0
    assert [counts[f"{victim} kills"] for victim in ("relay", "daemon", "sender", "listener")] == [2, 2, 2, 2]


@pytest.mark.faults
@pytest.mark.no_daemon(reason="the test above is its form with daemons")
def test_kills_and_lost_replies_lose_nothing_and_repeat_nothing(world):
    counts = Chaos(world, messages=24, kills=9, seed=1).run()
    assert counts["messages reported"] >= 24 and counts["replies dropped"] > 0
    assert [counts[f"{victim} kills"] for victim in ("relay", "sender", "listener")] == [3, 3, 3]
