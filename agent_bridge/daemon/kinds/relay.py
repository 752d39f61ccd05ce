"""The host's own relay, which keeps its tunnel open itself."""

from contextlib import AbstractContextManager, closing

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.hosting import supervisor
from agent_bridge.hosting.control import Control
from agent_bridge.system import locks
from agent_bridge.tasks.handler import MAILBOXES

from .process import Options, Running


class RelayProcess:
    """Its flags are in the state folder, where `host` has left them, so its record has no options."""

    name = "relay"

    def __init__(self, state_dir: StateDir, peer_id: str) -> None:
        self._state_dir = state_dir
        self._peer_id = peer_id
        self._control = Control(state_dir.path)
        self.log = self._control.log

    def command(self, options: Options) -> str:
        return "agent-bridge host"

    def is_alive(self) -> bool:
        return self._control.is_running()

    def running(self) -> Running | None:
        from agent_bridge.system import processes  # psutil is slow to load.

        actual = self._control.actual()
        # A new relay holds the lock for a moment before it has replaced the last one's word.
        is_ready = self.is_alive() and processes.Watched(actual.pid).lives()
        return Running(actual.pid, actual.version or "0", actual.port) if is_ready else None

    def is_needed(self) -> bool:
        host = PeerDir(self._state_dir, self._peer_id)
        return bool(host.joined_at) and host.is_host and not host.ended and not host.state.is_on_team_relay

    def is_busy(self) -> bool:
        return False

    def problem(self) -> str | None:
        return None

    def options_as_found(self) -> Options | None:
        # An open bridge needs its relay, whether or not that runs now.
        return {} if self._control.wanted_file.exists() and self.is_needed() else None

    def alone(self) -> AbstractContextManager[None]:
        return supervisor.setting_up(self._control)

    def is_being_changed(self) -> bool:
        return locks.is_held(self._control.setup_lock)

    def start(self, options: Options) -> list[str]:
        from agent_bridge.hosting import startup

        with closing(MAILBOXES.open(PeerDir(self._state_dir, self._peer_id))) as mailbox:
            return startup.restore(self._control, mailbox)

    def stop(self) -> bool:
        was_running = self.is_alive()
        supervisor.stop(self._control)
        return was_running
