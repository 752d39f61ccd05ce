"""The relay's sends a second on each store, and the cost of its idle listeners."""

from contextlib import closing

from benchmarks.relay import throughput
from tests.support.postgres import Postgres

from .row import Row
from .stage import new_world


def on_sqlite():
    with new_world() as world:
        yield from _rows("SQLite", throughput.sends(world), target=0.7)


def on_postgres():
    with closing(Postgres()) as cluster, new_world() as world:
        yield from _rows("PostgreSQL", throughput.sends(world, cluster), target=0.6)


def listeners():
    with new_world() as world:
        costs = throughput.listeners(world)
    what = f"Megabytes of one relay process with {costs.count:,} idle listeners"
    yield Row(what, costs.megabytes, f"They take {costs.idle_core_percent:.1f}% of a core", at_most=300)
    many = costs.p99_wake_ms
    few = costs.p99_wake_among_few_ms
    yield Row("Its p99 wake, against that with 10 listeners", many / few, f"{many:.2f} ms and {few:.2f} ms", at_most=2)


def _rows(store, rates, target):
    first = f"Relay sends a second on {store}, against the floor there, in one bridge"
    for what, rate in ((first, rates.one_bridge), (f"In {throughput.CONNECTIONS} bridges", rates.many_bridges)):
        yield Row(what, rate / rates.floor, f"{rate:,.0f} and {rates.floor:,.0f}", at_least=target)
