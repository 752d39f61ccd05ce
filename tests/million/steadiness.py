"""Measuring each tenth of a run, and checking that nothing grows from one to the next."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import psutil

from . import yardstick
from .checks import Tolerance, stays_the_same, stops_growing
from .logs import Result, SendLog
from .plan import SPARED_PEERS, is_command

_MEMORY = Tolerance(0.10)
# Connections and lock files come and go with each request.
_DESCRIPTORS = Tolerance(0.10, margin=3)
_SEND_CPU = Tolerance(0.25)
# These depend on what else the machine is doing, and on where the faults fell.
_SEND_TIME = Tolerance(0.50)
_CPU_OF_A_KIND = Tolerance(0.50, margin=0.5)
_STORAGE = Tolerance(0.25)
_READING_SECONDS = 1
# A process's memory and descriptors at the end of a tenth are the medians of this many readings.
_READINGS = 15


class Tenth(NamedTuple):
    total: int
    """The sends reported by its end."""
    messages: int
    seconds: float
    send_ms: float
    """The median time for a send through the API, by a sender that is never killed."""
    send_cpu_ms: float
    yardstick_ms: float
    """The median CPU time of a fixed piece of work."""
    cpu_ms: dict[str, float]
    """For each message, by kind of process. It includes the restarts, and under `sender` the commands."""
    megabytes: dict[str, float]
    """Resident memory, by the name of a process that is never killed."""
    descriptors: dict[str, float]
    rows: int
    """In the relays' database."""
    stored_megabytes: float


class Gauges:
    """Takes the figures of each tenth. Make it when the traffic starts."""

    def __init__(self, stage):
        self._stage = stage
        self._watched = {job.name: psutil.Process(job.pid) for job in stage.spared_jobs()}
        self._send_logs = [SendLog(stage.projects[peer].path) for peer in SPARED_PEERS]
        self._megabytes = defaultdict(lambda: deque(maxlen=_READINGS))
        self._descriptors = defaultdict(lambda: deque(maxlen=_READINGS))
        self._yardstick_ms = []
        self._read_at = -math.inf
        self._total = 0
        self._began_at = time.monotonic()
        self._cpu_seconds = self._cpu_seconds_by_kind()

    def read_if_due(self):
        if time.monotonic() < self._read_at + _READING_SECONDS:
            return
        self._read_at = time.monotonic()
        self._yardstick_ms.append(yardstick.cpu_milliseconds())
        for name, process in self._watched.items():
            self._megabytes[name].append(process.memory_info().rss / 1e6)
            self._descriptors[name].append(process.num_fds())

    def end_tenth(self):
        total = self._stage.tally.total
        now = time.monotonic()
        cpu_seconds = self._cpu_seconds_by_kind()
        messages = max(1, total - self._total)
        sends = [send for log in self._send_logs for send in log.new_sends()]
        timed = [send for send in sends if send.result is Result.RELAYED and not is_command(send.number)]
        tables = self._stage.database.tables().values()
        tenth = Tenth(
            total=total,
            messages=messages,
            seconds=now - self._began_at,
            send_ms=median([send.milliseconds for send in timed] or [math.nan]),
            send_cpu_ms=median([send.cpu_milliseconds for send in timed] or [math.nan]),
            yardstick_ms=median(self._yardstick_ms or [yardstick.cpu_milliseconds()]),
            cpu_ms={kind: 1000 * (used - self._cpu_seconds[kind]) / messages for kind, used in cpu_seconds.items()},
            megabytes={name: median(readings) for name, readings in self._megabytes.items()},
            descriptors={name: median(readings) for name, readings in self._descriptors.items()},
            rows=sum(rows for rows, _ in tables),
            stored_megabytes=sum(size for _, size in tables) / 1e6,
        )
        self._yardstick_ms.clear()
        self._total = total
        self._began_at = now
        self._cpu_seconds = cpu_seconds
        return tenth

    def _cpu_seconds_by_kind(self):
        seconds = {kind: sum(job.cpu_seconds() for job in jobs) for kind, jobs in self._stage.jobs.items()}
        return seconds | {"harness": time.process_time()}


class Figure(NamedTuple):
    """One measurement through the ten tenths, and the rule that it has to meet."""

    name: str
    values: list[float]
    tolerance: Tolerance | None = None
    """None for one that is only shown."""
    rule: Callable = stays_the_same


def figures(tenths):
    first = tenths[0]
    yield Figure("messages a second", [tenth.messages / tenth.seconds for tenth in tenths])
    yield Figure("a send, median ms", [tenth.send_ms for tenth in tenths], _SEND_TIME)
    yield Figure("a send, median CPU ms", [tenth.send_cpu_ms for tenth in tenths])
    yield Figure("ten yardsticks, CPU ms", [10 * tenth.yardstick_ms for tenth in tenths])
    yield Figure("a send's CPU, in yardsticks", [tenth.send_cpu_ms / tenth.yardstick_ms for tenth in tenths], _SEND_CPU)
    for kind in first.cpu_ms:
        tolerance = None if kind == "harness" else _CPU_OF_A_KIND
        yield Figure(f"CPU ms a message, {kind}", [tenth.cpu_ms[kind] for tenth in tenths], tolerance)
    for name in first.megabytes:
        yield Figure(f"memory MB, {name}", [tenth.megabytes[name] for tenth in tenths], _MEMORY)
    for name in first.descriptors:
        yield Figure(f"descriptors, {name}", [tenth.descriptors[name] for tenth in tenths], _DESCRIPTORS)
    yield Figure("database, thousand rows", [tenth.rows / 1000 for tenth in tenths], _STORAGE, stops_growing)
    yield Figure("database, MB", [tenth.stored_megabytes for tenth in tenths], _STORAGE, stops_growing)


def checks(tenths):
    return [one.rule(one.name, one.values, one.tolerance) for one in figures(tenths) if one.tolerance]
