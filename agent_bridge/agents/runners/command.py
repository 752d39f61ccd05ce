"""The runner for any program that reads a request on stdin and writes its answer to stdout."""

from . import child
from .turn import Reply, Turn


def run(turn: Turn) -> Reply:
    """Run the agent's `command`. Any exit code but 0 is a failure."""
    stdin = turn.text if turn.settings.plain else turn.as_one_text(instructions=True)
    finished = child.run(turn, turn.settings.command, stdin)
    if finished.exit_code:
        raise finished.failure()
    return Reply(finished.stdout.rstrip("\r\n"))
