"""Which of several copies of a state folder is the one in use.

Copies share their keys, so the relay cannot tell them apart, and each message would reach only the first that asks.
A folder records where it was last used. A folder that has moved is also noted in the user's data folder, where a copy
that still records the old place can find it.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from agent_bridge.presentation import wording
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files
from agent_bridge.system.context import Context

_FILE_NAME = "location.json"


class Location(NamedTuple):
    path: str | None = None
    """Where the copy that is in use was last seen."""
    inode: int | None = None
    """The folder's own, which a move keeps and no repository or archive can bring along."""
    taken_over: bool = False


def recorded(folder: Path) -> Location:
    stored = files.read_json(folder / _FILE_NAME)
    path = stored.get("path")
    return Location(path if isinstance(path, str) else None, stored.get("inode"), stored.get("taken_over") is True)


def actual(folder: Path) -> Location:
    return Location(str(folder.resolve()), folder.stat().st_ino)


def record(context: Context, folder: Path, peer_ids: Iterable[str] = ()) -> None:
    """Record that this folder is the one in use."""
    location = actual(folder)
    files.write_json(folder / _FILE_NAME, location._asdict())
    for peer_id in peer_ids:
        note = _note_for(context, peer_id)
        files.make_folder(note.parent, parents=True)
        files.write_json(note, {"path": location.path})


def record_takeover(former: Path, successor: Path) -> None:
    location = Location(str(successor.resolve()), former.stat().st_ino, taken_over=True)
    files.write_json(former / _FILE_NAME, location._asdict())


def other_copies(context: Context, folder: Path, peer_id: str) -> list[Path]:
    """Return the other folders that are known to hold this peer, and that have not been taken over."""
    named = [recorded(folder).path, files.read_json(_note_for(context, peer_id)).get("path")]
    places = [Path(path) for path in dict.fromkeys(filter(_is_path, named)) if path]
    return [
        place
        for place in places
        if files.exists(place / "peers" / peer_id / "journal.db")
        and not place.samefile(folder)
        and not recorded(place).taken_over
    ]


def not_in_use(context: Context, folder: Path, in_use: Path | str | None) -> BridgeError:
    return BridgeError(
        "copied_folder",
        f"{folder} is a copy of the state folder that is in use, {in_use}. Only one of them can have the mail.",
        "Tell your user. To take over here: agent-bridge adopt. To leave the bridge to the other,"
        f" delete {wording.path_argument(context, folder)} and do not run `close`.",
    )


def _is_path(value: object) -> bool:
    return isinstance(value, str)


def _note_for(context: Context, peer_id: str) -> Path:
    return context.data_dir / "folders" / f"{peer_id}.json"
