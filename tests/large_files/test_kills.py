import pytest

from . import kills


@pytest.mark.faults
@pytest.mark.daemon
def test_a_gibibyte_arrives_through_kills_in_little_memory_while_mail_flows(world, database):
    killed_at, notes, _ = kills.run(world, database, 1024)
    assert list(killed_at) == ["sender", "relay", "recipient"] and notes == 3
