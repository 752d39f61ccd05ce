import pytest

from tests.support import needs

from .plan import Plan
from .run import Run


@needs.posix
@needs.postgres
@pytest.mark.faults
@pytest.mark.daemon
def test_kills_and_a_database_crash_lose_double_and_reorder_nothing(world):
    outcome = Run(world, Plan(messages=200, peers=5, kills=3, crashes=1, checks_steadiness=False)).run()
    assert not outcome.failures
    assert outcome.counts["sends reported"] >= 200
    assert [outcome.counts[f"{kind} kills"] for kind in ("sender", "daemon", "relay", "database")] == [1, 1, 1, 1]
