"""Each check fails when it should."""

from collections import Counter

import pytest

from . import steadiness
from .checks import StreamErrors, stream_errors
from .plan import SPARED_PEERS, Kind, Plan
from .steadiness import Tenth

NO_ERRORS = StreamErrors([], [], [], [])
STEADY = Tenth(0, 1000, 10, 50, 5, 1, {"relay": 4}, {"daemon 0": 50}, {"daemon 0": 10}, 100_000, 40)


@pytest.mark.parametrize(
    ("arrived", "errors"),
    [
        ([1, 2, 4], {}),
        ([1, 2, 3, 4], {}),
        ([1, 4], {"lost": [2]}),
        ([1, 2, 4, 2], {"doubled": [2]}),
        ([1, 2, 3, 3, 4], {"doubled": [3]}),
        ([2, 1, 4], {"out_of_order": [1]}),
        ([1, 2, 4, 3], {"out_of_order": [3]}),
        ([1, 2, 4, 5], {"never_sent": [5]}),
    ],
)
def test_only_a_cut_send_may_be_missing_and_none_may_be_doubled_or_swapped(arrived, errors):
    assert stream_errors(reported=[1, 2, 4], cut=[3], arrived=arrived) == NO_ERRORS._replace(**errors)


def test_an_unordered_message_may_come_late_but_not_twice():
    assert stream_errors([1, 3], [2], [1, 3, 2], unordered={2}) == NO_ERRORS
    assert stream_errors([1, 3], [2], [1, 2, 3, 2], unordered={2}).doubled == [2]


def failures(tenths):
    return [check.name for check in steadiness.checks(tenths) if not check.has_passed]


@pytest.mark.parametrize(
    ("name", "growth"),
    [
        ("a send, median ms", lambda n: {"send_ms": 50 + 5 * n}),
        ("a send's CPU, in yardsticks", lambda n: {"send_cpu_ms": 5 + 0.2 * n}),
        ("a send's CPU, in yardsticks", lambda n: {"yardstick_ms": 1 - 0.04 * n}),
        ("CPU ms a message, relay", lambda n: {"cpu_ms": {"relay": 4 + 0.4 * n}}),
        ("memory MB, daemon 0", lambda n: {"megabytes": {"daemon 0": 50 + n}}),
        ("descriptors, daemon 0", lambda n: {"descriptors": {"daemon 0": 10 + n}}),
        ("database, thousand rows", lambda n: {"rows": 100_000 + 5000 * n}),
        ("database, MB", lambda n: {"stored_megabytes": 40 + 2 * n}),
    ],
)
def test_a_growing_figure_fails_its_own_check(name, growth):
    assert failures([STEADY._replace(**growth(n)) for n in range(10)]) == [name]


def test_a_machine_that_slows_down_is_not_taken_for_a_slower_send():
    assert failures([STEADY._replace(send_cpu_ms=5 + 0.2 * n, yardstick_ms=1 + 0.04 * n) for n in range(10)]) == []


def test_storage_may_grow_until_ids_expire():
    assert failures([STEADY._replace(rows=30_000 * min(n + 1, 3)) for n in range(10)]) == []


def test_the_seed_fixes_the_faults():
    assert Plan(seed=1).faults() == Plan(seed=1).faults() != Plan(seed=2).faults()


def test_the_full_plan_has_all_its_faults_and_spares_two_peers():
    faults = Plan().faults()
    kinds = Counter(fault.kind for fault in faults)
    assert kinds == {Kind.SENDER: 400, Kind.DAEMON: 400, Kind.RELAY: 200, Kind.DATABASE: 10}
    assert all(fault.number not in SPARED_PEERS for fault in faults if fault.kind in (Kind.SENDER, Kind.DAEMON))
