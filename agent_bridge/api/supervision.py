"""A peer's background processes, as a front end starts and stops them."""

from agent_bridge.client.storage import process_records
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.process_records import Kind
from agent_bridge.system.background import Background

__all__ = ["Kind", "Supervision"]


class Supervision:
    """Records which of a peer's processes should keep running. It holds nothing open, so any thread may call it."""

    def __init__(self, peer_dir: PeerDir) -> None:
        self._peer_dir = peer_dir

    def process(self, kind: Kind) -> Background:
        return Background(self._peer_dir.path, kind, self._peer_dir.context)

    def remember(self, kind: Kind, pid: int, **options: object) -> None:
        """Record a process that has just been started, with what it takes to start it the same way."""
        process_records.remember(self._peer_dir, kind, pid, **options)

    def forget(self, kind: Kind) -> None:
        """Record that a process is no longer wanted, before stopping it."""
        process_records.forget(self._peer_dir.context, self._peer_dir.peer_id, kind)
