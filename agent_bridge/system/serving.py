"""The HTTP server that our background processes run."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from .http_limits import LimitedProtocol

# uvicorn ticks ten times a second.
TICKS_PER_SWEEP = 10


class Server(uvicorn.Server):
    """uvicorn, with the limits of `http_limits` on every connection.

    It runs on one event loop. Any thread may stop it by setting `should_exit`.
    """

    def __init__(self, app: ASGIApp, *, lifespan: bool = False, finish_seconds: int = 2) -> None:
        config = uvicorn.Config(
            app,
            http=LimitedProtocol,
            ws="none",
            lifespan="on" if lifespan else "off",
            log_config=None,
            # A dashboard's token is in its first request's address.
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=finish_seconds,
        )
        super().__init__(config)
        self._sweep: list[object] = []

    async def on_tick(self, counter: int) -> bool:
        # One sweep checks all connections, since a timer for each would cost memory for every idle listener.
        if counter % TICKS_PER_SWEEP == 0:
            self._sweep = list(self.server_state.connections)
        # Each tick takes a share, so that thousands of connections hold up no request for long.
        now = time.monotonic()
        for connection in self._sweep[counter % TICKS_PER_SWEEP :: TICKS_PER_SWEEP]:
            if isinstance(connection, LimitedProtocol) and connection in self.server_state.connections:
                connection.drop_if_late(now)
        return await super().on_tick(counter)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals alone, since the process outlives any one server and handles them itself."""
        yield
