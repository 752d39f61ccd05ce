"""Giving the host the receipts that came after it closed its bridge, before its own relay stops for good."""

from contextlib import closing, suppress

from agent_bridge.client.mailbox.mailbox import Mailboxes
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import Context

from .control import Control


def fetch(control: Control, context: Context) -> None:
    """Sync for each host that has closed. Without its receipt, a message that arrived would be called failed."""
    with suppress(BridgeError):
        for peer_dir in StateDir(control.path.parent, context).peers():
            # A drained peer gets no more mail, so the handlers of the layers above are not needed.
            if peer_dir.is_host and peer_dir.state.is_drained and not peer_dir.state.is_on_team_relay:
                with closing(Mailboxes().open(peer_dir).engine) as engine:
                    engine.try_sync()
