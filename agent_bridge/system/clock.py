"""Wall-clock time. It is milliseconds since 1970 in storage and on the wire, and a datetime in the API."""

import math
import time
from datetime import UTC, datetime, timedelta

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.limits import LATEST_MS

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def now_us() -> int:
    return time.time_ns() // 1_000


def check_seconds(*spans: float) -> None:
    """Refuse `nan` as a time to wait. No time ever passes it, so the wait would never end."""
    if any(map(math.isnan, spans)):
        raise BridgeError(
            "usage", "A time to wait must be a number of seconds, and this is nan.", "Give one such as 60."
        )


def bounded(ms: int) -> int:
    """Return the nearest time that the wire format and a datetime can hold."""
    return max(0, min(ms, LATEST_MS))


def to_datetime(ms: int) -> datetime:
    # `datetime.fromtimestamp` would fail on Windows for times that a peer is free to claim.
    return _EPOCH + timedelta(milliseconds=ms)


def to_ms(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(milliseconds=1)
