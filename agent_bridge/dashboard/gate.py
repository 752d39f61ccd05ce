"""Who gets an answer from the dashboard, and the headers that every answer carries.

A browser sends a cookie to every port of 127.0.0.1, the server under test included. So the cookie holds only a
key derived from the token, and opens only the page's own files, which hold no data. The page keeps the token in
its origin's storage and sends it in a header. An attachment's address has a key of its own, good for that one
file and only together with the cookie, so that no address on the page holds the token.
"""

import hmac

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agent_bridge.protocol import crypto

from .control import Card

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
_COOKIE_SECONDS = 365 * 86_400


def key_for(token: str, path: str) -> str:
    return crypto.digest("dashboard-key", token, path).hex()[:32]


class Gate:
    def __init__(self, app: ASGIApp, card: Card) -> None:
        self._app, self._token = app, card.token
        # Any other name could be a stranger's that resolves to this machine.
        port = "" if card.port == 80 else f":{card.port}"
        self._hosts = (f"127.0.0.1{port}", f"localhost{port}")
        self._cookie, self._page_key = f"agent-bridge-{card.port}", key_for(card.token, "/")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, app, headers = Request(scope), self._app, dict(_HEADERS)
        host = request.headers.get("host")
        if host not in self._hosts or request.headers.get("origin", f"http://{host}") != f"http://{host}":
            app = PlainTextResponse("The dashboard answers only its own page, on this machine.", 403)
        elif self._has_token(request):
            if scope["path"] == "/":
                cookie = f"{self._cookie}={self._page_key}; Max-Age={_COOKIE_SECONDS}; HttpOnly; SameSite=Lax"
                headers["set-cookie"] = cookie
        elif not self._has_keys(request):
            app = PlainTextResponse(
                "This needs the dashboard's link. To open it, run: agent-bridge dashboard --open", 401
            )

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                outgoing = MutableHeaders(scope=message)
                for name, value in headers.items():
                    outgoing.append(name, value)
            await send(message)

        await app(scope, receive, send_with_headers)

    def _has_token(self, request: Request) -> bool:
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        return _same(request.query_params.get("t", bearer), self._token)

    def _has_keys(self, request: Request) -> bool:
        path: str = request.scope["path"]
        if "t" in request.query_params or not _same(request.cookies.get(self._cookie, ""), self._page_key):
            return False
        if path.startswith("/files/"):
            return _same(request.query_params.get("k", ""), key_for(self._token, path))
        return path == "/" or path.startswith("/static/")


def _same(given: str, right: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), right.encode())
