"""A gateway that was started with `--background`."""

import json

from agent_bridge.client.storage.process_records import Kind
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.presentation import shell

from .process import BackgroundProcess, Options, background_of


class GatewayProcess(BackgroundProcess):
    """Its options are its command's flags."""

    def __init__(self, kind: Kind, state_dir: StateDir, peer_id: str) -> None:
        super().__init__(state_dir, peer_id, background_of(state_dir, peer_id, kind))
        self._kind = kind
        self.name = f"{kind} gateway"

    def command(self, options: Options) -> str:
        words = ["agent-bridge", *(["serve"] if self._kind is Kind.SERVE else ["mcp", "--http"]), "--background"]
        words += [f"--with={extra}" for extra in options.get("extras", ())]
        words += [f"--webhook={webhook}" for webhook in options.get("webhooks", ())]
        if options.get("public_url"):
            words.append(f"--public-url={options['public_url']}")
        if options.get("lan"):
            words.append("--lan")
        return shell.join(words)

    def start(self, options: Options) -> list[str]:
        from agent_bridge.gateways import background

        self._background.start(background.MODULE, [*self._arguments, self._kind, json.dumps(options)])
        return []
