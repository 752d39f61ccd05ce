"""The dashboard's process, and the server that it, or the demo, runs."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from agent_bridge.client.folder import Folder, Home
from agent_bridge.protocol import limits
from agent_bridge.system import network, serving

from .app import create_app
from .control import DEFAULT_PORT, process_of, read_card
from .live import Live

_CHECK_SECONDS = 0.5


@contextmanager
def serve(home: Home, port: int | None) -> Iterator[Live]:
    """In threads of this process. The card has its address by the time this is entered."""
    with ExitStack() as cleanup:
        cleanup.enter_context(process_of(home).held())
        card = read_card(home)
        ports = [card.port or DEFAULT_PORT, DEFAULT_PORT, 0] if port is None else [port]
        listener = cleanup.enter_context(network.listen_on_first(ports))
        card = card._replace(port=listener.getsockname()[1])
        live = Live(home, card.token)
        server = serving.Server(create_app(home, live, card))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(setattr, server, "should_exit", True)
        cleanup.enter_context(live)
        process_of(home).ready(**card._asdict())
        yield live


def main(state_folder: str, peer_id: str, port: str) -> None:
    home = Home(Folder(Path(state_folder)), peer_id)

    def work() -> None:
        with serve(home, int(port) if port else None) as live:
            token = read_card(home).token
            # Deleting the card revokes the link. A peer that has ended keeps its page only while someone looks.
            while read_card(home).token == token:
                home.require_folder()
                if live.has_ended and live.unwatched_seconds() * 1000 > limits.DRAIN_MS:
                    return
                time.sleep(_CHECK_SECONDS)

    process_of(home).run(work)


if __name__ == "__main__":
    main(*sys.argv[1:])
