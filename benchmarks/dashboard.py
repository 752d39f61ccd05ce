"""How soon the page is usable, and its summary shows, with a long history. Run: uv run python -m benchmarks.dashboard

Each round starts a new dashboard process and a new browser profile, and the journals take turns.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.protocol.encoding import base32
from agent_bridge.protocol.message import Content
from agent_bridge.system import clock
from agent_bridge.system.context import PROCESS
from tests.support.browser import chromium

from .commands import PROGRAM, pair

USABLE = ["#messages article", "#threads a", "#peers li"]
SUMMARY = ["#summary li"]
# This script gives the time at which the wanted elements are all drawn, and a frame has been painted.
PAINTED = """(wanted) => new Promise((done) => {
  const look = () => wanted.every((one) => document.querySelector(one))
    ? requestAnimationFrame(() => setTimeout(() => done(performance.now()))) : setTimeout(look, 2);
  look();
})"""


def step(n):
    """Return the type and the body of the nth message. Each scenario has a cycle of five."""
    scenario = f"S{n // 5}"
    bug = f"B{n // 5}"
    return [
        ("test_scenarios", {"scenarios": [{"id": scenario, "title": "Log in", "steps": ["x" * 200], "expected": 200}]}),
        ("test_progress", {"results": [{"scenario": scenario, "status": "fail", "note": "x" * 200}]}),
        ("bug_report", {"id": bug, "scenario": scenario, "title": "It fails", "expected": 200, "got": "x" * 200}),
        ("fix_ready", {"bugs": [bug], "summary": "x" * 200, "retest": [scenario]}),
        ("test_progress", {"results": [{"scenario": scenario, "status": "pass", "note": "x" * 200}]}),
    ][n % 5]


def fill(project, other, count, per_thread):
    """Write `count` read messages from the peer `other` into a project's journal."""
    peer_dir = StateDir.find(PROCESS, project / ".agent-bridge").pick(None)
    journal = peer_dir.journal
    with journal.transaction():
        for n in range(count):
            kind, body = step(n)
            content = Content(kind, json.dumps(body), clock.now_ms(), f"thread-{n // per_thread}")
            message_id = "msg_" + base32(os.urandom(13), 20)
            journal.messages.add(
                message_id, content, direction="in", sender=other, to=[peer_dir.peer_id], state="read", wakes=True
            )


class Timing(NamedTuple):
    """One start of a dashboard, in seconds."""

    usable: float
    """From the page's request, like `summary`."""
    summary: float
    command: float
    """Until `dashboard` has printed its link. The server folds the cycle in this time."""
    in_all: float
    """From starting the command until the summary shows, without the time that the browser takes to open a tab."""


def measure(browser, project):
    started = time.perf_counter()
    url = subprocess.check_output([PROGRAM, "dashboard", "--port", "0"], cwd=project, text=True).strip()
    command = time.perf_counter() - started
    try:
        with browser.new_context(viewport={"width": 1360, "height": 860}) as context:
            page = context.new_page()
            page.goto(url, wait_until="commit")
            usable = page.evaluate(PAINTED, USABLE) / 1000
            summary = page.evaluate(PAINTED, SUMMARY) / 1000
            return Timing(usable, summary, command, command + summary)
    finally:
        subprocess.run([PROGRAM, "dashboard", "--stop"], cwd=project, check=True, capture_output=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    shapes = {"500": (500, 100), "50,000 in 500 threads": (50_000, 100), "50,000 in one thread": (50_000, 50_000)}
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        projects = {}
        for n, (name, shape) in enumerate(shapes.items()):
            host, project = stack.enter_context(pair(root / str(n), 0))
            fill(project, host.peer_id, *shape)
            projects[name] = project
        browser = stack.enter_context(chromium())
        times = []
        for number in range(1, rounds + 1):
            times.append([measure(browser, project) for project in projects.values()])
            shown = ", ".join("/".join(f"{seconds:.2f}" for seconds in timing) for timing in times[-1])
            print(f"round {number}: {shown}", flush=True)
    medians = [Timing(*map(statistics.median, zip(*side, strict=True))) for side in zip(*times, strict=True)]
    base = medians[0]
    for name, timing in zip(shapes, medians, strict=True):
        figures = zip(Timing._fields, timing, base, strict=True)
        print(f"{name}: " + "; ".join(f"{what} {own:.2f} s ({own / short:.2f} times)" for what, own, short in figures))
    misses = []
    if any(timing.usable > min(1, 2 * base.usable) for timing in medians):
        misses.append("MISSED: the page is to be usable in 1 s, and in twice the time with 500")
    if any(timing.summary > 1.5 * base.summary for timing in medians):
        misses.append("MISSED: the summary is to show in 1.5 times the time with 500")
    if any(timing.in_all > 1.5 * base.in_all for timing in medians):
        print("Counted from starting the command, the summary misses 1.5 times the time with 500.")
    if misses:
        raise SystemExit("\n".join(misses))


if __name__ == "__main__":
    main()
