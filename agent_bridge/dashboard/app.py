"""The dashboard's routes. They serve its own page, and are no public interface."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from agent_bridge.client import approvals, notes, wording
from agent_bridge.client.folder import Home
from agent_bridge.client.guards import loops
from agent_bridge.protocol import body, limits
from agent_bridge.protocol.encoding import Fields
from agent_bridge.protocol.errors import BridgeError, Invalid, malformed

from . import board, cards, conversation
from .cards import View
from .control import Card
from .gate import Gate
from .index import Summaries, Threads
from .live import Live

_STATIC = Path(__file__).parent / "static"
# Not the system's table, which on Windows may call a script plain text.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_MOST_ROWS = 500
# A note at its longest, with every character escaped.
_REQUEST_BYTES = 7 * limits.BODY_BYTES


def create_app(home: Home, live: Live, card: Card) -> ASGIApp:
    threads, summaries = Threads(home), Summaries(home)
    # Read now, so that an upgrade under a running dashboard cannot mix two versions.
    static = {path.name: path.read_bytes() for path in _STATIC.iterdir() if path.suffix in _MEDIA_TYPES}
    threads.newest(0)

    async def page(request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if name not in static:
            return Response(status_code=404)
        return Response(static[name], media_type=_MEDIA_TYPES[Path(name).suffix])

    async def events(_: Request) -> Response:
        return StreamingResponse(live.events(), media_type="text/event-stream")

    def list_threads(request: Request) -> Response:
        return _json(threads.newest(_number(request, "limit", 50, most=100_000)))

    def messages(request: Request) -> Response:
        asked = request.query_params.get
        limit, known = _number(request, "limit", 40, _MOST_ROWS), _number(request, "known", 0, 2**62)
        stretch = conversation.Stretch(asked("thread"), asked("q"), limit, asked("start"), asked("before"), known)
        return _json(conversation.read(home, card.token, stretch))

    def whole_body(request: Request) -> Response:
        message = conversation.visible(home, request.path_params["id"])
        return _json({"text": wording.readable(message.text), "thread": message.thread})

    def summary(request: Request) -> Response:
        thread = request.query_params.get("thread", "")
        return _json(summaries.of(thread) | {"spent": threads.spent(thread), "spentInAll": threads.spent(None)})

    def attachment(request: Request) -> Response:
        attached, number = conversation.visible(home, request.path_params["id"]).attachments, request.path_params["n"]
        if not 1 <= number <= len(attached) or not (path := attached[number - 1].path).is_file():
            raise BridgeError("unknown_file", "That attachment is not in the state folder.")
        image = conversation.image_type(path)
        return FileResponse(
            path,
            headers={"content-security-policy": "sandbox"},
            media_type=image or "application/octet-stream",
            filename=path.name,
            content_disposition_type="inline" if image and "download" not in request.query_params else "attachment",
        )

    def decide(fields: Fields) -> View:
        if (decision := fields.text("decision")) not in ("approved", "declined"):
            raise malformed("a decision is approved or declined")
        return {"decision": approvals.resolve(home, fields.text("id"), decision, "dashboard").decision}

    def note(fields: Fields) -> View:
        return {"id": notes.write(home, fields.text("text"), fields.optional_text("thread"), fields.text("key"))}

    def resume(fields: Fields) -> View:
        return {"resumed": loops.resume(home, fields.text("thread"))}

    def action(act: Callable[[Fields], View]) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            result = await run_in_threadpool(act, Fields.parse(await _read(request)))
            live.nudge()
            return _json(result)

        return endpoint

    routes = [
        Route("/", page),
        Route("/static/{name}", page),
        Route("/files/{id}/{n:int}", attachment),
        Route("/api/events", events),
        Route("/api/threads", list_threads),
        Route("/api/messages", messages),
        Route("/api/messages/{id}", whole_body),
        Route("/api/summary", summary),
        Route("/api/board", lambda request: _json(board.tasks(home, request.query_params.get("board")))),
        Route("/api/health", lambda _: _json(board.health(home))),
        Route("/api/decide", action(decide), methods=["POST"]),
        Route("/api/note", action(note), methods=["POST"]),
        Route("/api/resume", action(resume), methods=["POST"]),
    ]
    return Gate(Starlette(routes=routes, exception_handlers={BridgeError: _refusal}), card)


def _json(view: View, status: int = 200) -> Response:
    return Response(cards.dumps(view), status, media_type="application/json")


def _refusal(_: Request, error: Any) -> Response:
    status = 404 if error.code.startswith("unknown_") else 400 if isinstance(error, Invalid) else 409
    return _json({"error": {"code": error.code, "message": error.message, "fix": error.fix}}, status)


def _number(request: Request, name: str, default: int, most: int) -> int:
    given = request.query_params.get(name, str(default))
    if not (given.isascii() and given.isdigit() and len(given) < 20):
        raise malformed(f"`{name}` is not a number")
    return min(int(given), most)


async def _read(request: Request) -> bytes:
    received = bytearray()
    async for chunk in request.stream():
        received += chunk
        if len(received) > _REQUEST_BYTES:
            raise body.too_large()
    return bytes(received)
