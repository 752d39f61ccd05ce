"""Searching the LAN for a bridge's relay.

The search is a process of its own. zeroconf would otherwise add 7 MB for good to every agent that had seen an outage.
"""

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol.address import Address, parse_address
from agent_bridge.protocol.announcement import Sought
from agent_bridge.system.context import Context

SECONDS = 3.0
"""About the longest that a search takes."""
# Other users can read a command line, and with this they could recognise the host.
SOUGHT_VARIABLE = "BRIDGE_SOUGHT"
_PROCESS_MODULE = "agent_bridge.client.sync.lan_search_process"
_TIMEOUT_SECONDS = 15


def find(peer_dir: PeerDir) -> list[Address]:
    """Return the addresses at which the host has just proved that its relay is. A search that fails finds none."""
    # These are slow to load, and only an outage needs them.
    import subprocess

    from agent_bridge.system import processes

    sought = Sought.of(peer_dir.roster())
    variables = peer_dir.context.child_env() | {SOUGHT_VARIABLE: f"{sought.bridge} {sought.host_key.hex()}"}
    context = Context(peer_dir.path, variables)
    try:
        search = processes.run_module(_PROCESS_MODULE, [], peer_dir.path, context, _TIMEOUT_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return []
    return [parse_address(line) for line in search.stdout.decode().split()]
