"""What `code` does: it issues a pairing code, and writes the link, line and message with which a peer uses it."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial

from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.client.membership import changes
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.presentation import invitation_text
from agent_bridge.protocol import limits, links, names
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.records import Invitation
from agent_bridge.system import clock, network

from . import addresses, install_source, open_codes
from .control import Control
from .held_invitations import HeldInvitations
from .tunnels import table

_THIS_MACHINE = (network.LOOPBACK, "localhost", "::1")
_SHORTEST_LIFE_MS = 1000


def invite(mailbox: Mailbox, role: str | None, *, observer: bool, expires: timedelta | None = None) -> Invitation:
    """Issue a code. With a role, it admits only that role."""
    host = mailbox.peer_dir
    role = None if role is None else names.role(role)
    life_ms = _life_ms(expires, role)
    code, expires_at = changes.invite(mailbox, role, observer=observer, life_ms=life_ms, hold=_hold_function(host))
    advertised = addresses.advertised(host)
    address = advertised.addresses[0]
    is_local_only = address == host.address and address.host in _THIS_MACHINE
    connect_line = f"agent-bridge connect {address.argument} --code {code.display}"
    warnings = list(advertised.warnings)
    if role:
        connect_line += f" --role {role}"
        warnings += _role_taken_warnings(host, role)
    if life_ms > limits.CODE_LIFE_MS:
        warnings += _address_warnings(host, address, is_local_only=is_local_only)
    try:
        install = install_source.install_command(host.context)
    except BridgeError as error:
        install = None
        warnings.append(str(error))
    link = links.write(address, code)
    roles = [member.role for member in host.roster().present] + ([role] if role else [])
    text = invitation_text.write(
        link,
        install=install,
        role=role,
        ask=invitation_text.first_question(host.roster().members[host.peer_id], roles),
        expires_at=clock.to_datetime(expires_at),
        reach=_reach(address),
    )
    return Invitation(
        address=str(address),
        addresses=tuple(map(str, advertised.addresses)),
        code=code.display,
        connect=connect_line,
        local_only=is_local_only,
        expires_at=clock.to_datetime(expires_at),
        warnings=tuple(warnings),
        link=link,
        code_id=open_codes.id_of(code.locator),
        for_role=role,
        install=install,
        text=text,
    )


def _life_ms(expires: timedelta | None, role: str | None) -> int:
    if expires is None:
        return limits.CODE_LIFE_MS
    if not isinstance(expires, timedelta):
        raise BridgeError("usage", "`expires` is a timedelta.", "Give one such as timedelta(days=7).")
    life_ms = expires // timedelta(milliseconds=1)
    if not _SHORTEST_LIFE_MS <= life_ms <= limits.LONGEST_CODE_LIFE_MS:
        raise BridgeError("usage", "A code lasts from 1 second to 30 days.", "Give a time such as 2h or 7d.")
    if life_ms > limits.CODE_LIFE_MS and role is None:
        cause = "A code that lasts over 15 minutes has to name the role that it admits."
        raise BridgeError("usage", cause, "Add one, such as --role mobile.")
    return life_ms


def _address_warnings(host: PeerDir, address: Address, *, is_local_only: bool) -> list[str]:
    """Return why a long code's link may stop working before the code expires."""
    control = Control(host.state_dir.path)
    is_own_relay = not host.state.is_on_team_relay
    tunnel = control.wanted().tunnel if is_own_relay and control.actual().tunnel_url else None
    if is_local_only:
        doubt = "This link works on this machine only."
    elif address.host.endswith(".trycloudflare.com") or (tunnel and not table.PROVIDERS[tunnel].keeps_address):
        doubt = "This tunnel's address changes whenever it restarts, and the link then stops working."
    elif tunnel:
        # A free ngrok account has one address, for good.
        is_pinned = control.wanted().domain == address.host or ".ngrok-free." in address.host
        doubt = "" if is_pinned else "This tunnel's address is not pinned with `host --domain`, so it may change."
    elif is_own_relay:
        doubt = "This link works on this network only, and only while this machine keeps its address."
    else:
        doubt = ""
    if is_own_relay:
        doubt += f" Nobody can join while this machine is off. After a reboot, run: {host.command('up')}"
    return [doubt.strip()] if doubt else []


def _reach(address: Address) -> str:
    if address.host in _THIS_MACHINE:
        return "on my machine only"
    return "from my network only" if address.is_nearby else ""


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
