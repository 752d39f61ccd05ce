"""The dashboard's process, and the server that it or the demo runs."""

import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from starlette.types import ASGIApp

from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.api.project import Project
from agent_bridge.api.supervision import Kind
from agent_bridge.protocol import limits
from agent_bridge.system import network, serving
from agent_bridge.system.context import PROCESS

from .app import create_app
from .control import DEFAULT_PORT, read_link
from .live import LiveUpdates

_CHECK_SECONDS = 0.5


@contextmanager
def serve(peer: LocalPeer, port: int | None, *, is_demo: bool = False) -> Iterator[LiveUpdates]:
    """Serve a peer's dashboard in threads of this process. Inside the block, `read_link` gives its link.

    With no `port`, it takes its last one, or else the default, or else a free one.
    """
    process = peer.dashboard_process
    with process.held():
        link = read_link(peer)
        ports = [link.port or DEFAULT_PORT, DEFAULT_PORT, 0] if port is None else [port]
        with network.listen_on_first(ports) as listener:
            link = link._replace(port=listener.getsockname()[1])
            live = LiveUpdates(peer, link.token, is_demo=is_demo)
            # The updates end first, which closes the pages' streams, so that the server need not wait for them.
            with _server_thread(create_app(peer, live, link), listener), live:
                process.ready(token=link.token, port=link.port)
                yield live


@contextmanager
def _server_thread(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    server = serving.Server(app)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def _serve_while_wanted(peer: LocalPeer, port: int | None) -> None:
    with serve(peer, port) as live:
        token = read_link(peer).token
        # Deleting the status file revokes the link.
        while read_link(peer).token == token:
            peer.require_folder()
            # A peer that has ended keeps its page only while someone looks at it.
            if live.has_peer_ended and live.unwatched_seconds() * 1000 > limits.DRAIN_MS:
                break
            time.sleep(_CHECK_SECONDS)
        # The status file also seems to be gone if the project has moved, and the dashboard is then still wanted.
        peer.require_folder()
        peer.supervision.forget(Kind.DASHBOARD)


def main(state_folder: str, peer_id: str, port: str) -> None:
    peer = Project(PROCESS, folder=Path(state_folder)).open_by_id(peer_id)
    peer.dashboard_process.run(lambda: _serve_while_wanted(peer, int(port) if port else None))


if __name__ == "__main__":
    main(*sys.argv[1:])
