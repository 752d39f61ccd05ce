"""The routes under `/v1`."""

from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from agent_bridge.api.agents import is_embedded
from agent_bridge.gateways import hangups
from agent_bridge.gateways.refusals import CHAT_PATH, TooLarge, read_body, refusal, too_large
from agent_bridge.gateways.rpc.gateway import Gateway
from agent_bridge.protocol.errors import BridgeError

from . import errors
from . import request as chat_request
from .completion import Completion
from .retries import Retries

# Hermes Agent's clients name the agent and the conversation in these.
_AGENT_HEADER = "x-hermes-profile"
_SESSION_HEADER = "x-hermes-session-id"


def create_app(gateway: Gateway) -> ASGIApp:
    """Return the routes, for a server that has checked the token."""
    models = _Models(gateway)
    return Starlette(
        routes=[
            Route("/models", models.list_all),
            Route("/models/{name}", models.get),
            Route("/chat/completions", _Completions(gateway, models), methods=["POST"]),
        ],
        exception_handlers={
            BridgeError: _on_error,
            HTTPException: _on_wrong_route,
            TooLarge: lambda *_: too_large(CHAT_PATH),
            ClientDisconnect: lambda *_: Response(status_code=400),
        },
    )


class _Models:
    """The persistent agents that take prompts. Its methods read files, so Starlette's thread pool calls them."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def list_all(self, _: Request) -> Response:
        return JSONResponse({"object": "list", "data": [_model(name) for name in self._names()]})

    def get(self, request: Request) -> Response:
        return JSONResponse(_model(self.find(request.path_params["name"])))

    def find(self, typed: str) -> str:
        """Return the name of the agent that a model's name stands for."""
        names = self._names()
        name = typed.strip().lower()
        if name not in names:
            fix = f"Use one of: {', '.join(names)}." if names else "Create one: agent-bridge agent create"
            raise BridgeError("model_not_found", "No agent has that name.", fix)
        return name

    def _names(self) -> list[str]:
        local = self._gateway.agents.list()
        in_bridge = {one.role for one in self._gateway.peer().roster().present if one.service and not one.observer}
        without_runner = {agent.name for agent in local if is_embedded(agent.runner)}
        return sorted((in_bridge | {agent.name for agent in local}) - without_runner)


class _Completions:
    """`POST /v1/chat/completions`, as an ASGI app. Only the server's event loop may call it."""

    def __init__(self, gateway: Gateway, models: _Models) -> None:
        self._gateway = gateway
        self._models = models
        self._retries = Retries()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        raw = await read_body(request)
        chat = chat_request.parse(raw)
        own_agent = self._gateway.own_agent
        typed = request.headers.get(_AGENT_HEADER) or chat.model or (own_agent.name if own_agent else "")
        agent = await run_in_threadpool(self._models.find, typed)
        completion = Completion(self._gateway, agent, chat, request.headers.get(_SESSION_HEADER))

        async def answer(send: Send) -> None:
            with under_way:
                await completion(scope, receive, send)

        under_way = self._retries.admit(agent, request.headers, raw)
        await hangups.unless_hung_up(receive, send, answer)


def _model(name: str) -> dict[str, Any]:
    # Clients require a time of creation, which is not recorded.
    return {"id": name, "object": "model", "created": 0, "owned_by": "agent-bridge"}


def _on_error(_: Request, error: Exception) -> Response:
    assert isinstance(error, BridgeError)
    return errors.response(error)


def _on_wrong_route(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return refusal(error.status_code, "There are only GET /v1/models and POST /v1/chat/completions.", CHAT_PATH)
