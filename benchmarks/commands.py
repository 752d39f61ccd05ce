"""How fast and how light the commands are with no daemon. Run: uv run python -m benchmarks.commands

Every time is reported as a ratio of medians from this one run, with the two sides taking turns.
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
from contextlib import contextmanager
from pathlib import Path

import psutil

from agent_bridge import Bridge
from agent_bridge.client.mailbox import cycles
from agent_bridge.protocol.encoding import base32
from agent_bridge.protocol.message import Content
from agent_bridge.protocol.wire import Receipt
from agent_bridge.system import clock

PROGRAM = shutil.which("agent-bridge", path=Path(sys.executable).parent)
BASELINE = [sys.executable, "-c", "import typer, httpx"]
BODY = json.dumps({"text": "x" * 500})
SEND = [PROGRAM, "send", "--type", "question", "--body", BODY]
WAIT = [PROGRAM, "wait"]


@contextmanager
def pair(root, history):
    """A host and a peer on loopback. Yields the peer's project, whose journal has `history` messages."""
    with Bridge.host("backend", folder=root / "backend/.agent-bridge", local=True, port=0) as host:
        try:
            invitation = host.invite()
            with Bridge.connect(
                invitation.address, invitation.code, "mobile", folder=root / "mobile/.agent-bridge"
            ) as peer:
                fill(peer, host.peer_id, history)
            yield host, root / "mobile"
        finally:
            host.close(force=True)


def fill(peer, other, count):
    """Read mail in both directions, 100 to a thread, written by the journal's own code."""
    journal = peer._mailbox.journal
    with journal.transaction():
        for n in range(count):
            message_id, sent = "msg_" + base32(os.urandom(13), 20), n % 2 == 0
            content = Content("question", BODY, clock.now_ms(), f"thread-{n // 100}")
            sender, to = (peer.peer_id, other) if sent else (other, peer.peer_id)
            direction = "out" if sent else "in"
            journal.messages.add(
                message_id, content, direction=direction, sender=sender, to=[to], state="read", wakes=True, seq=n + 1
            )
            cycles.record(journal, content.thread, content.type, other, sent=sent)
            if sent:
                journal.outbox.address(message_id, [other])
                journal.outbox.set_delivery(Receipt(message_id, other, "read"))


def timed(command, folder):
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=60)
    return time.perf_counter() - start


def round_of(host, project):
    """One `send` and one `wait`, each a whole process that goes to the relay."""
    send = timed(SEND, project)
    host.wait(timeout=10)
    host.send("answer", BODY)
    return send, timed(WAIT, project)


def idle(project, seconds):
    """Share of a core, and resident megabytes."""
    with subprocess.Popen(WAIT, cwd=project) as listener:
        try:
            time.sleep(3)
            process = psutil.Process(listener.pid)
            before = sum(process.cpu_times()[:2])
            time.sleep(seconds)
            return (sum(process.cpu_times()[:2]) - before) / seconds, process.memory_info().rss / 1e6
        finally:
            listener.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--idle-seconds", type=float, default=60)
    options = parser.parse_args()
    # An installed package is compiled. In a checkout, the first round does that, and is left out.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["AGENT_BRIDGE_NO_DAEMON"] = "1"
    # The rounds are just the endless back-and-forth that the loop guard stops. It still does its counting.
    os.environ["AGENT_BRIDGE_WAKE_LIMIT"] = "1000000"
    with (
        tempfile.TemporaryDirectory() as root,
        pair(Path(root, "small"), 100) as small,
        pair(Path(root, "large"), 100_000) as large,
    ):
        rounds = [(timed(BASELINE, root), *round_of(*small), *round_of(*large)) for _ in range(options.rounds + 1)]
        baseline, send, wait, large_send, large_wait = map(statistics.median, zip(*rounds[1:], strict=True))
        core, megabytes = idle(large[1], options.idle_seconds)
    print(f"{platform.system()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(f"medians of {options.rounds}: baseline {baseline:.3f} s, send {send:.3f} s, wait {wait:.3f} s")
    for what, value, target in (
        ("send / `import typer, httpx`", send / baseline, 1.15),
        ("send, 100,000 messages / 100", large_send / send, 1.2),
        ("wait, 100,000 messages / 100", large_wait / wait, 1.2),
        ("idle wait, % of a core", 100 * core, 1),
        ("idle wait, MB resident", megabytes, 50),
    ):
        print(f"{what:32} {value:6.2f}   target {target:<5} {'met' if value <= target else 'MISSED'}")


if __name__ == "__main__":
    main()
