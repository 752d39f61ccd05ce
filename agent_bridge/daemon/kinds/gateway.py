"""A gateway that was started with `--background`."""

import json

from agent_bridge.client.storage.process_records import Kind
from agent_bridge.client.storage.state_dir import StateDir

from .process import BackgroundProcess, Options, background_of


class GatewayProcess(BackgroundProcess):
    """Its options are its command's flags."""

    def __init__(self, kind: Kind, state_dir: StateDir, peer_id: str) -> None:
        super().__init__(state_dir, peer_id, background_of(state_dir, peer_id, kind))
        self._kind = kind
        self.name = f"{kind} gateway"
        self.command = f"agent-bridge {'serve' if kind is Kind.SERVE else 'mcp --http'} --background"

    def start(self, options: Options) -> list[str]:
        from agent_bridge.gateways import background

        self._background.start(background.MODULE, [*self._arguments, self._kind, json.dumps(options)])
        return []
