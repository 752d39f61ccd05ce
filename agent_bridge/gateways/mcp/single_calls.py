"""Answering a request that belongs to no session, such as one `tools/call` from curl with no `initialize`."""

import asyncio
import json
from functools import partial

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_bridge.gateways import hangups
from agent_bridge.gateways.refusals import TooLarge, read_body, too_large

_JSON = "application/json"


class SingleCalls:
    """Gives such a request to the SDK's stateless app, and every other to the one that keeps sessions."""

    def __init__(self, with_sessions: ASGIApp, stateless: ASGIApp) -> None:
        self._with_sessions = with_sessions
        self._stateless = stateless

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if request.method != "POST" or "mcp-session-id" in request.headers:
            await self._with_sessions(scope, receive, send)
            return
        try:
            raw = await read_body(request)
        except TooLarge:
            await too_large()(scope, receive, send)
            return
        except ClientDisconnect:
            return
        headers = MutableHeaders(scope=scope)
        # Unless it is told otherwise, curl calls any body a form. The reply is JSON whatever was asked for.
        headers["content-type"] = _JSON
        headers["accept"] = f"{_JSON}, text/event-stream"
        app = self._with_sessions if _starts_a_session(raw) else self._stateless
        # With no session there is no way to send a cancellation, so hanging up is one.
        await hangups.unless_hung_up(receive, send, partial(_answer, app, scope, raw))


async def _answer(app: ASGIApp, scope: Scope, raw: bytes, send: Send) -> None:
    unread = asyncio.Queue[Message]()
    unread.put_nowait({"type": "http.request", "body": raw})
    await app(scope, unread.get, send)


def _starts_a_session(raw: bytes) -> bool:
    try:
        message = json.loads(raw)
    except (ValueError, RecursionError):
        return False
    return isinstance(message, dict) and message.get("method") == "initialize"
