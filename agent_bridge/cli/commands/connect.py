"""The `connect` command."""

from typing import Annotated

from typer import Option

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.cli.arguments import Address, DisplayName, Role, pasted_text
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.output import next_step
from agent_bridge.cli.pairing_text import introduction
from agent_bridge.coding_agents import listening
from agent_bridge.config import input_files
from agent_bridge.presentation import invitation_text, plain, presence_text
from agent_bridge.protocol.errors import BridgeError


def connect(
    call: Invocation,
    address: Address,
    code: Annotated[str | None, Option(help="For an address that is no link; - reads it from stdin.")] = None,
    role: Role = None,
    name: DisplayName = None,
) -> None:
    """Join a bridge, with the host's link or connect line."""
    if address == code == "-":
        raise BridgeError("usage", "Only one of ADDRESS and --code can come from stdin.", "A link needs no --code.")
    call.refuse_in_sandbox(hiding=address if code is None else None)
    pasted = pasted_text(call.stdin, call.output, address)
    peer = call.project.connect(pasted, _code_from_stdin(call) if code == "-" else code, role, name)
    listening.adopt(peer)
    call.daemon.start(with_these_settings=True)
    roster = peer.roster()
    others = peer.peers()
    fingerprint = roster.members[peer.peer_id].keys.fingerprint
    listed = ", ".join(f"{plain.label(roster, other.peer_id)} ({presence_text.of_peer(other)})" for other in others)
    fields = {
        "peer_id": peer.peer_id,
        "role": peer.role,
        "role_inferred": peer.setup.role_inferred,
        "fingerprint": fingerprint,
        "peers": others,
        "warnings": peer.setup.warnings,
    }
    lines = [
        f"Connected as {introduction(peer)}. Peers: {listed}",
        f"Your fingerprint, for the host to compare: {fingerprint}",
        next_step(_first_step(call, peer)),
    ]
    call.output.show(fields, lines, peer.setup.warnings, peer.version_note())


def _first_step(call: Invocation, peer: LocalPeer) -> str:
    """Return what to do next. A person at a terminal has no playbook or profile to read."""
    if call.project.is_for_agent or not call.output.is_terminal:
        return listening.first_step(peer)
    roster = peer.roster()
    roles = [member.role for member in roster.present]
    return peer.command(invitation_text.first_question(roster.members[roster.host], roles))


def _code_from_stdin(call: Invocation) -> str:
    if call.stdin is None:
        raise BridgeError("usage", "--code - needs an open stdin.", "Pipe the code in.")
    return call.stdin.readline() if call.stdin.isatty() else input_files.body_from_stream(call.stdin.buffer, "stdin")
