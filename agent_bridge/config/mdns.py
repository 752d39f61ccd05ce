"""The variable that turns mDNS off."""

from agent_bridge.system.context import Context

VARIABLE = "AGENT_BRIDGE_MDNS"
_ON = ("", "on", "1", "true", "yes")


def is_on(context: Context) -> bool:
    """Tell whether to announce a relay and to look for one. A mistyped `off` is off too, and `doctor` shows that."""
    return context.env.get(VARIABLE, "").strip().lower() in _ON
