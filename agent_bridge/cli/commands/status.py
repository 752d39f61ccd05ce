"""The `status` command."""

from collections.abc import Sequence
from typing import Any

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.cli.disk_text import disk_fields, disk_line
from agent_bridge.cli.invocation import Invocation
from agent_bridge.cli.output import styled
from agent_bridge.cli.transfer_text import showing_transfers, transfer_line
from agent_bridge.daemon.control import DaemonControl
from agent_bridge.presentation import plain, presence_text, wording
from agent_bridge.presentation.json_text import fields_of
from agent_bridge.protocol import names
from agent_bridge.protocol.roster import Roster
from agent_bridge.records import OpenRequest, Peer, Status
from agent_bridge.states import Activity, Direction
from agent_bridge.system import daemon_report, sandbox

_REQUESTS_SHOWN = 10
_TRANSFERS_SHOWN = 10


def status(call: Invocation) -> None:
    """Show this peer, the relay, each peer's presence, the open replies, transfers and the disk in use."""
    peer = call.open_peer()
    with showing_transfers(call.output, peer):
        current = peer.status()
    transfers = peer.transfers()
    lines: list[Any] = [styled(_headline(current), "bold")]
    if not current.ended:
        reach = _reach(current, peer.dialled_address)
        lines.append(styled(f"relay {' '.join(current.addresses)}: {reach}", "" if current.reachable else "red"))
        roster = peer.roster()
        lines += [_table(current)] if call.output.is_terminal else _peer_lines(current)
        lines += _request_lines(roster, "you owe a reply to", current.owed, Direction.IN)
        lines += _request_lines(roster, "you await a reply to", current.awaited, Direction.OUT)
    lines += map(transfer_line, transfers[:_TRANSFERS_SHOWN])
    if len(transfers) > _TRANSFERS_SHOWN:
        lines.append(f"and {len(transfers) - _TRANSFERS_SHOWN} more files, which --json lists")
    disk = peer.disk_use()
    lines.append(styled(disk_line(disk), "dim"))
    warnings = [*current.warnings, *peer.coordinator_warnings(), *_daemon_warnings(call, peer)]
    fields = fields_of(current) | {"transfers": transfers, "disk": disk_fields(disk), "warnings": warnings}
    call.output.show(fields, lines, warnings, peer.version_note())


def _reach(current: Status, tried: str) -> str:
    if not current.reachable:
        return "UNREACHABLE"
    # A host reaches its own relay by loopback, and shows the addresses that its peers use.
    return "reachable" if current.addresses == (tried,) else "reachable by loopback; not tried from outside"


def _daemon_warnings(call: Invocation, peer: LocalPeer) -> list[str]:
    is_missed = not peer.ended and sandbox.allows_daemon(call.context.env)
    if is_missed and DaemonControl.of(call.context, peer.state_folder).has_died():
        return ["The daemon has died, so mail moves only while a command runs. Run: agent-bridge up"]
    return daemon_report.read(peer.state_folder).warnings()


def _headline(current: Status) -> str:
    state = f"no longer a peer ({current.ended})" if current.ended else presence_text.of_self(current)
    unsent = f", {current.unsent} unsent" if current.unsent else ""
    return f"{current.role} ({names.short(current.peer_id)}): {state}, {current.unread} unread{unsent}"


def _request_lines(roster: Roster, heading: str, requests: Sequence[OpenRequest], direction: Direction) -> list[str]:
    lines = [f"{heading}: {plain.request_line(roster, request, direction)}" for request in requests[-_REQUESTS_SHOWN:]]
    if len(requests) > _REQUESTS_SHOWN:
        lines.insert(0, f"{heading}: {len(requests) - _REQUESTS_SHOWN} older, which --json lists")
    return lines


def _peer_lines(current: Status) -> list[str]:
    lines = [f"{_title(peer)}: {presence_text.of_peer(peer)}" for peer in current.peers]
    return lines or ["no other peers"]


def _table(current: Status) -> Any:
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    table = Table("Peer", "State", Column("Fingerprint", no_wrap=True), box=box.SIMPLE_HEAD)
    table.add_row(Text(f"{current.role} (you)"), "", current.fingerprint, style="dim")
    for peer in current.peers:
        state = presence_text.of_peer(peer)
        is_well = peer.presence in (Activity.LISTENING, Activity.WORKING)
        table.add_row(Text(_title(peer)), Text(state, "green" if is_well else "yellow"), peer.fingerprint)
    return table


def _title(peer: Peer) -> str:
    details = [names.short(peer.peer_id)]
    if peer.name != peer.role:
        details.append(wording.quote(peer.name))
    if peer.observer:
        details.append("observer")
    if peer.service:
        details.append("service")
    return f"{plain.marked(peer.role)} ({', '.join(details)})"
