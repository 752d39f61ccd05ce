"""The `connect` command."""

from typing import Annotated

from typer import Option

from agent_bridge.cli.arguments import Address, DisplayName, Role
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.output import next_step
from agent_bridge.cli.pairing_text import introduction
from agent_bridge.coding_agents import listening
from agent_bridge.config import input_files
from agent_bridge.presentation import plain, presence_text
from agent_bridge.protocol.errors import BridgeError


def connect(
    call: Invocation,
    address: Address,
    code: Annotated[str, Option(help="From the host's connect line; - reads it from stdin.")],
    role: Role = None,
    name: DisplayName = None,
) -> None:
    """Join a bridge."""
    call.refuse_in_sandbox()
    peer = call.project.connect(address, _code_from_stdin(call) if code == "-" else code, role, name)
    listening.adopt(peer)
    call.daemon.start(with_these_settings=True)
    roster = peer.roster()
    others = peer.peers()
    listed = ", ".join(f"{plain.label(roster, other.peer_id)} ({presence_text.of_peer(other)})" for other in others)
    fields = {
        "peer_id": peer.peer_id,
        "role": peer.role,
        "role_inferred": peer.setup.role_inferred,
        "peers": others,
        "warnings": peer.setup.warnings,
    }
    lines = [f"Connected as {introduction(peer)}. Peers: {listed}", next_step(listening.first_step(peer))]
    call.output.show(fields, lines, peer.setup.warnings, peer.version_note())


def _code_from_stdin(call: Invocation) -> str:
    if call.stdin is None:
        raise BridgeError("usage", "--code - needs an open stdin.", "Pipe the code in.")
    return call.stdin.readline() if call.stdin.isatty() else input_files.body_from_stream(call.stdin.buffer, "stdin")
