"""Running the routes: for the folder's peer in the foreground, or inside one agent's process."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from agent_bridge.agents import daemon
from agent_bridge.agents.fleet import Agents
from agent_bridge.client import addressing, services
from agent_bridge.client.rounds import StandIn
from agent_bridge.gateways import door
from agent_bridge.protocol.errors import BridgeError

from . import webhooks
from .app import Calls, create_app

if TYPE_CHECKING:
    from agent_bridge.agents.serving import Server

MODULE = "agent_bridge.gateways.rpc.serving"


def serve(
    peer: str | None, port: int, hooks: webhooks.Hooks, ready: Callable[[str, str], None], *, everywhere: bool
) -> None:
    """Until it is told to stop. `ready` gets the URL and the token."""
    listener, url = door.listen(port, everywhere=everywhere)
    with listener, closing(Agents(peer=peer).owner_online()) as courier:
        stopped, folder = threading.Event(), courier.home.folder
        # So that what a webhook saved during an outage goes when the relay is back.
        stand_in = StandIn(courier, threading.Event())

        def tend() -> None:
            with suppress(BridgeError):
                stand_in.tend()

        for name, agent in hooks.agents.items():
            try:
                addressing.find(courier.home, courier.home.roster(), agent)
            except BridgeError as error:
                raise BridgeError(error.code, f"For the webhook {name}: {error.message}", error.fix) from None
        with door.running(create_app(folder, peer, hooks, calls := Calls(), stopped.set), listener):
            ready(url, door.token_of(folder))
            door.until_stopped(stopped, tend)
            calls.finish()
        stand_in.stop()


@contextmanager
def endpoint(port: int, server: "Server") -> Iterator[dict[str, object]]:
    listener, _ = door.listen(port)
    owner = server.home.journal.get(services.OWNER)
    calls = Calls()

    def finish_and_stop() -> None:
        calls.finish()
        server.stop()

    stop = threading.Thread(target=finish_and_stop, daemon=True)
    app = create_app(
        server.home.folder, owner, webhooks.Hooks(), calls, lambda: None if stop.ident else stop.start(), server
    )
    with listener, door.running(app, listener):
        yield {"port": listener.getsockname()[1]}


if __name__ == "__main__":
    daemon.main(sys.argv[1], sys.argv[2], sys.argv[3], partial(endpoint, int(sys.argv[4])))
