"""What the runners for coding agents' command lines share: flags, JSON output and sessions."""

import json
import re
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from agent_bridge.protocol.errors import BridgeError

from . import child
from .child import Finished
from .turn import SessionLost, Turn

# A session's id goes back on a command line, so it must not look like a flag.
_SESSION_ID = re.compile(r"[0-9A-Za-z][0-9A-Za-z_.-]{0,127}")
_SESSION_LOST = re.compile(
    r"no conversation found|no rollout found|(session|thread) not found|no saved session", re.IGNORECASE
)
_OTHER_LINES = 200


def flags(**values: str | None) -> list[str]:
    """Return `--name=value` for each value that is not empty."""
    return [f"--{name}={value}" for name, value in values.items() if value]


def session_id(reported: object) -> str | None:
    """Return the session id that a program reported, or None if it is not safe to pass back."""
    if isinstance(reported, str) and _SESSION_ID.fullmatch(reported):
        return reported
    return None


def run(turn: Turn, command: Sequence[str], stdin: str, on_event: Callable[[dict[str, Any]], None]) -> Finished:
    """Run a program that writes lines of JSON, and hand each object over as it comes.

    The result's `stdout` has only the last of the lines that were something else.
    """
    lines = _JsonLines(on_event)
    finished = child.run(turn, command, stdin, on_output=lines.take, keeps_output=False)
    lines.take(b"\n")
    return finished._replace(stdout="\n".join(lines.others))


def failure(turn: Turn, finished: Finished, reason: str | None) -> BridgeError:
    """Return the error for a failed turn, which is `SessionLost` if the program could not resume the session."""
    error = finished.failure(reason)
    if turn.session and _SESSION_LOST.search(f"{finished.stderr}{finished.stdout}{reason}"):
        return SessionLost(*error.args)
    return error


class _JsonLines:
    """Splits output into lines, each of which may be a JSON object or a list of them."""

    def __init__(self, on_event: Callable[[dict[str, Any]], None]) -> None:
        self.others = deque[str](maxlen=_OTHER_LINES)
        self._on_event = on_event
        self._unfinished = b""

    def take(self, written: bytes) -> None:
        *lines, self._unfinished = (self._unfinished + written).split(b"\n")
        for line in filter(None, lines):
            decoded = line.decode("utf-8-sig", errors="replace")
            try:
                value = json.loads(decoded)
            except (ValueError, RecursionError):
                self.others.append(decoded)
                continue
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, dict):
                    self._on_event(item)
