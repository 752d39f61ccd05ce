"""Which peers are coordinators. The host appoints one, with an observer's code that names the role."""

from agent_bridge.client.membership import services
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol import names
from agent_bridge.protocol.roster import Member

from . import lifecycle


def is_appointed(peer_dir: PeerDir, member: Member) -> bool:
    """Return whether this peer is a coordinator that the host appointed."""
    return lifecycle.joined_as_coordinator(member) and services.was_given_role(peer_dir, member)


def is_self_appointed(peer_dir: PeerDir, member: Member) -> bool:
    """Return whether this peer joined as a coordinator with a code that did not name the role."""
    return lifecycle.joined_as_coordinator(member) and not services.was_given_role(peer_dir, member)


def coordinators(peer_dir: PeerDir) -> list[Member]:
    """Return the appointed coordinators that are in the bridge."""
    return [member for member in peer_dir.roster().present if is_appointed(peer_dir, member)]


def possible_assignees(peer_dir: PeerDir) -> list[Member]:
    """Return the peers that are in the bridge, apart from its coordinators."""
    return [member for member in peer_dir.roster().present if not is_appointed(peer_dir, member)]


def warnings(peer_dir: PeerDir) -> list[str]:
    """Return a warning for each self-appointed coordinator that is in the bridge."""
    return [
        f"{names.short(member.id)} is not a coordinator, since its code did not name that role. To make it one,"
        " pass a code from `agent-bridge code --observer --role coordinator` to `coordinator start --code`."
        for member in peer_dir.roster().present
        if not peer_dir.ended and is_self_appointed(peer_dir, member)
    ]
