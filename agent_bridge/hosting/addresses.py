"""The addresses at which a host's relay is reached."""

from typing import NamedTuple

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol.address import Address, parse_address
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import network

from .control import Actual, Control


class Advertised(NamedTuple):
    """What a host tells others of its relay."""

    addresses: list[Address]
    """The most public comes first. There is always one."""
    warnings: list[str]


def loopback(actual: Actual) -> Address:
    """Return the address at which the host reaches its own relay."""
    return Address("http", network.LOOPBACK, actual.port)


def of_own_relay(control: Control) -> list[Address]:
    """Return where others reach this folder's relay, the most public first. While it is down, that is nowhere."""
    if not control.is_running():
        return []
    actual = control.actual()
    found = []
    if actual.tunnel_url:
        found.append(parse_address(actual.tunnel_url))
    if actual.lan:
        found += [Address("http", host, actual.port) for host in network.lan_hosts()]
    return found or [loopback(actual)]


def advertised(host: PeerDir) -> Advertised:
    """Return the addresses for a host to hand out, with a warning if its tunnel is not open."""
    control = Control(host.state_dir.path)
    found = [] if host.state.is_on_team_relay else of_own_relay(control)
    if not found:
        return Advertised([host.address], [])
    actual = control.actual()
    warnings = []
    if actual.tunnel_error:
        warnings.append(f"The tunnel is down. {BridgeError(*actual.tunnel_error)}")
    elif actual.is_tunnel_opening:
        warnings.append("The tunnel is still opening. For its address, run this again in a few seconds.")
    return Advertised(found, warnings)
