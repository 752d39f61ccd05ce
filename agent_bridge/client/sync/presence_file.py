"""How the process that holds the presence poll shares what it hears with the peer's other processes."""

from contextlib import suppress
from pathlib import Path

from agent_bridge.protocol.errors import BridgeError, Unreachable
from agent_bridge.protocol.wire import Presence
from agent_bridge.system import files

from .presence import Sighting
from .states import PollStatus, SyncState


def write(path: Path, status: PollStatus, sightings: list[Sighting]) -> None:
    outage = status.outage and [status.outage.code, status.outage.message, status.outage.fix]
    content = {**status._asdict(), "outage": outage, "sightings": sightings}
    try:
        files.write_json(path, content, durable=False)
    except BridgeError:
        # The readers are better off knowing nothing than believing the last version.
        remove(path)


def read(path: Path) -> tuple[PollStatus, list[Sighting]]:
    """Return what the file says. One that is missing or damaged says that the poll is still connecting."""
    content = files.read_json(path)
    try:
        outage = content["outage"] and Unreachable(*content["outage"])
        status = PollStatus(SyncState(content["state"]), outage, content["is_connected"], content["is_settled"])
        return status, [Sighting(Presence(*presence), *times) for presence, *times in content["sightings"]]
    except (KeyError, TypeError, ValueError):
        return PollStatus(), []


def remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
