"""The tools on the official SDK, over stdio or HTTP."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import jsonschema
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from agent_bridge.client import caller, json_text, wording
from agent_bridge.client.caller import OWN_NAME
from agent_bridge.client.folder import Folder
from agent_bridge.gateways import door
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.version import __version__

from . import fleet, kanban, mail
from .tool import Call, Tool

log = logging.getLogger("agent_bridge.mcp")

EXTRAS = {"agents": fleet.TOOLS, "kanban": kanban.TOOLS}
# For the result to be written before mail counts as read.
_DELIVERY_SECONDS = 0.1


def tools_for(extras: Collection[str]) -> list[Tool]:
    """A persistent agent's runner gets its own memory, and nothing that acts for a person."""
    if os.environ.get(OWN_NAME):
        return list(fleet.MEMORY_TOOLS)
    return [*mail.TOOLS, *(tool for name, tools in EXTRAS.items() if name in extras for tool in tools)]


class _Dispatcher:
    def __init__(self, tools: list[Tool], peer: str | None) -> None:
        self._tools, self._peer = {tool.name: tool for tool in tools}, peer
        self._delivering: threading.Thread | None = None
        self._last_delivery: tuple[object, Call] | None = None

    async def list_tools(self, *_: object) -> types.ListToolsResult:
        listed = (
            types.Tool(name=t.name, description=t.description, input_schema=t.schema) for t in self._tools.values()
        )
        return types.ListToolsResult(tools=list(listed))

    async def call_tool(self, context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        # Models write null for what they mean to leave out.
        given = {name: value for name, value in (params.arguments or {}).items() if value is not None}
        arguments = {name: int(v) if isinstance(v, float) and v.is_integer() else v for name, v in given.items()}
        # `setup` allows the default tools, and leaves the client to ask about the rest.
        is_routine = any(tool.name == params.name for tool in mail.TOOLS)
        call = Call(arguments, self._peer, caller.of_tool_call(is_routine=is_routine))
        loop, taken = asyncio.get_running_loop(), threading.Event()
        outcome: asyncio.Future[tuple[str, bool]] = loop.create_future()

        def work() -> None:
            with call.cleanup:
                result = self._run(params.name, call)
                with suppress(RuntimeError):
                    loop.call_soon_threadsafe(lambda: None if outcome.done() else outcome.set_result(result))
                if call.on_delivery and taken.wait(5):
                    time.sleep(_DELIVERY_SECONDS)
                    if not call.cancelled.is_set():
                        call.on_delivery()

        if self._delivering:
            await asyncio.to_thread(self._delivering.join)
        # Not a daemon: if the client hangs up, mail that it was handed is still recorded, and a request taken back.
        (thread := threading.Thread(target=work)).start()
        try:
            text, failed = await outcome
            if call.on_delivery:
                self._delivering, self._last_delivery = thread, (_name_of(context, context.request_id), call)
        except BaseException:
            call.cancelled.set()
            raise
        finally:
            taken.set()
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)

    async def cancelled(self, context: Any, params: types.CancelledNotificationParams) -> None:
        """A client that has cancelled ignores the result, even one that was already on its way."""
        if self._last_delivery and self._last_delivery[0] == _name_of(context, params.request_id) and self._delivering:
            call, delivering, self._last_delivery = self._last_delivery[1], self._delivering, None
            call.cancelled.set()

            def recall() -> None:
                delivering.join()
                if call.on_recall:
                    call.on_recall()

            self._delivering = threading.Thread(target=recall)
            self._delivering.start()

    def _run(self, name: str, call: Call) -> tuple[str, bool]:
        try:
            if name not in self._tools:
                raise BridgeError("usage", "There is no such tool.", f"Use one of: {', '.join(self._tools)}.")
            tool = self._tools[name]
            checker = jsonschema.Draft202012Validator(tool.schema | {"additionalProperties": False})
            for wrong in checker.iter_errors(call.arguments):
                raise BridgeError(
                    "usage", f"{'.'.join(map(str, wrong.path)) or name}: {wording.cut(wrong.message, 200)}."
                )
            result = tool.run(call)
            return result if isinstance(result, str) else "Done." if result is None else json_text.dumps(result), False
        except BridgeError as error:
            return wording.escape(str(error)), True
        except Exception as fault:
            log.exception("%s failed", name)
            return f"agent-bridge has a bug ({type(fault).__name__}).", True


def _name_of(context: Any, request_id: object) -> object:
    """Over HTTP, each client numbers its own requests."""
    return context.request and context.request.headers.get("mcp-session-id"), request_id


def _server(extras: Collection[str], peer: str | None) -> Server[Any]:
    calls = _Dispatcher(tools_for(extras), peer)
    server: Server[Any] = Server(
        "agent-bridge", version=__version__, on_list_tools=calls.list_tools, on_call_tool=calls.call_tool
    )
    server.add_notification_handler("notifications/cancelled", types.CancelledNotificationParams, calls.cancelled)
    return server


def over_stdio(extras: Collection[str], peer: str | None) -> None:
    server = _server(extras, peer)

    async def run() -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    asyncio.run(run())


def over_http(extras: Collection[str], peer: str | None, port: int, ready: Callable[[str, str], None]) -> None:
    """`ready` gets the URL and the token."""
    token, (listener, url) = door.token_of(Folder.find()), door.listen(port)
    # One JSON reply to each request, so that a client that hangs up cancels its `wait`.
    app = _server(extras, peer).streamable_http_app(
        json_response=True, json_cancel_on_disconnect=True, max_request_body_size=door.REQUEST_BYTES
    )
    with listener, door.running(door.Door(app, token), listener, lifespan=True):
        ready(f"{url}/mcp", token)
        door.until_stopped(threading.Event())
