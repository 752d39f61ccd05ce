"""Writing to the storage of the host's own relay while that is stopped. The caller holds the setup lock.

Each function does nothing if the relay is running. A fault of the storage is passed over, since the relay meets it
again when it starts, and reports it then.
"""

from contextlib import closing, suppress

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol import entries
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.roster import Roster
from agent_bridge.relay.service import Relay
from agent_bridge.relay.sqlite_store import SqliteStore
from agent_bridge.system import clock

from .control import Control


def restore_roster(control: Control, host: PeerDir) -> None:
    """Give the relay the host's roster before it serves, so that a kicked peer is not a peer for a moment."""
    if control.is_running():
        return
    with suppress(BridgeError), closing(SqliteStore(control.database)) as store:
        relay = Relay(store, control.token())
        relay.restore_entries(host.roster().bridge_id, host.journal.entries.raw(0))


def close_bridge(control: Control, host: PeerDir) -> None:
    """Write the entry that closes the host's bridge, so that the relay does not keep it open when it next starts."""
    if control.is_running() or not control.database.exists():
        return

    def write_closed(roster: Roster) -> bytes:
        return entries.write(roster, host.identity, "closed", clock.now_ms())

    with suppress(BridgeError), closing(SqliteStore(control.database)) as store:
        relay = Relay(store, control.token())
        relay.write_entry(host.roster().bridge_id, write_closed)


def delete_bridge(control: Control, host: PeerDir) -> None:
    """Delete the host's bridge, which has moved to another relay."""
    if control.is_running() or not control.database.exists():
        return
    bridge = host.roster().bridge_id
    with suppress(BridgeError), closing(SqliteStore(control.database)) as store, store.transaction(bridge):
        store.purge(bridge)
