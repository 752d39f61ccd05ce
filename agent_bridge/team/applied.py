"""What `up` last took from `agent-bridge.toml` for the gateways, the dashboard and the coordinator.

Like the daemon's records, it is in the user's data folder, under the id of the project's peer.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.process_records import Kind
from agent_bridge.system import files
from agent_bridge.system.context import Context


def directory(context: Context) -> Path:
    return context.data_dir / "teams"


def path_of(owner: PeerDir, kind: Kind, suffix: str = "json") -> Path:
    return directory(owner.context) / f"{owner.peer_id}.{kind}.{suffix}"


def read(owner: PeerDir | None, kind: Kind) -> dict[str, Any] | None:
    """Return the table that was applied, or None if the file had none."""
    table = files.read_json(path_of(owner, kind)).get("table") if owner else None
    return table if isinstance(table, dict) else None


def write(owner: PeerDir, kind: Kind, table: Mapping[str, Any] | None) -> None:
    if table is None:
        files.remove(path_of(owner, kind))
    elif table != read(owner, kind):
        files.make_folder(directory(owner.context), parents=True)
        files.write_json(path_of(owner, kind), {"table": table})
