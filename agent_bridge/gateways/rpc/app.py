"""The HTTP routes of `serve`, and of one agent's own endpoint."""

import asyncio
import json
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from agent_bridge.api import courier_of
from agent_bridge.client.folder import Folder
from agent_bridge.gateways import door
from agent_bridge.protocol.errors import BridgeError, Invalid

from . import protocol, webhooks
from .methods import Methods
from .protocol import Method, Reply

if TYPE_CHECKING:
    from agent_bridge.agents.serving import Server

# Each holds a thread for as long as an agent thinks.
_CALLS_AT_ONCE = 200
_FINISH_SECONDS, _GIVE_UP_SECONDS = 30, 5
_NO_TWIML = '<?xml version="1.0" encoding="UTF-8"?><Response/>'


class Calls:
    """Those that are under way, notifications included."""

    def __init__(self) -> None:
        self._threads: set[threading.Thread] = set()
        self._is_closed = self._is_overdue = False

    def start(self, call: Callable[[], Reply], request_id: object) -> Future[Reply]:
        reply = Future[Reply]()

        def run() -> None:
            try:
                reply.set_result(call())
            finally:
                self._threads.discard(thread)

        if self._is_closed or len(self._threads) >= _CALLS_AT_ONCE:
            why = "It is shutting down." if self._is_closed else "Too many calls at once."
            reply.set_result(protocol.error(protocol.REFUSED, request_id, why))
        else:
            reply.set_running_or_notify_cancel()
            self._threads.add(thread := threading.Thread(target=run, daemon=True))
            thread.start()
        return reply

    def check(self) -> None:
        if self._is_overdue:
            raise BridgeError("cancelled", "It shut down before the call was done.")

    def finish(self) -> None:
        """Take no more, and give these time to end. Those that do not are taken back, and their callers told."""
        self._is_closed = True
        for patience in (_FINISH_SECONDS, _GIVE_UP_SECONDS):
            deadline = time.monotonic() + patience
            while self._threads and time.monotonic() < deadline:
                time.sleep(0.05)
            self._is_overdue = True


def create_app(
    folder: Folder,
    peer: str | None,
    hooks: webhooks.Hooks,
    calls: Calls,
    stop: Callable[[], None],
    own: "Server | None" = None,
) -> ASGIApp:
    built_in, started = Methods(folder, peer, hooks, calls.check, own), time.monotonic()
    methods: Mapping[str, Method] = built_in.table() | (dict(own.methods) if own else {})

    def health(_: Request) -> Response:
        about = {"agent": own.profile.name if own else "agent-bridge", "status": "online"}
        figures = {"uptime": round(time.monotonic() - started, 1), "peerCount": built_in.peer_count()}
        return JSONResponse(about | figures | {"rpcMethods": sorted(methods)})

    async def rpc(request: Request) -> Response:
        owed, is_batch = protocol.handle(await door.read(request), methods, calls.start)
        replies = [await asyncio.wrap_future(reply) for reply in owed]
        if not replies:
            return Response(status_code=204)
        return Response(json.dumps(replies if is_batch else replies[0]), media_type="application/json")

    async def shutdown(_: Request) -> Response:
        stop()
        return JSONResponse({"status": "shutting down"})

    async def webhook(request: Request) -> Response:
        name, raw = request.path_params["name"], await door.read(request)
        if name not in hooks.agents:
            return door.refusal(404, "There is no such webhook.")
        is_form = request.headers.get("content-type", "").lower().startswith("application/x-www-form-urlencoded")
        is_form = is_form and "x-twilio-signature" in request.headers
        try:
            url = _signed_url(request, hooks.public_url)
            incoming = (
                webhooks.from_twilio(url, request.headers, raw) if is_form else webhooks.from_json(request.headers, raw)
            )
            if incoming is None:
                return door.refusal(401, "The signature is missing or wrong.")
            is_new = await run_in_threadpool(hand_over, name, incoming)
        except BridgeError as error:
            return door.refusal(400 if isinstance(error, Invalid) else 503, error.message)
        return Response(_NO_TWIML, media_type="text/xml") if is_form else JSONResponse({"duplicate": not is_new})

    def hand_over(name: str, incoming: webhooks.Incoming) -> bool:
        with built_in.bridge() as bridge:
            return webhooks.hand_over(courier_of(bridge), name, hooks.agents[name], incoming)

    routes = [
        Route("/health", health),
        Route("/rpc", rpc, methods=["POST"]),
        Route("/shutdown", shutdown, methods=["POST"]),
        Route("/webhook/{name}", webhook, methods=["POST"]),
    ]
    app = Starlette(
        routes=routes,
        exception_handlers={
            door.TooLarge: lambda *_: door.too_large(),
            ClientDisconnect: lambda *_: Response(status_code=400),
        },
    )
    return door.Door(app, door.token_of(folder), lambda path: path == "/health" or path.startswith("/webhook/"))


def _signed_url(request: Request, public_url: str | None) -> str:
    """The one that the sender used. A false Host only makes the signature fail."""
    headers, query = request.headers, request.scope["query_string"].decode(errors="replace")
    base = public_url or f"{headers.get('x-forwarded-proto', 'http')}://{headers.get('host')}"
    return f"{base.rstrip('/')}{request.scope['path']}" + (f"?{query}" if query else "")
