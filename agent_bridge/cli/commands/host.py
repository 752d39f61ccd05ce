"""The `host` command."""

from collections.abc import Sequence
from typing import Annotated

from typer import Option

from agent_bridge.api.joining import Network
from agent_bridge.api.tunnel import TunnelName
from agent_bridge.cli.arguments import DisplayName, Role
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.output import command_line, next_step
from agent_bridge.cli.pairing_text import introduction, invitation_lines
from agent_bridge.cli.restoring import bring_back, whats_missing
from agent_bridge.coding_agents import listening
from agent_bridge.config import mdns
from agent_bridge.presentation.json_text import fields_of
from agent_bridge.protocol.address import parse_address
from agent_bridge.protocol.announcement import is_lan_address


def host(
    call: Invocation,
    role: Role = None,
    lan: Annotated[bool, Option("--lan", help="Serve the local network.")] = False,
    ngrok: Annotated[bool, Option("--ngrok", help="Serve the internet through ngrok (the default).")] = False,
    tunnel: Annotated[
        TunnelName | None, Option(help="Serve the internet through this program. cloudflared needs no account.")
    ] = None,
    local: Annotated[bool, Option("--local", help="Serve this machine only.")] = False,
    domain: Annotated[str | None, Option(help='Pin the ngrok address. Remembered; "" forgets it.')] = None,
    port: Annotated[int | None, Option(help="By default the last one, 7878, or any that is free.")] = None,
    name: DisplayName = None,
    private: Annotated[bool, Option("--private", help="Get no copies of the others' messages.")] = False,
    relay: Annotated[
        str | None, Option(metavar="URL", help="Use a team's relay. It needs AGENT_BRIDGE_RELAY_TOKEN.")
    ] = None,
) -> None:
    """Start a bridge, or bring this folder's back up, and print a connect line."""
    call.refuse_in_sandbox(even_with_network=relay is None)
    network = Network(lan, ngrok, local, domain, port, relay, tunnel)
    peer = call.project.host(role, name, network, private=private)
    listening.adopt(peer)
    peer.conversation.expect_mail()
    invitation = peer.invite()
    problems = bring_back(call)
    call.daemon.start(with_these_settings=True)
    new_addresses = invitation.addresses if peer.setup.moved else ()
    resume_lines = [f"agent-bridge resume {parse_address(address).argument}" for address in new_addresses]
    warnings = [*peer.setup.warnings, *invitation.warnings, *whats_missing(call, problems)]
    fields = {
        "peer_id": peer.peer_id,
        "role": peer.role,
        "role_inferred": peer.setup.role_inferred,
        **fields_of(invitation),
        "resume": resume_lines[0] if resume_lines else None,
        "relay_pid": peer.setup.relay_pid,
        "warnings": warnings,
    }
    lines = [f"Hosting as {introduction(peer)}.", *invitation_lines(invitation)]
    lines.append("If they will read it later: agent-bridge code --role THEIR_ROLE --expires 7d")
    if resume_lines:
        lines += [_who_resumes(call, new_addresses if peer.setup.relay_pid else ()), *map(command_line, resume_lines)]
    # A person at a terminal has no playbook or profile to read.
    is_person = call.output.is_terminal and not call.project.is_for_agent
    lines.append(next_step(peer.command("wait") if is_person else listening.first_step(peer)))
    call.output.show(fields, lines, warnings)


def _who_resumes(call: Invocation, addresses: Sequence[str]) -> str:
    """Return the line above the `resume` commands. `addresses` are those of this machine's own relay."""
    is_on_lan = any(is_lan_address(parse_address(address)) for address in addresses)
    if is_on_lan and mdns.is_on(call.context):
        # Whether a peer hears the announcement depends on its version, its settings and the network.
        return "Peers on this network may find the new address by themselves. One that has joined and does not, runs:"
    return "Peers that have joined already run:"
