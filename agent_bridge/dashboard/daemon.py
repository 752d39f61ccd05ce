"""The dashboard's process, and the server that it, or the demo, runs."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from agent_bridge.client.folder import Folder, Home
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import logs, network, serving
from agent_bridge.system.locks import Lock

from .app import create_app
from .control import DEFAULT_PORT, read_card, write_card
from .live import Live

log = logging.getLogger("agent_bridge.dashboard")

_CHECK_SECONDS = 0.5


@contextmanager
def serve(home: Home, port: int | None) -> Iterator[Live]:
    """In threads of this process. The card has its address by the time this is entered."""
    with ExitStack() as cleanup:
        lock = Lock(home.dashboard_lock)
        if not lock.acquire(patience=2):
            raise BridgeError("dashboard_running", "This peer has a dashboard already.", "Run the command again.")
        cleanup.callback(lock.release)
        card = read_card(home)
        ports = [card.port or DEFAULT_PORT, DEFAULT_PORT, 0] if port is None else [port]
        listener = cleanup.enter_context(network.listen_on_first(ports))
        card = card._replace(port=listener.getsockname()[1], pid=os.getpid(), error=None)
        live = Live(home)
        server = serving.Server(create_app(home, live, card))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(setattr, server, "should_exit", True)
        cleanup.enter_context(live)
        write_card(home, card)
        yield live


def main(state_folder: str, peer_id: str, port: str) -> None:
    os.umask(0o077)
    home = Home(Folder(Path(state_folder)), peer_id)
    logs.write_to(home.path / "dashboard.log")
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: sys.exit())
    try:
        with serve(home, int(port) if port else None) as live:
            token = read_card(home).token
            # Deleting the card revokes the link. A peer that has ended keeps its page only while someone looks.
            while read_card(home).token == token and not (
                live.unwatched_seconds() * 1000 > limits.DRAIN_MS and live.has_ended
            ):
                time.sleep(_CHECK_SECONDS)
    except BridgeError as error:
        log.error("%s", error)
        write_card(home, read_card(home)._replace(error=[error.code, error.message, error.fix]))
    except Exception:
        log.exception("the dashboard failed")


if __name__ == "__main__":
    main(*sys.argv[1:])
