"""The HTTP routes of `serve`, and of one agent's own endpoint."""

import asyncio
import json
import time
from collections.abc import Callable

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from agent_bridge.api.webhooks import Incoming
from agent_bridge.gateways.auth import AuthMiddleware
from agent_bridge.gateways.chat import app as chat
from agent_bridge.gateways.refusals import CHAT_PATH, TooLarge, read_body, refusal, too_large
from agent_bridge.protocol.errors import BridgeError, Invalid

from . import methods, protocol, webhooks
from .gateway import Gateway

# This tells Twilio to send no reply of its own.
_EMPTY_TWIML = '<?xml version="1.0" encoding="UTF-8"?><Response/>'


def create_app(gateway: Gateway, token: str, stop: Callable[[], None]) -> ASGIApp:
    """Return the routes behind the token. `POST /shutdown` calls `stop`, which must not block."""
    handlers = _Handlers(gateway, stop)
    app = Starlette(
        routes=[
            Route("/health", handlers.health),
            Route("/rpc", handlers.rpc, methods=["POST"]),
            Route("/shutdown", handlers.shutdown, methods=["POST"]),
            Route("/webhook/{name}", handlers.webhook, methods=["POST"]),
            Mount(CHAT_PATH, chat.create_app(gateway)),
        ],
        exception_handlers={
            TooLarge: lambda *_: too_large(),
            ClientDisconnect: lambda *_: Response(status_code=400),
        },
    )
    return AuthMiddleware(app, token, _is_public)


class _Handlers:
    """Has a method for each route. The event loop calls the `async` ones, and Starlette's thread pool the rest."""

    def __init__(self, gateway: Gateway, stop: Callable[[], None]) -> None:
        self._gateway = gateway
        self._stop = stop
        self._methods = methods.table(gateway)
        self._started = time.monotonic()

    def health(self, _: Request) -> Response:
        own_agent = self._gateway.own_agent
        return JSONResponse(
            {
                "agent": own_agent.name if own_agent else "agent-bridge",
                "status": "online",
                "uptime": round(time.monotonic() - self._started, 1),
                "peerCount": self._count_other_peers(),
                "rpcMethods": sorted(self._methods),
            }
        )

    async def rpc(self, request: Request) -> Response:
        raw = await read_body(request)
        owed, is_batch = protocol.handle(raw, self._methods, self._gateway.calls.start)
        replies = [await asyncio.wrap_future(reply) for reply in owed]
        if not replies:
            return Response(status_code=204)
        return Response(json.dumps(replies if is_batch else replies[0]), media_type="application/json")

    async def shutdown(self, _: Request) -> Response:
        self._stop()
        return JSONResponse({"status": "shutting down"})

    async def webhook(self, request: Request) -> Response:
        name = request.path_params["name"]
        raw = await read_body(request)
        if name not in self._gateway.webhooks.agents:
            return refusal(404, "There is no such webhook.")
        try:
            incoming = self._verified_text(request, raw)
            if incoming is None:
                return refusal(401, "The signature is missing or wrong.")
            if not incoming.text:
                return JSONResponse({"pong": True})
            is_new = await run_in_threadpool(self._hand_over, name, incoming)
        except BridgeError as error:
            return refusal(400 if isinstance(error, Invalid) else 503, error.message)
        if _is_from_twilio(request):
            return Response(_EMPTY_TWIML, media_type="text/xml")
        return JSONResponse({"duplicate": not is_new})

    def _count_other_peers(self) -> int:
        try:
            return len(self._gateway.peer().roster().present) - 1
        except BridgeError:
            return 0

    def _verified_text(self, request: Request, raw: bytes) -> Incoming | None:
        settings = self._gateway.webhooks
        if _is_from_twilio(request):
            url = _url_as_sent(request, settings.public_url)
            return webhooks.from_twilio(settings.twilio_secret, url, request.headers, raw)
        return webhooks.from_json(settings.json_secret, request.headers, raw)

    def _hand_over(self, name: str, incoming: Incoming) -> bool:
        agent = self._gateway.webhooks.agents[name]
        return self._gateway.peer().webhooks.hand_over(name, agent, incoming)


def _is_public(path: str) -> bool:
    """Tell whether a path needs no token. A webhook has a signature instead."""
    return path == "/health" or path.startswith("/webhook/")


def _is_from_twilio(request: Request) -> bool:
    content_type = request.headers.get("content-type", "").lower()
    return content_type.startswith("application/x-www-form-urlencoded") and "x-twilio-signature" in request.headers


def _url_as_sent(request: Request, public_url: str | None) -> str:
    """Return the URL that the sender posted to, and signed. A false Host only makes the signature fail."""
    headers = request.headers
    base = public_url or f"{headers.get('x-forwarded-proto', 'http')}://{headers.get('host')}"
    url = f"{base.rstrip('/')}{request.scope['path']}"
    query = request.scope["query_string"].decode(errors="replace")
    return f"{url}?{query}" if query else url
