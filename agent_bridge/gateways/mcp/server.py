"""The tools on the official SDK, over stdio or HTTP."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette
from starlette.routing import Route

from agent_bridge.gateways import http_server
from agent_bridge.gateways.auth import AuthMiddleware
from agent_bridge.gateways.refusals import REQUEST_BYTES
from agent_bridge.protocol.version import __version__

from .dispatcher import Dispatcher
from .single_calls import SingleCalls
from .toolbox import Toolbox

_ONLY_LOOPBACK = TransportSecuritySettings(allowed_hosts=["127.0.0.1:*", "localhost:*", "[::1]:*"])


def create_server(toolbox: Toolbox) -> Server[Any]:
    """Return the SDK's server for some tools, on no transport yet."""
    dispatcher = Dispatcher(toolbox)
    server: Server[Any] = Server(
        "agent-bridge", version=__version__, on_list_tools=dispatcher.list_tools, on_call_tool=dispatcher.call_tool
    )
    server.add_notification_handler("notifications/cancelled", types.CancelledNotificationParams, dispatcher.cancel)
    return server


def serve_stdio(toolbox: Toolbox) -> None:
    """Serve on this process's stdin and stdout, until the client hangs up."""
    server = create_server(toolbox)

    async def run() -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    asyncio.run(run())


def serve_http(
    toolbox: Toolbox,
    port: int,
    token: str,
    announce: http_server.Announce,
    wait: http_server.Wait = http_server.wait_until_stopped,
) -> None:
    """Serve on loopback, until the process is told to stop."""
    app = _http_app(create_server(toolbox))
    listener = http_server.listen(port)
    with listener, http_server.running(AuthMiddleware(app, token), listener, lifespan=True):
        announce(f"{http_server.url_of(listener)}/mcp", token)
        wait(threading.Event())


def _http_app(server: Server[Any]) -> Starlette:
    def manager(*, stateless: bool) -> StreamableHTTPSessionManager:
        # Each request gets one JSON reply instead of a stream, so that a client that hangs up cancels its `wait`.
        return StreamableHTTPSessionManager(
            server,
            json_response=True,
            json_cancel_on_disconnect=True,
            stateless=stateless,
            security_settings=_ONLY_LOOPBACK,
            max_request_body_size=REQUEST_BYTES,
        )

    with_sessions = manager(stateless=False)
    stateless = manager(stateless=True)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with with_sessions.run(), stateless.run():
            yield

    route = Route("/mcp", SingleCalls(with_sessions.handle_request, stateless.handle_request))
    return Starlette(routes=[route], lifespan=lifespan)
