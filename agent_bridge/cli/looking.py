"""status, report and version."""

from contextlib import suppress
from typing import Annotated, Any

from typer import Option

from agent_bridge.api import courier_of
from agent_bridge.client import overview, plain, wording
from agent_bridge.client.json_text import fields_of
from agent_bridge.client.records import Peer, Status
from agent_bridge.protocol import names
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.version import PROTOCOL, __version__
from agent_bridge.system import files
from agent_bridge.tasks import appointment

from . import output
from .shared import home_of, open_bridge


def status() -> None:
    """Show this peer, the relay and who is listening."""
    bridge = open_bridge()
    status = bridge.status()
    mail = f"{status.unread} unread" + (f", {status.unsent} unsent" if status.unsent else "")
    me = f"{status.role} ({names.short(status.peer_id)})"
    lines: list[Any]
    if status.ended:
        lines = [output.styled(f"{me}: no longer a peer ({status.ended}), {mail}", "bold")]
    else:
        reach = "reachable" if status.reachable else "UNREACHABLE"
        lines = [
            output.styled(f"{me}: {'listening' if status.listening else 'not listening'}, {mail}", "bold"),
            output.styled(f"relay {' '.join(status.addresses)}: {reach}", "" if status.reachable else "red"),
        ]
        if output.on_terminal():
            lines.append(_table(status))
        else:
            lines += [f"{_title(peer)}: {_presence(status, peer)}" for peer in status.peers] or ["no other peers"]
    warnings = [*status.warnings, *appointment.warnings(home_of(bridge))]
    output.show(fields_of(status) | {"warnings": warnings}, lines, warnings, overview.version_note(home_of(bridge)))


def report(thread: Annotated[str | None, Option(help="By default the last one.")] = None) -> None:
    """Write a thread's test cycle as Markdown, and print its path."""
    from agent_bridge.report import document

    bridge = open_bridge()
    courier_of(bridge).try_sync()
    path = document.write(home_of(bridge), thread)
    output.show({"path": path}, [wording.escape(files.shown(path))])


def version() -> None:
    """Show the version of the program and of its wire format."""
    note = None
    with suppress(BridgeError):
        note = overview.version_note(home_of(open_bridge()))
    fields = {"version": __version__, "protocol": PROTOCOL}
    output.show(fields, [f"agent-bridge {__version__}, protocol {PROTOCOL}"], note=note)


def _title(peer: Peer) -> str:
    details = [names.short(peer.peer_id)]
    details += [wording.quote(peer.name)] if peer.name != peer.role else []
    details += [word for word, holds in (("observer", peer.observer), ("service", peer.service)) if holds]
    return f"{plain.marked(peer.role)} ({', '.join(details)})"


def _presence(status: Status, peer: Peer) -> str:
    presence = plain.presence(peer)
    return presence if status.reachable else presence.replace("not listening", "unknown")


def _table(status: Status) -> Any:
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    table = Table("Peer", "State", Column("Fingerprint", no_wrap=True), box=box.SIMPLE_HEAD)
    table.add_row(Text(f"{status.role} (you)"), "", status.fingerprint, style="dim")
    for peer in status.peers:
        state = Text(_presence(status, peer), "green" if peer.listening else "yellow")
        table.add_row(Text(_title(peer)), state, peer.fingerprint)
    return table
