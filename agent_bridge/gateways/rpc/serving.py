"""Running the routes: for the folder's peer in the foreground, or inside one agent's process.

Run as a program, this module is an agent with an endpoint. Status files record its name, so it must keep it.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from agent_bridge.api import agent_process
from agent_bridge.api.agent_process import RunningAgent
from agent_bridge.api.shared_project import SharedPeer, SharedProject
from agent_bridge.gateways import auth, http_server
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.context import PROCESS

from .app import create_app
from .gateway import Gateway
from .webhooks import WebhookSettings

MODULE = "agent_bridge.gateways.rpc.serving"


def serve(
    project: SharedProject,
    port: int,
    webhooks: WebhookSettings,
    announce: http_server.Announce,
    *,
    everywhere: bool,
    wait: http_server.Wait = http_server.wait_until_stopped,
) -> None:
    """Serve as the project's peer, until SIGTERM or `POST /shutdown`. A folder with no bridge gets one on loopback."""
    with http_server.listen(port, everywhere=everywhere) as listener:
        project.host_if_needed()
        peer = project.open()
        _require_recipients(peer, webhooks)
        token = auth.token_of(project)
        gateway = Gateway(project, webhooks)
        stopped = threading.Event()
        app = create_app(gateway, token, stopped.set)
        with peer.webhooks.keep_sending(), http_server.running(app, listener):
            announce(http_server.url_of(listener), token)
            try:
                wait(stopped)
            finally:
                # After Ctrl-C too, or the calls that are under way would be cut off with no reply.
                gateway.calls.finish()


@contextmanager
def agent_endpoint(port: int, agent: RunningAgent) -> Iterator[int]:
    """Serve as an agent, from its own process, for the length of the block. Yields the port."""
    with (
        http_server.listen(port) as listener,
        closing(agent.owners_project()) as project,
        closing(agent.own_project()) as own_project,
    ):
        gateway = Gateway(project, WebhookSettings(), agent, own_project)

        def finish_and_stop() -> None:
            gateway.calls.finish()
            agent.stop()

        stopper = threading.Thread(target=finish_and_stop, daemon=True)

        def stop() -> None:
            if stopper.ident is None:
                stopper.start()

        with http_server.running(create_app(gateway, auth.token_of(project), stop), listener):
            yield http_server.port_of(listener)


def _require_recipients(peer: SharedPeer, webhooks: WebhookSettings) -> None:
    for name, agent in webhooks.agents.items():
        try:
            peer.webhooks.recipient(agent)
        except BridgeError as error:
            raise BridgeError(error.code, f"For the webhook {name}: {error.message}", error.fix) from None


def main() -> None:
    name, state_folder, peer_id, port = sys.argv[1:5]
    agent_process.run_with_endpoint(PROCESS, name, state_folder, peer_id, partial(agent_endpoint, int(port)))


if __name__ == "__main__":
    main()
