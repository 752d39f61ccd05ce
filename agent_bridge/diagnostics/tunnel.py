"""Checks on the host's tunnel, and on the program that would open one."""

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.hosting.control import Control
from agent_bridge.hosting.tunnels.table import DEFAULT, PROVIDERS
from agent_bridge.protocol.address import Address, parse_address
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context

from .check import Check, failed, ok, warn


def program(context: Context) -> Check:
    """Return whether a bridge that is started here could have a tunnel."""
    failures = {}
    for provider in PROVIDERS.values():
        try:
            detail = f"{provider.name} is at {provider.usable(context)}"
        except BridgeError as error:
            failures[provider.name] = error
        else:
            return ok("tunnel", detail if provider.name is DEFAULT else f"{detail}; to use it: {provider.command}")
    return warn("tunnel", f"{failures[DEFAULT].message} Only --lan and --local work.", failures[DEFAULT].fix)


def examine(peer_dir: PeerDir) -> tuple[Check, Address | None]:
    """Return the check, and the tunnel's address if there is one."""
    if not peer_dir.is_host:
        return ok("tunnel", "not needed by a peer that joins"), None
    if peer_dir.state.is_on_team_relay:
        return ok("tunnel", "not needed with a team's relay"), None
    control = Control(peer_dir.state_dir.path)
    actual = control.actual()
    name = control.wanted().tunnel
    if name is None:
        return ok("tunnel", "not used"), None
    if actual.tunnel_url:
        return ok("tunnel", actual.tunnel_url), parse_address(actual.tunnel_url)
    if actual.tunnel_error:
        return failed("tunnel", BridgeError(*actual.tunnel_error)), None
    if actual.is_tunnel_opening:
        return warn("tunnel", "It is still opening.", "Run this again in a few seconds."), None
    missing = "There is none, so other networks cannot connect."
    try:
        PROVIDERS[name].usable(peer_dir.context)
    except BridgeError as error:
        return warn("tunnel", f"{missing} {error.message}", error.fix), None
    return warn("tunnel", missing, "Run: agent-bridge host"), None
