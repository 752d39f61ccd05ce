"""How fast thin commands and restarts are, and how light a daemon is. Run: uv run python -m benchmarks.daemon

Every time is reported as a ratio of medians from this one run, with the commands and the baseline taking turns.
"""

import argparse
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import chain
from pathlib import Path

import psutil

from agent_bridge.daemon.folder import Folder
from agent_bridge.protocol import limits
from agent_bridge.system.context import Context
from tests.support.ngrok import Ngrok
from tests.support.projects import World, until
from tests.support.proxy import Proxy
from tests.support.slow_link import SlowLink

PROGRAM = shutil.which("agent-bridge", path=Path(sys.executable).parent)
BASELINE = [sys.executable, "-c", "pass"]
SEND = [PROGRAM, "send", "--type", "question", "--body", json.dumps({"text": "x" * 500})]
MONTH_SECONDS = 30 * 86_400


def timed(command, folder, env, stdin=b""):
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, env=env, input=stdin, check=True, capture_output=True)
    return time.perf_counter() - start


def idle(project, seconds):
    """Return the daemon's share of a core, and its resident megabytes."""
    daemon = psutil.Process(project.daemon.process.pid())
    time.sleep(3)
    before = sum(daemon.cpu_times()[:2])
    time.sleep(seconds)
    return (sum(daemon.cpu_times()[:2]) - before) / seconds, daemon.memory_info().rss / 1e6


def measure(world, rounds, idle_seconds):
    env = world.env
    # The rounds are just the endless back-and-forth that the loop guard stops. It still does its counting.
    env["AGENT_BRIDGE_WAKE_LIMIT"] = "1000000"
    backend, mobile, elsewhere = map(world.project, ("backend", "mobile", "elsewhere"))
    for project in (backend, mobile):
        # Every command asks git whether it tracks the state folder, so a project without git would flatter them.
        subprocess.run(["git", "init", "--quiet"], cwd=project.path, check=True)
    mobile.connect(backend.host(), "mobile")
    event = json.dumps({"session_id": "s", "cwd": str(elsewhere.path), "hook_event_name": "Stop"}).encode()
    samples = [
        (
            timed(BASELINE, world.root, env),
            timed([PROGRAM, "hook"], elsewhere.path, env, event),
            timed([PROGRAM, "status"], mobile.path, env),
        )
        for _ in range(rounds + 1)
    ]
    # In a checkout, the first round compiles the package.
    baseline, hook, status = map(statistics.median, zip(*samples[1:], strict=True))
    print(f"medians of {rounds}: python -c pass {baseline * 1000:.1f} ms")
    yield "hook with no bridge / `pass`", hook / baseline, 2
    yield "status / `pass`", status / baseline, None

    with closing(Proxy(backend.port)) as proxy:
        mobile.run("resume", proxy.address)
        time.sleep(3)
        proxy.requests.clear()
        core, megabytes = idle(mobile, idle_seconds)
        requests = len(proxy.requests)
        yield "idle daemon, % of a core", 100 * core, 0.2
        yield "idle daemon, MB resident", megabytes, 60
        yield f"its requests in {idle_seconds:g} s", requests, None
        # The relay ends a poll after a fixed time, which a shorter run does not see.
        renewals = MONTH_SECONDS / limits.POLL_SECONDS
        seen = requests * MONTH_SECONDS / idle_seconds
        yield (
            "its requests in 30 days, worked out",
            seen if idle_seconds > limits.POLL_SECONDS else seen + renewals,
            2000,
        )
        mobile.listen()
        core, _ = idle(mobile, min(idle_seconds, 50))
        yield "the same with a wait, % of a core", 100 * core, None
    mobile.run("resume", f"127.0.0.1:{backend.port}")
    (mobile.path / "video.mp4").write_bytes(os.urandom(5_000_000))
    mobile.send("large", "--file", "video.mp4")
    backend.wait()
    core, megabytes = idle(backend, min(idle_seconds, 50))
    yield "the host's, after 5 MB came, % of a core", 100 * core, 0.2
    yield "the host's, MB resident", megabytes, 60


def beside_a_download(world):
    """Time `status` and `send` on a link of 50 kB/s: with nothing else on it, and with 5 MB coming down."""
    backend = world.project("sender")
    invitation = backend.host()
    link = SlowLink(world, backend.port)
    mobile = world.project("downloader")
    mobile.connect(invitation, "mobile", address=link.address)
    link.down_rate = 50_000

    def medians():
        commands = ([PROGRAM, "status"], SEND)
        return [statistics.median(timed(command, mobile.path, world.env) for _ in range(9)) for command in commands]

    alone = medians()
    (backend.path / "video.mp4").write_bytes(os.urandom(5_000_000))
    backend.send("large", "--file", "video.mp4")
    beside = medians()
    assert mobile.json("status")["transfers"], "the download has to be under way still"
    print(f"beside a download of 100 s: status {beside[0]:.2f} s, send {beside[1]:.2f} s")
    yield "status beside a download / with none", beside[0] / alone[0], None
    yield "send, likewise", beside[1] / alone[1], None


def restarts(world):
    """Kill each kind of process three times, and time its return until `ps` shows it ready."""
    Ngrok(world)
    project = world.project("everything")
    project.run("host", "--role", "backend", "--port", 0)
    project.run("dashboard", "--port", 0)
    project.run("coordinator", "start")
    project.run("agent", "create", "helper", "--runner", "command", "--command", sys.executable)
    project.run("agent", "start", "helper", "--port", 0)
    project.run("serve", "--background", "--port", 0)
    project.run("mcp", "--http", "--background", "--port", 0)
    folder = Folder(Context(project.path, world.env))

    def pid_of(name):
        return next(row.pid for row in folder.rows() if row.name == name)

    for name in [row.name for row in folder.rows() if row.kind != "daemon"]:
        seconds = []
        for _ in range(3):
            pid = until(lambda name=name: pid_of(name))
            start = time.perf_counter()
            psutil.Process(pid).kill()
            until(lambda name=name, pid=pid: pid_of(name) not in (None, pid))
            seconds.append(time.perf_counter() - start)
        yield f"{name} is back after, at worst, s", max(seconds), 5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--idle-seconds", type=float, default=60)
    options = parser.parse_args()
    print(f"{platform.system()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory() as root, closing(World(Path(root), has_daemons=True)) as world:
        os.environ["AGENT_BRIDGE_DATA"] = world.env["AGENT_BRIDGE_DATA"]
        for what, value, target in chain(
            measure(world, options.rounds, options.idle_seconds), beside_a_download(world), restarts(world)
        ):
            verdict = "" if target is None else f"target {target:<5} {'met' if value <= target else 'MISSED'}"
            print(f"{what:42} {value:8.2f}   {verdict}", flush=True)


if __name__ == "__main__":
    main()
