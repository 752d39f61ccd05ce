"""The HTTP server that our background processes run."""

from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp, *, lifespan: bool = False, finish_seconds: int = 2) -> None:
        config = uvicorn.Config(
            app,
            http="httptools",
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

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process outlives any one server, so signals are its own."""
        yield
