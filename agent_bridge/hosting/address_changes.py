"""Seeing to it that the host learns of each new address of its tunnel, since only the host can tell the peers.

`host` prints the address. A change that comes while no `host` runs is put into the host's mail by the relay.
"""

import os
from contextlib import suppress
from typing import NamedTuple

from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.protocol.address import parse_address
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files
from agent_bridge.system.context import Context

from .control import Control

STALE_LINKS = "Links and connect lines given out before name the old address."


class Told(NamedTuple):
    """The fields are the keys of `told.json`."""

    printed: str | None = None
    """The tunnel's address as `host` last printed it."""
    known: str | None = None
    """The last one that the host was told of in any way."""
    notice: str | None = None
    """The event of the notice that told it, if one did."""


def read(control: Control) -> Told:
    stored = files.read_json(control.told_file)
    values = (stored.get(name) for name in Told._fields)
    return Told(*(value if isinstance(value, str) else None for value in values))


def resume_line(url: str) -> str:
    return f"agent-bridge resume {parse_address(url).argument}"


def note_printed(control: Control, context: Context, url: str) -> bool:
    """Record that `host` is printing this address, and return whether it printed another before."""
    before = read(control)
    # On a full disk the host is only told twice.
    with suppress(BridgeError):
        files.write_json(control.told_file, Told(url, url)._asdict())
        _replace_notice(control, context, before.notice)
    return before.printed not in (None, url)


def tell_host(control: Control, context: Context, url: str) -> None:
    """Wake the host's agent with the line for its peers, if the host knows another address than this one."""
    before = read(control)
    if before.known == url:
        return
    event = None
    if before.known:
        event = f"address {os.urandom(8).hex()}"
        text = (
            f"Tell your user that the tunnel has a new address. {STALE_LINKS}"
            f" Peers that came through it are cut off until they run: {resume_line(url)}"
        )
        _replace_notice(control, context, before.notice, _Notice(event, text))
    files.write_json(control.told_file, Told(before.printed or url, url, event)._asdict())


class _Notice(NamedTuple):
    event: str
    text: str


def _replace_notice(control: Control, context: Context, old_event: str | None, new: _Notice | None = None) -> None:
    """Take back an unread notice of an earlier address, and leave the new one if there is one."""
    if not (old_event or new):
        return
    for peer_dir in StateDir(control.path.parent, context).peers():
        if peer_dir.ended or not peer_dir.is_host:
            continue
        if old_event:
            peer_dir.journal.messages.withdraw_notice(old_event)
        if new:
            peer_dir.journal.messages.add_notice(new.event, "process_trouble", new.text, wakes=True)
