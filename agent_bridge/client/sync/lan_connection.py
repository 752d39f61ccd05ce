"""What is special about a connection to a relay on the LAN."""

import socket
import sys

from agent_bridge.protocol.address import Address
from agent_bridge.protocol.announcement import is_lan_address

# When a host changes its address, its connections just go silent. Missed heartbeats show that after 50 s, and these
# probes after 11 s. macOS calls the first option TCP_KEEPALIVE.
_KEEPALIVE = {"TCP_KEEPIDLE": 5, "TCP_KEEPALIVE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3}
_LOCAL_NETWORK_PRIVACY = (
    "macOS also says this when Local Network privacy blocks the app that started this command: allow your terminal or"
    " editor in System Settings > Privacy & Security > Local Network, and restart it. Otherwise:"
)


def socket_options(address: Address) -> list[tuple[int, int, int]]:
    """Return the options with which a connection notices soon that a LAN relay's address is gone."""
    if not is_lan_address(address):
        return []
    known = [(getattr(socket, name), value) for name, value in _KEEPALIVE.items() if hasattr(socket, name)]
    return [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), *((socket.IPPROTO_TCP, *option) for option in known)]


def advice(address: Address, cause: str, usual: str, platform: str = sys.platform) -> str:
    """Return the advice for a connection that failed. `cause` has the operating system's words."""
    is_blocked_maybe = platform == "darwin" and address.is_nearby and "no route to host" in cause.lower()
    return f"{_LOCAL_NETWORK_PRIVACY} {usual}" if is_blocked_maybe else usual
