"""Checks on the host's tunnel, and on the program that would open one."""

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.hosting import ngrok
from agent_bridge.hosting.control import Control
from agent_bridge.protocol.address import Address, parse_address
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context

from .check import Check, Verdict, failed, ok, warn


def program(context: Context) -> Check:
    try:
        return ok("tunnel", f"ngrok is at {ngrok.usable(context)}")
    except BridgeError as error:
        return warn("tunnel", f"{error.message} Only --lan and --local work.", error.fix)


def examine(peer_dir: PeerDir) -> tuple[Check, Address | None]:
    """Return the check, and the tunnel's address if there is one."""
    if not peer_dir.is_host:
        return ok("tunnel", "the host's affair; its relay answers"), None
    if peer_dir.state.is_on_team_relay:
        return ok("tunnel", "not needed with a team's relay"), None
    control = Control(peer_dir.state_dir.path)
    actual = control.actual()
    if not control.wanted().ngrok:
        return ok("tunnel", "not used"), None
    if actual.tunnel_url:
        return ok("tunnel", actual.tunnel_url), parse_address(actual.tunnel_url)
    if actual.tunnel_error:
        return failed("tunnel", BridgeError(*actual.tunnel_error)), None
    found = program(peer_dir.context)
    if found.status is not Verdict.OK:
        return found, None
    return warn("tunnel", "There is none, so other networks cannot connect.", "Run: agent-bridge host --ngrok"), None
