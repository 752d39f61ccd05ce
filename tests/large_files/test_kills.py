import pytest

from . import kills


@pytest.mark.faults
@pytest.mark.daemon
@pytest.mark.timeout(400)
def test_a_large_file_arrives_through_kills_in_little_memory_while_mail_flows(world, database):
    # PostgreSQL is the slower store, and this much is still well over the memory limit.
    mib = 1024 if database.endswith(".db") else 384
    killed_at, notes, _ = kills.run(world, database, mib)
    assert list(killed_at) == ["sender", "relay", "recipient"] and notes == 3
