"""The relay's HTTP face: who may send how much, and how a refusal looks."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from agent_bridge.protocol import limits, wire
from agent_bridge.protocol.encoding import pack
from agent_bridge.protocol.errors import BridgeError, Invalid
from agent_bridge.protocol.request import Credentials, body_digest
from agent_bridge.protocol.version import PROTOCOL
from agent_bridge.protocol.wire import Call, Update
from agent_bridge.system.rates import Allowance

from .polls import Poll
from .service import Relay

log = logging.getLogger(__name__)

_HEADERS = {wire.RELAY_HEADER: str(PROTOCOL), "cache-control": "no-store"}
_STATUS = {
    "bad_digest": 400,
    "malformed": 400,
    "clock": 401,
    "forged": 401,
    "replayed": 401,
    "not_allowed": 403,
    "code_wrong": 404,
    "unknown_bridge": 404,
    "unknown_operation": 404,
    "unknown_peer": 404,
    "too_slow": 408,
    "too_large": 413,
    "rate_limited": 429,
    "storage": 507,
}
# What someone without a key or a code can cause.
_FAILED_ATTEMPTS = ("code_wrong", "forged", "malformed", "not_allowed", "unknown_bridge", "unknown_peer")
_STALLED_UPLOAD_SECONDS = 60


def create_app(relay: Relay, *, heartbeat: float = limits.HEARTBEAT_SECONDS) -> Starlette:
    for_anyone: dict[str, Callable[[Call], Update]] = {
        "create": relay.create,
        "lookup": relay.lookup,
        "join": relay.join,
    }
    for_peers: dict[str, Callable[[Credentials, Call], Update]] = {
        "sync": relay.sync,
        "send": relay.send,
        "append": relay.append,
    }
    # Only failures draw on it. Behind a tunnel all callers share one address, so there is no telling them apart. A
    # request is judged first and only then counted, and so a valid one is never turned away.
    allowance = Allowance(30, 1)

    async def operate(request: Request) -> Response:
        operation = request.path_params["operation"]
        stranger = True
        try:
            if operation in for_anyone:
                body = await _read(request, limits.OPEN_REQUEST_BYTES)
                return _reply(for_anyone[operation](Call.decode(body)))
            if operation not in (*for_peers, "poll"):
                raise Invalid("unknown_operation", "This relay has no such operation.")
            who = Credentials.read(request.headers)
            relay.authenticate(operation, who)
            stranger = False
            body = await _read(request, limits.REQUEST_BYTES)
            if body_digest(body) != who.digest:
                raise Invalid("bad_digest", "The body is not the one that was signed.")
            if operation == "poll":
                return _Stream(relay, *relay.open_poll(who, Call.decode(body)), heartbeat)
            return _reply(for_peers[operation](who, Call.decode(body)))
        except Invalid as error:
            if stranger and error.code in _FAILED_ATTEMPTS and not allowance.spend():
                return _refusal("rate_limited", "Too many failed attempts.", relay.now())
            return _refusal(error.code, error.message, relay.now())
        except BridgeError as error:
            log.error("%s failed: %s", operation, error.message)
            return _refusal("storage", "The relay cannot write to its storage.", relay.now())
        except ClientDisconnect:
            return Response(status_code=400)

    async def health(_: Request) -> Response:
        return JSONResponse({"protocol": PROTOCOL, "now": relay.now()}, headers=_HEADERS)

    return Starlette(routes=[Route("/v1/health", health), Route("/v1/{operation}", operate, methods=["POST"])])


async def _read(request: Request, most: int) -> bytes:
    too_large = Invalid("too_large", f"The request is over the limit of {most} bytes.")
    declared = request.headers.get("content-length", "0")
    if len(declared) > 18 or int(declared) > most:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_STALLED_UPLOAD_SECONDS) as timeout:
            async for chunk in request.stream():
                body += chunk
                if len(body) > most:
                    raise too_large
                timeout.reschedule(asyncio.get_running_loop().time() + _STALLED_UPLOAD_SECONDS)
    except TimeoutError:
        raise Invalid("too_slow", "The request's body stopped arriving.") from None
    return bytes(body)


def _reply(update: Update) -> Response:
    return Response(update.encode(), headers=_HEADERS, media_type=wire.MEDIA_TYPE)


def _refusal(code: str, message: str, now: int) -> Response:
    error = {"code": code, "message": message, "now": now}
    return JSONResponse({"error": error}, _STATUS.get(code, 409), _HEADERS)


class _Stream(Response):
    """A poll's reply: an update at once, then updates as they happen and heartbeats between them."""

    def __init__(self, relay: Relay, poll: Poll, first: Update, heartbeat: float) -> None:
        self._relay, self._poll, self._heartbeat = relay, poll, heartbeat
        self._frame = pack([first.encode()])
        self.status_code = 200
        self.media_type = wire.MEDIA_TYPE
        # nginx holds a stream back unless it is told not to.
        self.init_headers({**_HEADERS, "x-accel-buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        watcher = asyncio.create_task(self._watch(receive))
        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            await self._stream(send)
            await send({"type": "http.response.body"})
        finally:
            watcher.cancel()
            # Only the time last seen is at stake.
            with suppress(BridgeError):
                self._relay.close_poll(self._poll)

    async def _watch(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._relay.polls.remove(self._poll)

    async def _stream(self, send: Send) -> None:
        poll, deadline = self._poll, time.monotonic() + limits.POLL_SECONDS
        while True:
            await send({"type": "http.response.body", "body": self._frame, "more_body": True})
            self._frame = wire.HEARTBEAT
            with suppress(TimeoutError):
                async with asyncio.timeout(self._heartbeat):
                    await poll.bell.wait()
            if poll.over or time.monotonic() > deadline:
                return
            poll.bell.clear()
            if update := self._relay.advance_poll(poll):
                self._frame = pack([update.encode()])
