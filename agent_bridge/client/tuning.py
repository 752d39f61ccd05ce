"""Numbers that an environment variable can change."""

import math
import os

from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError


def number(variable: str, default: float, least: float = 0, most: float = math.inf) -> float:
    text = os.environ.get(variable, "").strip()
    try:
        value = float(text) if text else default
    except ValueError:
        value = math.nan
    if not least <= value <= most:
        bounds = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise BridgeError("bad_setting", f"{variable} must be a number, {bounds}.", "Correct it or unset it.")
    return value


def outage_seconds() -> float:
    """Long enough to ride out a relay's restart or a tunnel's, and short enough to be news."""
    return number("AGENT_BRIDGE_OUTAGE_SECONDS", 120)


def heartbeat_seconds() -> float:
    """Shorter than the default only for a proxy with a short idle limit. Clients count on the default."""
    return number("AGENT_BRIDGE_HEARTBEAT_SECONDS", limits.HEARTBEAT_SECONDS, 0.1, limits.HEARTBEAT_SECONDS)


def tunnel_seconds() -> float:
    """How long ngrok gets to open a tunnel."""
    return number("AGENT_BRIDGE_TUNNEL_SECONDS", 20, 1, 300)


def wake_limit() -> float:
    """Back-and-forth wakes on one thread in ten minutes. Real test cycles take minutes for each step."""
    return number("AGENT_BRIDGE_WAKE_LIMIT", 20)


def hops() -> int:
    """How many requests led to this process. A persistent agent sets it for its runner."""
    return int(number("AGENT_BRIDGE_HOPS", 0, most=1000))
