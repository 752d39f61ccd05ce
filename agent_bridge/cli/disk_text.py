"""A state folder's use of the disk, in words and in JSON."""

from agent_bridge.api.local_peer import DiskUse
from agent_bridge.presentation import wording

# Below this, the parts are not worth an agent's reading.
DETAILED_BYTES = 10_000_000


def disk_fields(use: DiskUse) -> dict[str, int]:
    return {"total": use.total, **use._asdict()}


def disk_line(use: DiskUse) -> str:
    parts = [f"{name.replace('_', ' ')} {wording.size(size)}" for name, size in use._asdict().items() if size]
    return f"disk: {wording.size(use.total)}" + (f" ({', '.join(parts)})" if use.total >= DETAILED_BYTES else "")
