"""The tools on the official SDK, over stdio or HTTP."""

import asyncio
import threading
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from agent_bridge.gateways import http_server
from agent_bridge.gateways.auth import AuthMiddleware
from agent_bridge.gateways.refusals import REQUEST_BYTES
from agent_bridge.protocol.version import __version__

from .dispatcher import Dispatcher
from .toolbox import Toolbox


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
    # Each request gets one JSON reply instead of a stream, so that a client that hangs up cancels its `wait`.
    app = create_server(toolbox).streamable_http_app(
        json_response=True, json_cancel_on_disconnect=True, max_request_body_size=REQUEST_BYTES
    )
    listener = http_server.listen(port)
    with listener, http_server.running(AuthMiddleware(app, token), listener, lifespan=True):
        announce(f"{http_server.url_of(listener)}/mcp", token)
        wait(threading.Event())
