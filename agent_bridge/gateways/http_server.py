"""Running a gateway's HTTP server in a thread, until the process is told to stop."""

import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from starlette.types import ASGIApp

from agent_bridge.system import network, serving

# A server calls this with its URL and its token, once it takes requests.
Announce = Callable[[str, str], None]

# This blocks for as long as a server should run. It is given the event that `POST /shutdown` sets.
Wait = Callable[[threading.Event], None]

_FINISH_SECONDS = 2
_TICK_SECONDS = 0.5


def listen(port: int, *, everywhere: bool = False) -> socket.socket:
    """Return a socket that listens on loopback, or with `everywhere` on every interface. Port 0 is any free one."""
    return network.listen_on_first([port], everywhere=everywhere)


def port_of(listener: socket.socket) -> int:
    return int(listener.getsockname()[1])


def url_of(listener: socket.socket) -> str:
    """Return the address at which this machine reaches a listener."""
    return f"http://{network.LOOPBACK}:{port_of(listener)}"


@contextmanager
def running(app: ASGIApp, listener: socket.socket, *, lifespan: bool = False) -> Iterator[None]:
    """Serve an app from another thread for the length of the block."""
    server = serving.Server(app, lifespan=lifespan, finish_seconds=_FINISH_SECONDS)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(_FINISH_SECONDS + 1)


def wait_until_stopped(stopped: threading.Event) -> None:
    """Block the main thread until the event is set, which SIGTERM also does."""
    signal.signal(signal.SIGTERM, lambda *_: stopped.set())
    # Windows does not deliver Ctrl-C to a wait that has no timeout.
    while not stopped.wait(_TICK_SECONDS):
        pass
