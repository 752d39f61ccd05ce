"""The record of which background processes the user has asked for, from which the daemon and `up` start them again.

The records are in the user's data folder, one file for each. A sandboxed agent or a cloned repository can write to a
state folder, and must not be able to choose what runs outside the sandbox. A record is filed under its peer's id, so
it follows a project that moves. It holds the names of variables, and never their values.
"""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import build, channel, files
from agent_bridge.system.build import Build
from agent_bridge.system.context import Context

from .peer_dir import PeerDir
from .state_dir import StateDir


class Kind(StrEnum):
    """The kinds of supervised process, in the order in which they are started."""

    RELAY = "relay"
    DASHBOARD = "dashboard"
    COORDINATOR = "coordinator"
    AGENT = "agent"
    SERVE = "serve"
    MCP = "mcp"


# A process is likely to need these, if it was started with them.
_NEEDED_VARIABLES = {
    Kind.RELAY: r"NGROK_AUTHTOKEN|PYNGROK_NGROK_PATH",
    Kind.AGENT: r".*_API_KEY|.*_BASE_URL|ANTHROPIC_AUTH_TOKEN|CLAUDE_CODE_OAUTH_TOKEN|AGENT_BRIDGE_(TOKEN|MEMORY_URL)",
    Kind.SERVE: r"AGENT_BRIDGE_(TOKEN|WEBHOOK_SECRET)|TWILIO_AUTH_TOKEN",
    Kind.MCP: r"AGENT_BRIDGE_TOKEN",
}
# The daemon leaves a note of this kind for each peer, so that `ps --all` finds a folder that runs nothing else.
_DAEMON = "daemon"
_ABANDONED_SECONDS = 90 * 86_400


class Record(NamedTuple):
    """One process that the user has asked for."""

    peer_id: str
    kind: Kind
    options: Mapping[str, Any] = {}
    """What its kind needs in order to start it the same way, such as its port."""
    is_down: bool = False
    """`down` has stopped it, so only `up` or its own command starts it again."""
    pid: int = 0
    born: float | None = None
    """When that process started, which tells it from a later one with the same id."""
    build: Build | None = None
    variables: tuple[str, ...] = ()
    """The names of the keys and tokens that were set when the user started it."""
    folder: str = ""
    """Where its state folder was when the record was written."""
    is_restart: bool = False
    """The daemon started this one. A start by the user begins a new count of failures."""

    @property
    def key(self) -> str:
        return f"{self.peer_id}.{self.kind}"


def directory(context: Context) -> Path:
    return context.data_dir / "processes"


def remember(peer_dir: PeerDir, kind: Kind, pid: int, also_needs: str = "", /, **options: object) -> None:
    """Record a process that the user has just started, or has asked for and found running, and tell the daemon.

    `also_needs` is the name of a variable that its settings name.
    """
    from agent_bridge.system import processes  # psutil is slow to load, and most commands start no process.

    born = processes.birth(pid)
    record = find(peer_dir.context, peer_dir.peer_id, kind)
    if record and (record.pid, record.born) == (pid, born):
        record = record._replace(options=options, is_down=False)
    else:
        pattern = f"{_NEEDED_VARIABLES.get(kind, '')}|{re.escape(also_needs)}"
        variables = [name for name, value in peer_dir.context.env.items() if value and re.fullmatch(pattern, name)]
        record = Record(peer_dir.peer_id, kind, options, False, pid, born, build.CURRENT, tuple(sorted(variables)))
    # The process runs, and a full disk must not have it reported as failed. The daemon records what it finds running.
    with suppress(BridgeError):
        write(peer_dir.state_dir, record)
    channel.poke(peer_dir.state_dir.path)


def write(state_dir: StateDir, record: Record) -> None:
    _write(state_dir, record.key, record._asdict())


def note_daemon(state_dir: StateDir, peer_id: str) -> None:
    with suppress(BridgeError):
        _write(state_dir, f"{peer_id}.{_DAEMON}", {})


def forget_daemon(context: Context, peer_id: str) -> None:
    _remove(context, f"{peer_id}.{_DAEMON}")


def forget(context: Context, peer_id: str, kind: Kind) -> None:
    """Record that a process is no longer wanted. Call it before stopping the process, or it is started again."""
    _remove(context, f"{peer_id}.{kind}")


def find(context: Context, peer_id: str, kind: Kind) -> Record | None:
    stored = files.read_json(directory(context) / f"{peer_id}.{kind}.json")
    try:
        return Record(
            peer_id,
            kind,
            dict(stored["options"]),
            bool(stored["is_down"]),
            int(stored["pid"]),
            stored["born"],
            Build.from_stored(stored["build"]),
            tuple(map(str, stored["variables"])),
            str(stored["folder"]),
            bool(stored["is_restart"]),
        )
    except (KeyError, TypeError, ValueError):
        return None


def of_folder(state_dir: StateDir) -> Iterator[Record]:
    """Yield a state folder's records, in the order of their kinds."""
    keys = {path.stem for path in directory(state_dir.context).glob("*.json")}
    peer_ids = state_dir.peer_ids(services=True)
    for kind in Kind:
        for peer_id in peer_ids:
            if f"{peer_id}.{kind}" in keys and (record := find(state_dir.context, peer_id, kind)):
                yield record


def known_folders(context: Context) -> list[Path]:
    """Return where each of this user's state folders was when it last started a process."""
    named = (files.read_json(path).get("folder") for path in directory(context).glob("*.json"))
    return sorted({Path(folder) for folder in named if isinstance(folder, str)})


def forget_abandoned(context: Context) -> None:
    """Delete the old records of folders that are gone. One that has only moved is likely to be used again sooner."""
    for path in directory(context).glob("*.json"):
        with suppress(OSError):
            is_old = time.time() - path.stat().st_mtime > _ABANDONED_SECONDS
            if is_old and not files.exists(Path(str(files.read_json(path).get("folder")))):
                path.unlink()


def _write(state_dir: StateDir, key: str, fields: Mapping[str, object]) -> None:
    folder = files.make_folder(directory(state_dir.context), parents=True)
    files.write_json(folder / f"{key}.json", {**fields, "folder": str(state_dir.path)})


def _remove(context: Context, key: str) -> None:
    path = directory(context) / f"{key}.json"
    with files.writing(path):
        path.unlink(missing_ok=True)
