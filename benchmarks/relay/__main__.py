"""The team relay, beside the floor in the same run. Run: uv run python -m benchmarks.relay [PART]... [--postgres]"""

import argparse
import asyncio
import multiprocessing
import os
import platform
import resource
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from statistics import median

from agent_bridge.protocol import limits
from benchmarks.commands import BASELINE, timed
from tests.support.postgres import Postgres
from tests.support.projects import World, free_port, until
from tests.support.team import TeamRelay

from . import load, throughput

# The relay, with polls that end after seconds and not half an hour.
_HURRIED = (
    "import sys; del sys.argv[0]; from agent_bridge.protocol import limits; limits.POLL_SECONDS = 3;"
    " import agent_bridge.__main__"
)


class Stage:
    def __init__(self, world, cluster):
        self.world, self.cluster, self.floor = world, cluster, free_port()
        line = [sys.executable, Path(__file__).with_name("floor.py"), str(self.floor), world.root / "floor.db"]
        world.started.append(subprocess.Popen(line))
        until(self._floor_is_up)

    def _floor_is_up(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.floor)):
            return True

    def relay(self, **options):
        path = str(self.world.root / f"{os.urandom(4).hex()}.db")
        return TeamRelay(self.world, self.cluster.new_database() if self.cluster else path, **options)

    def pair(self, relay):
        relay.host(host := self.world.project(os.urandom(4).hex()))
        return host, self.world.join(host, "mobile", name=os.urandom(4).hex())


def show(what, value, target, detail, *, at_least=False):
    met = value >= target if at_least else value <= target
    print(f"{what:40} {value:8.2f}   target {target:<5} {'met' if met else 'MISSED':6}  {detail}", flush=True)


def api(stage):
    """The listener is another process, which reads the same clock."""
    (host, peer), (pipe, its_end) = stage.pair(stage.relay()), multiprocessing.Pipe()
    (reader := multiprocessing.get_context("spawn").Process(target=load.take_each, args=(peer.state, its_end))).start()
    stage.world.closers.append(reader.kill)
    until(peer.is_heard)
    sender = host.api()

    def measure(what, **options):
        ours, floor = [], []
        for _ in range(5):
            floor += asyncio.run(load.floor_wakes(stage.floor, 100))
            for _ in range(100):
                time.sleep(0.002)
                start = time.perf_counter()
                sender.send("question", load.BODY, **options)
                ours.append(pipe.recv() - start)
        ours, floor = 1000 * median(ours), 1000 * median(floor)
        show(f"{what} to wake, p50 / the floor's", ours / floor, 10, f"{ours:.2f} ms, {floor:.2f} ms")

    measure("send")
    asked = peer.api().send("question", "?").id
    host.wait(), host.listen()
    measure("reply", reply_to=asked)


def commands(stage):
    (sender, reader), rounds = stage.pair(stage.relay()), []
    for _ in range(21):
        baseline, waiting = timed(BASELINE, stage.world.root), reader.listen("--settle", "0")
        start = time.perf_counter()
        sending = sender.start("send", "--type", "question", "--body", load.BODY)
        waiting.stdout.read()
        assert waiting.wait() == 0
        rounds.append((baseline, time.perf_counter() - start))
        sending.finish()
    baseline, ours = map(median, zip(*rounds[1:], strict=True))
    show("`send` to the end of `wait` / baseline", ours / baseline, 1.25, f"{ours:.3f} s, {baseline:.3f} s")


def sends(stage):
    floor, *ours = throughput.sends(stage.world, stage.cluster)
    target = 0.6 if stage.cluster else 0.7
    for where, rate in zip(("one bridge", "16 bridges"), ours, strict=True):
        show(f"sends a second / the floor's, {where}", rate / floor, target, f"{rate:.0f}, {floor:.0f}", at_least=True)


def listeners(stage):
    count, megabytes, core, among_many, among_few = throughput.listeners(stage.world, stage.cluster)
    show(f"{count:,} listeners, MB", megabytes, 300, f"{core:.1f}% of a core when idle")
    show(f"p99 wake, {count:,} listeners / 10", among_many / among_few, 2, f"{among_many:.2f} ms, {among_few:.2f} ms")


def backlog(stage):
    relay, seconds = stage.relay(), []
    for count in (1000, 10_000):
        sender, reader = (project.api() for project in stage.pair(relay))
        for _ in range(count):
            sender.send("question", load.BODY)
        start = time.perf_counter()
        with reader.listen() as listener:
            while count:
                listener.confirm(batch := listener.take(timeout=30))
                count -= sum(message.origin == "peer" for message in batch)
        seconds.append(time.perf_counter() - start)
    show("draining 10,000 / 1,000", seconds[1] / seconds[0], 12, f"{seconds[1]:.2f} s, {seconds[0]:.2f} s")


def idle(stage):
    """Counts what a real `wait` asks for with each poll, and scales that to 30 days of polls at their real length."""
    relay = stage.relay(prefix=[sys.executable, "-c", _HURRIED], env={"AGENT_BRIDGE_HEARTBEAT_SECONDS": "0.5"})
    stage.pair(relay)[1].listen()

    def polls():
        return relay.metric('requests_total{operation="poll"')

    until(polls)
    before, first = relay.metric("requests_total"), polls()
    until(lambda: polls() == first + 6, 60)
    each = (relay.metric("requests_total") - before) / 6
    show("an idle listener's requests a month", each * 30 * 86_400 / limits.POLL_SECONDS, 2000, f"{each:.2f} a poll")


def main():
    parts = {part.__name__: part for part in (api, commands, sends, listeners, backlog, idle)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--postgres", action="store_true", help="on a throwaway PostgreSQL, and not SQLite")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print(f"{platform.system()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for name in options.parts or parts:
        with ExitStack() as stack:
            root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            cluster = stack.enter_context(closing(Postgres())) if options.postgres else None
            world = stack.enter_context(closing(World(root)))
            # The rounds are the endless back-and-forth that the loop guard stops. It still does its counting.
            os.environ["AGENT_BRIDGE_WAKE_LIMIT"] = world.env["AGENT_BRIDGE_WAKE_LIMIT"] = "1000000"
            parts[name](Stage(world, cluster))


if __name__ == "__main__":
    main()
