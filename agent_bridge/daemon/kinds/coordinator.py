"""The folder's coordinator."""

from agent_bridge.client.storage.state_dir import StateDir

from .process import BackgroundProcess, Options, background_of


class CoordinatorProcess(BackgroundProcess):
    """The state folder remembers its rules file, so its record has no options."""

    name = "coordinator"

    def __init__(self, state_dir: StateDir, peer_id: str) -> None:
        super().__init__(state_dir, peer_id, background_of(state_dir, peer_id, "coordinator"))

    def command(self, options: Options) -> str:
        return "agent-bridge coordinator start"

    def options_as_found(self) -> Options | None:
        return {} if self.running() else None

    def start(self, options: Options) -> list[str]:
        from agent_bridge.tasks.coordinator import control

        self.stop()
        self._background.start(control.MODULE, self._arguments)
        return []

    def stop(self) -> bool:
        from agent_bridge.tasks.coordinator import control

        return self._background.stop(control.GRACE_SECONDS)
