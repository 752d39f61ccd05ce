"""Settings that come from environment variables."""

import math
import re

from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context

DEFAULT_REPLY_MS = 600_000


def number(context: Context, variable: str, default: float, least: float = 0, most: float = math.inf) -> float:
    """Return the number that a variable holds, or raise if it holds anything else or is out of range."""
    text = context.env.get(variable, "").strip()
    try:
        value = float(text) if text else default
    except ValueError:
        value = math.nan
    if not least <= value <= most:
        bounds = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise BridgeError("bad_setting", f"{variable} must be a number, {bounds}.", "Correct it or unset it.")
    return value


def pid(context: Context, variable: str) -> int:
    """Return the process id that a variable holds, or else zero."""
    text = context.env.get(variable, "")
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else 0


def outage_seconds(context: Context) -> float:
    """Return how long a listener bears an outage. The default rides out a restart of the relay or of the tunnel."""
    return number(context, "AGENT_BRIDGE_OUTAGE_SECONDS", 120)


def heartbeat_seconds(context: Context) -> float:
    """Return the time between a poll's heartbeats. It cannot be raised, since clients count on the default."""
    return number(context, "AGENT_BRIDGE_HEARTBEAT_SECONDS", limits.HEARTBEAT_SECONDS, 0.1, limits.HEARTBEAT_SECONDS)


def tunnel_seconds(context: Context) -> float:
    """Return how long ngrok or cloudflared gets to open a tunnel."""
    return number(context, "AGENT_BRIDGE_TUNNEL_SECONDS", 20, 1, 300)


def wake_limit(context: Context) -> float:
    """Return the most back-and-forth wakes on one thread in ten minutes. A real cycle takes minutes for each step."""
    return number(context, "AGENT_BRIDGE_WAKE_LIMIT", 20)


def reply_ms(context: Context) -> int:
    """Return how long a request may go unanswered before its sender is told. Zero is for ever."""
    return round(number(context, "AGENT_BRIDGE_REPLY_SECONDS", DEFAULT_REPLY_MS / 1000, most=30 * 86_400) * 1000)


def idle_seconds(context: Context) -> float:
    """Return how long a daemon goes on with no use and nothing to supervise."""
    return number(context, "AGENT_BRIDGE_IDLE_SECONDS", 86_400, 1)


def hops(context: Context) -> int:
    """Return how many requests led to this process. A persistent agent sets the number for its runner."""
    return int(number(context, "AGENT_BRIDGE_HOPS", 0, most=1000))


def relay_token(context: Context) -> str:
    """Return the secret with which a host creates a bridge on a team's relay. It is empty if it is not set."""
    return context.env.get("AGENT_BRIDGE_RELAY_TOKEN", "").strip()
