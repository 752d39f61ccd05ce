"""host, connect, resume, code, kick and close."""

import sys
from typing import Annotated

from typer import Argument, Option

from agent_bridge.api import Bridge, courier_of
from agent_bridge.client import inputs, overview, plain, threads
from agent_bridge.client.json_text import fields_of
from agent_bridge.client.records import Invitation
from agent_bridge.client.schema import TEAM_RELAY
from agent_bridge.integrations import agent
from agent_bridge.protocol import names
from agent_bridge.protocol.address import parse_address
from agent_bridge.protocol.errors import BridgeError

from . import output
from .shared import home_of, how_to_listen, next_step, open_bridge, refuse_in_sandbox

Role = Annotated[str | None, Option(help="This peer's role, such as backend. By default, from the project.")]
Name = Annotated[str | None, Option(help="A display name. The relay can see it.")]
AddressArgument = Annotated[str, Argument(metavar="ADDRESS", help="A URL, or host[:port].")]


def host(
    role: Role = None,
    lan: Annotated[bool, Option("--lan", help="Serve the local network.")] = False,
    ngrok: Annotated[bool, Option("--ngrok", help="Serve the internet through ngrok (the default).")] = False,
    local: Annotated[bool, Option("--local", help="Serve this machine only.")] = False,
    domain: Annotated[str | None, Option(help='Pin the ngrok address. Remembered; "" forgets it.')] = None,
    port: Annotated[int | None, Option(help="By default the last one, 7878, or any that is free.")] = None,
    name: Name = None,
    private: Annotated[bool, Option("--private", help="Get no copies of the others' messages.")] = False,
    relay: Annotated[
        str | None, Option(metavar="URL", help="Use a team's relay. It needs AGENT_BRIDGE_RELAY_TOKEN.")
    ] = None,
) -> None:
    """Start a bridge, or bring this folder's back up, and print a connect line."""
    refuse_in_sandbox(even_with_network=relay is None)
    bridge = Bridge.host(
        role, name=name, lan=lan, ngrok=ngrok, local=local, domain=domain, port=port, private=private, relay=relay
    )
    agent.adopt(home_of(bridge))
    threads.end_rest(home_of(bridge).journal)
    invitation, setup = bridge.invite(), bridge.setup
    resume = [f"agent-bridge resume {parse_address(a).argument}" for a in invitation.addresses] if setup.moved else []
    warnings = [*setup.warnings, *invitation.warnings]
    fields = {
        "peer_id": bridge.peer_id,
        "role": bridge.role,
        "role_inferred": setup.role_inferred,
        **fields_of(invitation),
        "resume": resume[0] if resume else None,
        "relay_pid": setup.relay_pid,
        "warnings": warnings,
    }
    lines = [f"Hosting as {_introduction(bridge)}.", *_invitation_lines(invitation)]
    if resume:
        lines += ["Peers that have joined already run:", *map(output.command, resume)]
    output.show(fields, [*lines, next_step(how_to_listen(home_of(bridge)))], warnings)


def connect(
    address: AddressArgument,
    code: Annotated[str, Option(help="From the host's connect line; - reads it from stdin.")],
    role: Role = None,
    name: Name = None,
) -> None:
    """Join a bridge."""
    refuse_in_sandbox()
    if code == "-":
        if sys.stdin is None:
            raise BridgeError("usage", "--code - needs an open stdin.", "Pipe the code in.")
        code = sys.stdin.readline() if sys.stdin.isatty() else inputs.body_from_stream(sys.stdin.buffer, "stdin")
    bridge = Bridge.connect(address, code, role, name=name)
    home, peers = home_of(bridge), overview.peers(courier_of(bridge))
    agent.adopt(home)
    others = ", ".join(f"{plain.label(home.roster(), peer.peer_id)} ({plain.presence(peer)})" for peer in peers)
    fields = {
        "peer_id": bridge.peer_id,
        "role": bridge.role,
        "role_inferred": bridge.setup.role_inferred,
        "peers": peers,
        "warnings": bridge.setup.warnings,
    }
    lines = [f"Connected as {_introduction(bridge)}. Peers: {others}", next_step(how_to_listen(home))]
    output.show(fields, lines, bridge.setup.warnings, overview.version_note(home))


def resume(address: AddressArgument) -> None:
    """Follow the relay to its new address."""
    refuse_in_sandbox()
    bridge = open_bridge()
    bridge.resume(address)
    agent.adopt(home_of(bridge))
    threads.end_rest(home_of(bridge).journal)
    status = bridge.status()
    lines = [f"Resumed at {status.address}. {status.unread} unread."]
    if not status.listening:
        lines.append(next_step(how_to_listen(home_of(bridge))))
    output.show(fields_of(status), lines, status.warnings)


def code(
    role: Annotated[str | None, Option(help="The role that it admits, even one that a peer has.")] = None,
    observer: Annotated[bool, Option("--observer", help="The peer gets a copy of every message.")] = False,
) -> None:
    """Issue another single-use code (host only)."""
    refuse_in_sandbox()
    invitation = open_bridge().invite(role, observer=observer)
    output.show(fields_of(invitation), _invitation_lines(invitation), invitation.warnings)


def kick(peer: Annotated[str, Argument(metavar="PEER", help="A role or a peer id.")]) -> None:
    """Remove a peer from the bridge (host only)."""
    refuse_in_sandbox()
    bridge = open_bridge()
    kicked, home = bridge.kick(peer), home_of(bridge)
    line = f"Kicked {plain.marked(kicked.role)} ({names.short(kicked.peer_id or '')}). Unused codes are revoked."
    # The roster does not say whose they are.
    others = [m for m in home.roster().present if m.service and not (home.path.parent / m.id).exists()]
    listed = ", ".join(f"{plain.marked(member.role)} ({names.short(member.id)})" for member in others)
    warnings = [f"These services run on other machines. Kick any that were its: {listed}"] if others else []
    output.show(fields_of(kicked) | {"warnings": warnings}, [line], warnings)


def close(
    force: Annotated[bool, Option("--force", help="Stop the relay now, or leave without reaching it.")] = False,
) -> None:
    """Leave the bridge, or on the host, end it."""
    refuse_in_sandbox()
    bridge = open_bridge()
    departure = bridge.close(force=force)
    lines = [{"closed": "The bridge is closed.", "left": "Left the bridge."}.get(departure.ended, "Already kicked.")]
    if waiting := ", ".join(plain.marked(peer.role) for peer in departure.waiting):
        lines.append(f"Mail still to be fetched by: {waiting}.")
        if home_of(bridge).is_host and not home_of(bridge).journal.get(TEAM_RELAY):
            lines.append("The relay is stopped." if force else "The relay stays up until then, 15 min at most.")
    output.show(fields_of(departure), [" ".join(lines)], departure.warnings)


def _introduction(bridge: Bridge) -> str:
    return bridge.role + (" (inferred from the project)" if bridge.setup.role_inferred else "")


def _invitation_lines(invitation: Invitation) -> list[str]:
    others = [parse_address(address) for address in invitation.addresses[1:]]
    reach = ", this machine only" if invitation.local_only else ""
    lines = [f"Give the other side this line (one use, 15 min{reach}):", output.command(invitation.connect)]
    if others:
        lines.append("It works with these local addresses too: " + " ".join(other.argument for other in others))
    return lines
