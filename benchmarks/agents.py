"""A hundred persistent agents, and what the bridge adds to an `ask`. Run: uv run python -m benchmarks.agents"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from agent_bridge import Agents, Bridge

from .commands import PROGRAM


@contextmanager
def fleet(root, count):
    os.environ["AGENT_BRIDGE_DATA"] = str(root / "data")
    names = [f"agent-{n}" for n in range(count)]
    with Bridge.host("owner", folder=root / ".agent-bridge", local=True, port=0) as owner:
        agents = Agents(root / ".agent-bridge")
        try:
            for name in names:
                agents.create(name, "command", command=["cat"], plain=True)
            yield owner, agents.start(*names)
        finally:
            agents.stop(*(agent.name for agent in agents.list()))
            owner.end(force=True)


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def added_ms(owner, rounds=100):
    """Return the time of an `ask`, less the time that its program takes directly. The two take turns."""
    pairs = [
        (
            seconds(lambda: owner.hub.ask("agent-0", "hello")),
            seconds(lambda: subprocess.run(["cat"], input=b"hello", capture_output=True, check=True)),
        )
        for _ in range(rounds)
    ]
    asked, direct = map(statistics.median, zip(*pairs, strict=True))
    return 1000 * (asked - direct)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=100)
    parser.add_argument("--idle-seconds", type=float, default=40)
    options = parser.parse_args()
    figures = []
    os.environ["AGENT_BRIDGE_NO_DAEMON"] = "1"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as root:
        with fleet(Path(root, "one"), 1) as (owner, _):
            figures.append(("ms added to an ask", added_ms(owner), 50))
            with subprocess.Popen([PROGRAM, "wait"], cwd=Path(root, "one")) as listener:
                time.sleep(2)
                figures.append(("ms added beside a running wait", added_ms(owner), 50))
                listener.kill()
        with fleet(Path(root, "many"), options.agents) as (owner, started):
            began = time.perf_counter()
            results = owner.hub.fanout("hello", ["*"]).results
            print(f"fan-out to {len(results)}: {time.perf_counter() - began:.1f} s")
            answered = sum(result.answer == "hello" for result in results)
            figures.append(("agents that did not answer", options.agents - answered, 0))
            time.sleep(5)
            processes = [psutil.Process(agent.pid) for agent in started]
            before = sum(sum(process.cpu_times()[:2]) for process in processes)
            time.sleep(options.idle_seconds)
            used = sum(sum(process.cpu_times()[:2]) for process in processes) - before
            figures.append(("% of a core, all idle", 100 * used / options.idle_seconds, 10))
            figures.append(("MB resident, the largest", max(p.memory_info().rss for p in processes) / 1e6, 60))
            figures.append(("ms added to an ask among them all", added_ms(owner), 50))
    for what, value, target in figures:
        print(f"{what:36} {value:7.2f}   target {target:<4} {'met' if value <= target else 'MISSED'}")
    if any(value > target for _, value, target in figures):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
