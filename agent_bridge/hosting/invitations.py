"""What `code` does: it issues a pairing code, and writes the line with which a peer uses it."""

from collections.abc import Callable
from functools import partial

from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.membership import changes
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol import names
from agent_bridge.records import Invitation
from agent_bridge.system import clock, network

from . import addresses
from .control import Control
from .held_invitations import HeldInvitations

_THIS_MACHINE = (network.LOOPBACK, "localhost", "::1")


def invite(mailbox: Mailbox, role: str | None, *, observer: bool) -> Invitation:
    """Issue a code. With a role, it admits only that role."""
    host = mailbox.peer_dir
    role = None if role is None else names.role(role)
    code, expires_at = changes.invite(mailbox, role, observer=observer, hold=_hold_function(host))
    advertised = addresses.advertised(host)
    address = advertised.addresses[0]
    connect_line = f"agent-bridge connect {address.argument} --code {code.display}"
    warnings = list(advertised.warnings)
    if role:
        connect_line += f" --role {role}"
        warnings += _role_taken_warnings(host, role)
    return Invitation(
        address=str(address),
        addresses=tuple(map(str, advertised.addresses)),
        code=code.display,
        connect=connect_line,
        local_only=address == host.address and address.host in _THIS_MACHINE,
        expires_at=clock.to_datetime(expires_at),
        warnings=tuple(warnings),
    )


def _hold_function(host: PeerDir) -> Callable[[bytes], None] | None:
    """Return the function that hands an invitation to the host's own relay, if that holds them. See `own_relay`."""
    if host.state.is_on_team_relay:
        return None
    bridge = host.roster().bridge_id
    held = HeldInvitations(Control(host.state_dir.path))
    return partial(held.add, bridge) if held.are_accepted_for(bridge) else None


def _role_taken_warnings(host: PeerDir, role: str) -> list[str]:
    warnings = []
    for member in host.roster().present:
        if member.role == role and member.id != host.peer_id:
            short_id = names.short(member.id)
            kick_line = host.command(f"kick {short_id}")
            warnings.append(f"{short_id} is {role} already. To replace it, run `{kick_line}`, then make a new code.")
    return warnings
