"""Running one chat request, and sending its reply whole or as server-sent events."""

import asyncio
import json
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from agent_bridge.agents.records import Answer
from agent_bridge.api.hub import DEFAULT_TIMEOUT
from agent_bridge.gateways.rpc.gateway import Gateway
from agent_bridge.gateways.rpc.methods import views
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock, threaded

from . import errors
from .request import ChatRequest
from .streamed_text import StreamedText

# Proxies and clients drop a silent stream. Until the first of these, a failure can still have a status of its own.
KEEP_ALIVE_SECONDS = 3.0
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


class Completion:
    """One request and its reply, as an ASGI app. Cancelling it ends the run. Only the server's loop may call it."""

    def __init__(self, gateway: Gateway, agent: str, request: ChatRequest, session: str | None) -> None:
        """`session` is the client's name for a conversation that the agent is to keep."""
        self._gateway = gateway
        self._agent = agent
        self._request = request
        self._prompt = request.prompt()
        self._id = f"chatcmpl-{os.urandom(12).hex()}"
        # Two conversations can have the same history, so one that comes with its history continues nothing.
        self._key = session if session and not request.has_history else self._id
        self._on_behalf = request.on_behalf(session)
        self._latest_at = request.latest_at()
        self._created = clock.now_ms() // 1000
        self._is_streaming = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if self._request.stream:
                await self._stream(send)
            else:
                await JSONResponse(self._whole(await self._ask(None)))(scope, receive, send)
        except BridgeError as error:
            if self._is_streaming:
                # With no `finish_reason` and no `[DONE]`, even a client that skips this sees no proper end.
                await self._write(send, _event(errors.body_of(error)), is_last=True)
            else:
                await errors.response(error)(scope, receive, send)

    async def _ask(self, on_output: Callable[[str], None] | None) -> Answer:
        gateway = self._gateway
        ask = partial(gateway.ask, key=self._key, on_behalf=self._on_behalf, latest_at=self._latest_at, expires=True)
        gateway.calls.admit()
        try:
            answer = await threaded.in_thread(
                partial(ask, self._agent, self._prompt, DEFAULT_TIMEOUT, on_output=on_output)
            )
        finally:
            gateway.calls.release()
        if not answer.ok:
            raise _failure(answer)
        return answer

    async def _stream(self, send: Send) -> None:
        loop = asyncio.get_running_loop()
        pieces = asyncio.Queue[str | None]()
        text = StreamedText()

        def on_output(piece: str) -> None:
            loop.call_soon_threadsafe(pieces.put_nowait, piece)

        asking = asyncio.create_task(self._ask(on_output))
        asking.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            while (piece := await _next_piece(pieces)) is not None:
                new_text = text.add(piece)
                await self._write(send, self._delta({"content": new_text}) if new_text else ": keep-alive\n\n")
        finally:
            asking.cancel()
            await asyncio.wait([asking])
        await self._write(send, self._ending(text, asking.result()), is_last=True)

    async def _write(self, send: Send, events: str, *, is_last: bool = False) -> None:
        if not self._is_streaming:
            self._is_streaming = True
            await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
            events = self._delta({"role": "assistant", "content": ""}) + events
        await send({"type": "http.response.body", "body": events.encode(), "more_body": not is_last})

    def _ending(self, text: StreamedText, answer: Answer) -> str:
        events = []
        if rest := text.rest_of(answer.answer or ""):
            events.append(self._delta({"content": rest}))
        events.append(self._delta({}, "stop", **_extras(answer)))
        if self._request.wants_usage and (usage := _usage(answer)):
            events.append(_event(self._head("chat.completion.chunk") | {"choices": [], "usage": usage}))
        return "".join([*events, "data: [DONE]\n\n"])

    def _delta(self, delta: dict[str, str], finish_reason: str | None = None, **extras: object) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return _event(self._head("chat.completion.chunk") | {"choices": [choice]} | extras)

    def _whole(self, answer: Answer) -> dict[str, Any]:
        choice = {"index": 0, "message": {"role": "assistant", "content": answer.answer}, "finish_reason": "stop"}
        return self._head("chat.completion") | {"choices": [choice], "usage": _usage(answer)} | _extras(answer)

    def _head(self, kind: str) -> dict[str, Any]:
        return {"id": self._id, "object": kind, "created": self._created, "model": self._agent}


async def _next_piece(pieces: asyncio.Queue[str | None]) -> str | None:
    """Return the next piece of output, an empty one when a keep-alive is due, or None once the run has ended."""
    try:
        async with asyncio.timeout(KEEP_ALIVE_SECONDS):
            return await pieces.get()
    except TimeoutError:
        return ""


def _event(data: dict[str, Any]) -> str:
    # The JSON is ASCII, so no client can take a character such as U+2028 for the end of the line.
    return f"data: {json.dumps(data)}\n\n"


def _usage(answer: Answer) -> dict[str, int] | None:
    if answer.input_tokens is None and answer.output_tokens is None:
        return None
    read = answer.input_tokens or 0
    written = answer.output_tokens or 0
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _extras(answer: Answer) -> dict[str, object]:
    return {"run": answer.run, "files": views.files(answer)}


def _failure(answer: Answer) -> BridgeError:
    code = answer.error or "failed"
    detail = answer.detail or ""
    # An agent that left the bridge during the run is `offline` too, but a retry cannot reach that one.
    if code == "offline":
        return BridgeError("not_running", detail)
    if code in ("declined", "breaker_open"):
        return BridgeError(code, detail)
    return errors.RunFailed(code, f"{answer.role} gave no answer: {detail}")
