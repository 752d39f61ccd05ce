"""A peer's dashboard."""

from agent_bridge.client.storage.state_dir import StateDir

from .process import BackgroundProcess, Options, background_of


class DashboardProcess(BackgroundProcess):
    """It comes back on the same port and with the same token, so a page that is open finds it again."""

    name = "dashboard"

    def __init__(self, state_dir: StateDir, peer_id: str) -> None:
        super().__init__(state_dir, peer_id, background_of(state_dir, peer_id, "dashboard"))

    def command(self, options: Options) -> str:
        return "agent-bridge dashboard"

    def options_as_found(self) -> Options | None:
        running = self.running()
        return {"port": running.port} if running else None

    def start(self, options: Options) -> list[str]:
        self._background.start("agent_bridge.dashboard.daemon", [*self._arguments, str(options.get("port") or "")])
        return []
