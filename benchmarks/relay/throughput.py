"""How many sends a relay takes in a second, and what idle listeners cost it. Each part returns its figures."""

import asyncio
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

import psutil

from agent_bridge.protocol import limits
from tests.support.postgres import Postgres
from tests.support.projects import World, free_port, until
from tests.support.team import TeamRelay

from . import load

CONNECTIONS = 16
LISTENERS = 10_000
_SENDS_PER_CONNECTION = 250
_FEW_LISTENERS = 10
_LISTENERS_PER_BRIDGE = 200


class SendRates(NamedTuple):
    """Sends a second, each the median of the rounds of one run."""

    floor: float
    one_bridge: float
    many_bridges: float


class ListenerCosts(NamedTuple):
    """What one relay process needs for `count` idle listeners."""

    count: int
    megabytes: float
    idle_core_percent: float
    p99_wake_ms: float
    p99_wake_among_few_ms: float


def sends(world: World, cluster: Postgres | None = None, rounds: int = 3) -> SendRates:
    """Let the floor and the relay take turns. With a cluster both are on PostgreSQL, and otherwise on SQLite."""
    floor_port = start_floor(world, cluster)
    relay = _start_relay(world, cluster, "sends")
    crowd = load.Crowd(relay, 2 * CONNECTIONS)
    pairs = [load.Crowd(relay, 2) for _ in range(CONNECTIONS)]
    each = range(_SENDS_PER_CONNECTION)
    rates = []
    for _ in range(rounds):
        plain = [[load.plain("POST", f"/box{n}", load.BODY) for _ in each] for n in range(CONNECTIONS)]
        together = [[crowd.send(*crowd.roles[2 * n : 2 * n + 2]) for _ in each] for n in range(CONNECTIONS)]
        apart = [[pair.send(*pair.roles) for _ in each] for pair in pairs]
        loads = (floor_port, plain), (relay.port, together), (relay.port, apart)
        rates.append([asyncio.run(load.per_second(port, requests)) for port, requests in loads])
    return SendRates(*map(median, zip(*rates, strict=True)))


def listeners(world: World, cluster: Postgres | None = None, count: int = LISTENERS) -> ListenerCosts:
    """Let a relay with `count` listeners and one with ten take turns, for longer than the time between heartbeats."""
    few = _start_relay(world, cluster, "few")
    many = _start_relay(world, cluster, "many")
    idle_count = count - _FEW_LISTENERS
    sizes = [min(_LISTENERS_PER_BRIDGE, idle_count - n) for n in range(0, idle_count, _LISTENERS_PER_BRIDGE)]
    idle_crowds = [load.Crowd(many, size) for size in sizes]
    busy_crowds = [load.Crowd(relay, 1 + _FEW_LISTENERS) for relay in (few, many)]
    with ExitStack() as stack:
        for crowd in idle_crowds:
            for role in crowd.roles:
                stack.enter_context(crowd.listen(role))
        ears = [[stack.enter_context(crowd.listen(role)) for role in crowd.roles[1:]] for crowd in busy_crowds]
        assert many.metric("polls") == count
        among_few, among_many = _wake_seconds(busy_crowds, ears)
        process = psutil.Process(many.process.pid)
        megabytes = process.memory_info().rss / 1e6
        cpu_before = sum(process.cpu_times()[:2])
        time.sleep(limits.HEARTBEAT_SECONDS)
        idle_core_percent = 100 * (sum(process.cpu_times()[:2]) - cpu_before) / limits.HEARTBEAT_SECONDS
    return ListenerCosts(count, megabytes, idle_core_percent, _p99_ms(among_many), _p99_ms(among_few))


def _wake_seconds(crowds: list[load.Crowd], ears: list[list[socket.socket]]) -> list[list[float]]:
    """Have each crowd's first peer wake the others in turn, and return how long each wake took in each crowd."""
    seconds: list[list[float]] = [[] for _ in crowds]
    with ExitStack() as stack:
        mouths = [stack.enter_context(socket.create_connection(("127.0.0.1", crowd.port))) for crowd in crowds]
        for n in range(1500):
            woken = n % _FEW_LISTENERS
            for crowd, mouth, its_ears, took in zip(crowds, mouths, ears, seconds, strict=True):
                data = crowd.send(crowd.roles[0], crowd.roles[1 + woken])
                time.sleep(0.005)
                took.append(load.wake(mouth, data, its_ears[woken]))
    return seconds


def _p99_ms(seconds: list[float]) -> float:
    return 1000 * quantiles(seconds, n=100)[98]


def _start_relay(world: World, cluster: Postgres | None, name: str) -> TeamRelay:
    return TeamRelay(world, cluster.new_database() if cluster else str(world.root / f"{name}.db"))


def start_floor(world: World, cluster: Postgres | None = None) -> int:
    """Start the floor for this kind of storage, and return its port."""
    port = free_port()
    script = Path(__file__).with_name("postgres_floor.py" if cluster else "floor.py")
    database = cluster.new_database() if cluster else world.root / "sends-floor.db"
    world.started.append(subprocess.Popen([sys.executable, script, str(port), database]))

    def is_up() -> bool:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True
        return False

    until(is_up)
    return port
