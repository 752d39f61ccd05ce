"""Which peers are coordinators. The host appoints one, with an observer's code that names the role."""

from agent_bridge.client import services
from agent_bridge.client.folder import Home
from agent_bridge.protocol import names
from agent_bridge.protocol.roster import Member

from . import lifecycle


def is_appointed(home: Home, member: Member) -> bool:
    """Return whether this peer is a coordinator that the host appointed."""
    return lifecycle.joined_as_coordinator(member) and services.was_given_role(home, member)


def is_self_appointed(home: Home, member: Member) -> bool:
    """Return whether this peer joined as a coordinator with a code that did not name the role."""
    return lifecycle.joined_as_coordinator(member) and not services.was_given_role(home, member)


def warnings(home: Home) -> list[str]:
    """Return a warning for each self-appointed coordinator that is in the bridge."""
    return [
        f"{names.short(member.id)} is not a coordinator, since its code did not name that role. To make it one,"
        " pass a code from `agent-bridge code --observer --role coordinator` to `coordinator start --code`."
        for member in home.roster().present
        if not home.ended and is_self_appointed(home, member)
    ]
