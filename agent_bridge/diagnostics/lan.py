"""The check on mDNS: whether a LAN relay is announced, and so whether its peers can follow a change of address."""

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.sync import lan_follower, lan_search
from agent_bridge.config import mdns
from agent_bridge.hosting import announced
from agent_bridge.hosting.control import Control
from agent_bridge.protocol.announcement import is_lan_address
from agent_bridge.system import sandbox

from .check import Check, ok, warn

_NAME = "mDNS"
_MEANWHILE = "Mail does not need it, but after a change of address peers have to run `agent-bridge resume ADDRESS`."
_RESTART = "agent-bridge down, and then agent-bridge up"
_OFF = f"turned off by {mdns.VARIABLE}, so a change of address needs `resume`"


def examine(peer_dir: PeerDir) -> Check | None:
    """Return None for a peer whose relay is not on a LAN."""
    if peer_dir.ended or sandbox.blocks_network(peer_dir.context.env):
        return None
    if peer_dir.is_host:
        return _of_host(peer_dir)
    if not is_lan_address(peer_dir.address):
        return None
    if not lan_follower.follows(peer_dir):
        return ok(_NAME, _OFF)
    if found := _search(peer_dir):
        return ok(_NAME, f"the relay is announced at {found}")
    # A team's relay and a relay of version 0.1.0 announce nothing, and there is nothing to mend in those.
    return ok(_NAME, "no announcement was heard, so a change of the relay's address may need `resume`")


def _of_host(peer_dir: PeerDir) -> Check | None:
    control = Control(peer_dir.state_dir.path)
    if peer_dir.state.is_on_team_relay or not (control.is_running() and control.actual().lan):
        return None
    # The search comes first, since a relay that has only just started or moved records that within a second.
    found = _search(peer_dir) if mdns.is_on(peer_dir.context) else ""
    record = announced.current(control)
    if record is None:
        return warn(_NAME, "The relay has recorded no announcement.", f"Run: {_RESTART}")
    if record.is_on != mdns.is_on(peer_dir.context):
        detail = f"The relay was started with it {'on' if record.is_on else 'off'}, and {mdns.VARIABLE} differs here."
        return warn(_NAME, detail, f"To apply that, run: {_RESTART}")
    if not record.is_on:
        return ok(_NAME, _OFF)
    if record.problem:
        fix = f"See that no other program holds UDP port 5353 for itself. The relay keeps trying. {_MEANWHILE}"
        return warn(_NAME, f"The relay cannot announce itself: {record.problem}.", fix)
    if found:
        return ok(_NAME, f"the relay is announced at {found}, as heard on this machine")
    if not record.addresses:
        fix = "If this machine is on no network, no peer reaches it. On a public one, peers need `resume` after a move."
        return warn(_NAME, "The relay has no private address to announce.", fix)
    fix = f"Allow UDP port 5353 in the firewall, and on macOS allow Local Network access. {_MEANWHILE}"
    return warn(_NAME, "The relay's announcement is not heard, even on this machine.", fix)


def _search(peer_dir: PeerDir) -> str:
    return ", ".join(sorted(set(map(str, lan_search.find(peer_dir)))))
