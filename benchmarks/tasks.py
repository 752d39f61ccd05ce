"""`task list` with many tasks against few. Run: uv run python -m benchmarks.tasks"""

import os
import statistics
import tempfile
from pathlib import Path

from agent_bridge import Bridge
from agent_bridge.system import clock
from agent_bridge.tasks import moves
from agent_bridge.tasks.events import PRIORITIES

from .commands import PROGRAM, pair, timed

ROUNDS = 20


def fill(host, project, count):
    """Send real events through the relay, to the peer that is then timed."""
    mailbox = host._mailbox
    with Bridge.open(project / ".agent-bridge") as peer:
        for start in range(0, count, 1000):
            with mailbox.journal.transaction():
                for n in range(start, min(count, start + 1000)):
                    fields = {"title": f"Task {n}", "body": "x" * 200, "priority": PRIORITIES[n % 4]}
                    moves.record(mailbox.outbox, "create", None, clock.now_ms(), **fields)
            mailbox.engine.sync()
            peer.inbox()
        assert peer.tasks.stats()["total"] == count


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as root, pair(Path(root, "a"), 0) as few, pair(Path(root, "b"), 0) as many:
        fill(*few, 100)
        fill(*many, 10_000)
        rounds = [[timed([PROGRAM, "task", "list"], project) for _, project in (few, many)] for _ in range(ROUNDS + 1)]
    small, large = map(statistics.median, zip(*rounds[1:], strict=True))
    print(f"task list: {small:.3f} s with 100, {large:.3f} s with 10,000: {large / small:.2f} times")
    if large > 2 * small:
        raise SystemExit("MISSED: the target is 2")


if __name__ == "__main__":
    main()
