"""What is special about a connection to a relay on the LAN."""

import socket
import sys
import threading
from collections import defaultdict
from weakref import WeakSet

from agent_bridge.protocol.address import Address
from agent_bridge.protocol.announcement import is_lan_address

from .transport import Hangup

# When a host changes its address, its connections just go silent. Missed heartbeats show that after 30 s, and these
# probes after 11 s. macOS calls the first option TCP_KEEPALIVE.
_KEEPALIVE = {"TCP_KEEPIDLE": 5, "TCP_KEEPALIVE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 3}
_LOCAL_NETWORK_PRIVACY = (
    "macOS also says this when Local Network privacy blocks the app that started this command: allow your terminal or"
    " editor in System Settings > Privacy & Security > Local Network, and restart it. Otherwise:"
)


class _EveryConnection(Hangup):
    """Ends the requests on all the connections that it has been shown, and not only on the last."""

    def __init__(self) -> None:
        super().__init__()
        self._sockets: WeakSet[socket.socket] = WeakSet()
        self.uploads: WeakSet[Hangup] = WeakSet()

    def attach(self, connection: socket.socket | None) -> None:
        if connection:
            with self._lock:
                self._sockets.add(connection)

    def __call__(self) -> None:
        with self._lock:
            connections = list(self._sockets)
        for connection in connections:
            hangup = Hangup()
            hangup.attach(connection)
            hangup()
        for upload in list(self.uploads):
            # Nothing at the old address is still passing the upload on, so its sender need not wait for that.
            upload.body_sent = False
            upload()


class OpenRequests:
    """Ends the requests that are waiting for an answer from a LAN address which the relay has left.

    Such a request gets no error, and a `send` would keep the outbox locked until it timed out. Any thread may call it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_address: defaultdict[Address, _EveryConnection] = defaultdict(_EveryConnection)

    def hangup_for(self, address: Address) -> Hangup | None:
        """Return what to give with each request on the kept connections to an address."""
        with self._lock:
            return self._by_address[address] if is_lan_address(address) else None

    def add_upload(self, address: Address, hangup: Hangup) -> None:
        if is_lan_address(address):
            with self._lock:
                self._by_address[address].uploads.add(hangup)

    def end_all(self, address: Address) -> None:
        with self._lock:
            hangup = self._by_address.pop(address, None)
        if hangup:
            hangup()


def socket_options(address: Address) -> list[tuple[int, int, int]]:
    """Return the options with which a connection notices soon that a LAN relay's address is gone."""
    if not is_lan_address(address):
        return []
    known = [(getattr(socket, name), value) for name, value in _KEEPALIVE.items() if hasattr(socket, name)]
    return [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), *((socket.IPPROTO_TCP, *option) for option in known)]


def advice(address: Address, cause: str, usual: str) -> str:
    """Return the advice for a connection that failed. `cause` has the operating system's words."""
    may_be_blocked = sys.platform == "darwin" and address.is_nearby and "no route to host" in cause.lower()
    return f"{_LOCAL_NETWORK_PRIVACY} {usual}" if may_be_blocked else usual
