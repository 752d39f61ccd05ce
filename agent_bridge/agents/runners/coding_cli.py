"""What the runners for coding agents' command lines share: flags, JSON output and sessions."""

import json
import re
from collections.abc import Iterator
from typing import Any

from agent_bridge.protocol.errors import BridgeError

from .child import Finished
from .turn import SessionLost, Turn

# A session's id goes back on a command line, so it must not look like a flag.
_SESSION_ID = re.compile(r"[0-9A-Za-z][0-9A-Za-z_.-]{0,127}")
_SESSION_LOST = re.compile(
    r"no conversation found|no rollout found|(session|thread) not found|no saved session", re.IGNORECASE
)


def flags(**values: str | None) -> list[str]:
    """Return `--name=value` for each value that is not empty."""
    return [f"--{name}={value}" for name, value in values.items() if value]


def session_id(reported: object) -> str | None:
    """Return the session id that a program reported, or None if it is not safe to pass back."""
    if isinstance(reported, str) and _SESSION_ID.fullmatch(reported):
        return reported
    return None


def failure(turn: Turn, finished: Finished, reason: str | None) -> BridgeError:
    """Return the error for a failed turn, which is `SessionLost` if the program could not resume the session."""
    error = finished.failure(reason)
    if turn.session and _SESSION_LOST.search(finished.stderr + finished.stdout):
        return SessionLost(*error.args)
    return error


def json_objects(output: str) -> Iterator[dict[str, Any]]:
    """Yield the objects in output whose lines are JSON objects or lists of them. Other lines are skipped."""
    for line in output.split("\n"):
        try:
            value = json.loads(line)
        except (ValueError, RecursionError):
            continue
        items = value if isinstance(value, list) else [value]
        yield from (item for item in items if isinstance(item, dict))
