"""The dashboard's routes. They serve its own page, and are no public interface."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from agent_bridge.api.history import Selection
from agent_bridge.api.local_peer import LocalPeer
from agent_bridge.presentation import wording
from agent_bridge.protocol import body, limits
from agent_bridge.protocol.encoding import Fields
from agent_bridge.protocol.errors import BridgeError, Invalid, malformed

from . import agents, attachments, board, conversation, decisions, views
from .actions import Actions
from .auth import AuthMiddleware
from .control import Link
from .live import LiveUpdates
from .summaries import ROWS, Summaries
from .threads import ThreadIndex
from .views import View

_STATIC = Path(__file__).parent / "static"
# The system's own table is not used, since on Windows it may call a script plain text.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_MOST_ROWS = 100_000
_MOST_MESSAGES = 500
_LAST_POSITION = 2**62
# A request may hold a note at its longest, with every character escaped.
_REQUEST_BYTES = 7 * limits.BODY_BYTES


def create_app(peer: LocalPeer, live: LiveUpdates, link: Link) -> ASGIApp:
    """Return the dashboard of one peer, which answers only those who have `link`."""
    endpoints = _Endpoints(peer, live, link.token)
    routes = [
        Route("/", endpoints.static_file),
        Route("/static/{name}", endpoints.static_file),
        Route("/files/{id}/{n:int}", endpoints.attachment),
        Route("/api/events", endpoints.events),
        Route("/api/threads", endpoints.threads),
        Route("/api/messages", endpoints.messages),
        Route("/api/messages/{id}", endpoints.whole_body),
        Route("/api/summary", endpoints.summary),
        Route("/api/board", endpoints.board),
        Route("/api/task", endpoints.task),
        Route("/api/health", endpoints.health),
        Route("/api/decisions", endpoints.decisions),
        Route("/api/agents", endpoints.agents),
        Route("/api/run", endpoints.run),
        *(
            Route(f"/api/{name}", _posted(act, live), methods=["POST"])
            for name, act in Actions(peer).by_route().items()
        ),
    ]
    return AuthMiddleware(Starlette(routes=routes, exception_handlers={BridgeError: _refusal}), link)


class _Endpoints:
    """Owns the page's files and the caches behind the routes. The server calls it from any of its threads."""

    def __init__(self, peer: LocalPeer, live: LiveUpdates, token: str) -> None:
        self._peer = peer
        self._live = live
        self._token = token
        self._threads = ThreadIndex(peer)
        self._summaries = Summaries(peer.history)
        # The files are read now, so that an upgrade under a running dashboard cannot mix two versions.
        self._static = {path.name: path.read_bytes() for path in _STATIC.iterdir() if path.suffix in _MEDIA_TYPES}

    async def static_file(self, request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if name not in self._static:
            return Response(status_code=404)
        return Response(self._static[name], media_type=_MEDIA_TYPES[Path(name).suffix])

    def attachment(self, request: Request) -> Response:
        message = self._peer.history.get(request.path_params["id"])
        file = attachments.get(message, request.path_params["n"])
        media_type = attachments.media_type(file.path)
        is_preview = media_type is not None and "download" not in request.query_params
        return FileResponse(
            file.path,
            headers={"content-security-policy": "sandbox"},
            media_type=media_type if is_preview else "application/octet-stream",
            filename=attachments.download_name(file),
            content_disposition_type="inline" if is_preview else "attachment",
        )

    async def events(self, _: Request) -> Response:
        return StreamingResponse(self._live.events(), media_type="text/event-stream")

    def threads(self, request: Request) -> Response:
        return _json(self._threads.newest(_limit(request, default=50)))

    def messages(self, request: Request) -> Response:
        asked = request.query_params
        query = conversation.Query(
            Selection(asked.get("thread"), asked.get("q")),
            limit=_number(request, "limit", default=40, most=_MOST_MESSAGES),
            start=asked.get("start"),
            before=asked.get("before"),
            known=_number(request, "known", default=0, most=_LAST_POSITION),
        )
        return _json(conversation.page(self._peer, self._token, query))

    def whole_body(self, request: Request) -> Response:
        message = self._peer.history.get(request.path_params["id"])
        return _json({"text": wording.readable(message.text), "thread": message.thread})

    def summary(self, request: Request) -> Response:
        thread = request.query_params.get("thread")
        spending = {"spent": self._threads.spent(thread), "spentInAll": self._threads.spent(None)}
        return _json(self._summaries.of(thread, _limit(request, default=ROWS)) | spending)

    def board(self, request: Request) -> Response:
        return _json(board.tasks(self._peer, request.query_params.get("board"), _limit(request, default=40)))

    def task(self, request: Request) -> Response:
        return _json(board.task(self._peer, self._token, request.query_params.get("id", "")))

    def health(self, _: Request) -> Response:
        return _json(self._live.health())

    def decisions(self, request: Request) -> Response:
        return _json(decisions.history(self._peer, request.query_params.get("q", ""), _limit(request, default=50)))

    def agents(self, request: Request) -> Response:
        return _json(agents.listed(self._peer, _limit(request, default=5)))

    def run(self, request: Request) -> Response:
        return _json(agents.run(self._peer, request.query_params.get("id", "")))


def _posted(act: Callable[[Fields], View], live: LiveUpdates) -> Callable[[Request], Awaitable[Response]]:
    """Return an endpoint that passes a request's fields to `act`, and then updates the open pages."""

    async def endpoint(request: Request) -> Response:
        fields = Fields.parse(await _read_body(request))
        result = await run_in_threadpool(act, fields)
        live.refresh()
        return _json(result)

    return endpoint


def _json(view: View, status: int = 200) -> Response:
    return Response(views.dumps(view), status, media_type="application/json")


def _refusal(_: Request, error: Exception) -> Response:
    assert isinstance(error, BridgeError)
    return _json({"error": {"code": error.code, "message": error.message, "fix": error.fix}}, _status_of(error))


def _status_of(error: BridgeError) -> int:
    if error.code.startswith("unknown_"):
        return 404
    return 400 if isinstance(error, Invalid) else 409


def _limit(request: Request, *, default: int) -> int:
    return max(1, _number(request, "limit", default=default, most=_MOST_ROWS))


def _number(request: Request, name: str, *, default: int, most: int) -> int:
    given = request.query_params.get(name, str(default))
    if not (given.isascii() and given.isdigit() and len(given) < 20):
        raise malformed(f"`{name}` is not a number")
    return min(int(given), most)


async def _read_body(request: Request) -> bytes:
    received = bytearray()
    async for chunk in request.stream():
        received += chunk
        if len(received) > _REQUEST_BYTES:
            raise body.too_large()
    return bytes(received)
