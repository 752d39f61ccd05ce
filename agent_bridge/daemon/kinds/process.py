"""What the supervisor, `up`, `down` and `ps` need to know of a process, whatever its kind."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.system import locks
from agent_bridge.system.background import Background

Options = Mapping[str, Any]


class Running(NamedTuple):
    """What a process has said of itself."""

    pid: int
    version: str
    port: int | None = None


class Process(Protocol):
    """One supervised process, which may not be running. It keeps nothing in memory, so any thread may call it."""

    name: str
    """Such as `relay` or `agent helper`."""
    log: Path

    def command(self, options: Options) -> str:
        """Return the line with which its user starts it the same way, but for its port."""

    def is_alive(self) -> bool:
        """Tell whether it holds its lock. It is asked every second, so it has to be cheap."""

    def running(self) -> Running | None:
        """Describe it, once it is ready and for as long as it lives."""

    def is_needed(self) -> bool:
        """Tell whether it still has a purpose, which it loses when its bridge ends."""

    def is_busy(self) -> bool:
        """Tell whether replacing it now would interrupt work."""

    def problem(self) -> str | None:
        """Return what is known to keep it from its work although it runs."""

    def options_as_found(self) -> Options | None:
        """Return what to record if it has no record, as after an upgrade, or None if it should get none."""

    def alone(self) -> AbstractContextManager[None]:
        """Keep out everyone else who starts or stops it. `start` and `stop` are called inside."""

    def is_being_changed(self) -> bool:
        """Tell whether someone is inside `alone`."""

    def start(self, options: Options) -> list[str]:
        """Start it in place of any that runs, and return warnings once it is ready."""

    def stop(self) -> bool:
        """Stop it and all that it has started, and return whether it ran."""


class BackgroundProcess:
    """The part of a `Process` that is the same for all that are a `Background`."""

    def __init__(self, state_dir: StateDir, peer_id: str, background: Background) -> None:
        self._state_dir = state_dir
        self._peer_id = peer_id
        self._background = background
        self._arguments = [str(state_dir.path), peer_id]
        self.log = background.log

    def is_alive(self) -> bool:
        return locks.is_held(self._background.lock)

    def running(self) -> Running | None:
        pid = self._background.pid()
        status = self._background.read()
        port = status.get("port")
        return Running(pid, str(status.get("version", "0")), port if isinstance(port, int) else None) if pid else None

    def is_needed(self) -> bool:
        return not PeerDir(self._state_dir, self._peer_id).ended

    def is_busy(self) -> bool:
        return False

    def problem(self) -> str | None:
        return None

    def options_as_found(self) -> Options | None:
        return None

    def alone(self) -> AbstractContextManager[None]:
        return self._background.alone()

    def is_being_changed(self) -> bool:
        return self._background.is_being_changed()

    def stop(self) -> bool:
        return self._background.stop()


def background_of(state_dir: StateDir, peer_id: str, name: str) -> Background:
    """Return a process whose files are in a peer's folder, without opening that peer's journal."""
    return Background(state_dir.path / "peers" / peer_id, name, state_dir.context)
