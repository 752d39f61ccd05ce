"""A persistent agent, with its endpoint if it has one."""

from contextlib import AbstractContextManager, nullcontext

from agent_bridge.agents import team_entry
from agent_bridge.agents.profile import Profile
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import locks

from .process import BackgroundProcess, Options, Running


class AgentProcess(BackgroundProcess):
    """Its options are `launch`, as in its status file, or `embedded` for one in a program that its user starts."""

    def __init__(self, state_dir: StateDir, peer_id: str) -> None:
        self._profile = Profile(state_dir.context, state_dir.service_role(peer_id))
        super().__init__(state_dir, peer_id, self._profile.process)
        self.name = f"agent {self._profile.name}"

    def command(self, options: Options) -> str:
        return f"agent-bridge agent start {self._profile.name}"

    def is_needed(self) -> bool:
        return self._profile.file.exists() and self._is_this_peer() and super().is_needed()

    def is_busy(self) -> bool:
        return locks.is_held(self._state_dir.path / "peers" / self._peer_id / "busy.lock")

    def problem(self) -> str | None:
        try:
            self._profile.settings()
        except BridgeError as error:
            return str(error)
        return None

    def options_as_found(self) -> Options | None:
        status = self._profile.status()
        if not self.running() or status.is_temporary:
            return None
        if status.is_embedded and not team_entry.has_program(self._profile):
            return {"embedded": True}
        return {"launch": status.same_launch()}

    def alone(self) -> AbstractContextManager[None]:
        # An agent that has been deleted has no folder to hold the lock.
        return super().alone() if self._profile.path.is_dir() else nullcontext()

    def running(self) -> Running | None:
        return super().running() if self._is_this_peer() else None

    def start(self, options: Options) -> list[str]:
        from agent_bridge.agents import launcher

        if launcher.needs_its_program(self._profile):
            raise launcher.lives_in_a_program(self._profile)
        # Reading the settings raises if they are wrong, with a better account than the process could give.
        self._profile.settings()
        self._background.update(folder=str(self._state_dir.path), temporary=False)
        launcher.start_process(self._profile, PeerDir(self._state_dir, self._peer_id), options.get("launch", ()))
        return []

    def stop(self) -> bool:
        from agent_bridge.agents import launcher

        return self._is_this_peer() and launcher.stop_process(self._profile)

    def _is_this_peer(self) -> bool:
        """The agent may have been started for another project since."""
        return self._profile.status().peer_id == self._peer_id
