"""Whether peers on other machines can reach the relay, when that is this folder's and is behind a tunnel."""

from contextlib import closing

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.sync.http.relay import HttpTransport
from agent_bridge.client.sync.transport import GLANCE_SECONDS
from agent_bridge.hosting.control import Control
from agent_bridge.protocol.address import parse_address
from agent_bridge.protocol.errors import Unreachable


def problem(peer_dir: PeerDir, *, send_request: bool) -> str | None:
    """Return what is wrong with the tunnel, if anything is.

    The relay's own word on that is free. With `send_request`, one request goes through, which counts against a quota.
    """
    control = Control(peer_dir.state_dir.path)
    relay = control.actual()
    if not control.is_running() or peer_dir.address.port != relay.port:
        return None
    if relay.tunnel_error:
        _, cause, *_ = relay.tunnel_error
        return f"The tunnel is down. {cause}"
    if send_request and relay.tunnel_url:
        try:
            with closing(HttpTransport(parse_address(relay.tunnel_url), fix=lambda: "")) as transport:
                transport.check_health(GLANCE_SECONDS)
        except Unreachable as error:
            return error.message
    return None
