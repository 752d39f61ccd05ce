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

from .control import Link

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self';"
        " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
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
    """Return a key that is good for one path, and does not give the token away."""
    return crypto.digest("dashboard-key", token, path).hex()[:32]


class AuthMiddleware:
    """Refuses every request that is not from the dashboard's own page. It runs on the server's event loop."""

    def __init__(self, app: ASGIApp, link: Link) -> None:
        self._app = app
        self._token = link.token
        port = "" if link.port == 80 else f":{link.port}"
        # Any other host name could be a stranger's that resolves to this machine.
        self._hosts = (f"127.0.0.1{port}", f"localhost{port}")
        self._cookie_name = f"agent-bridge-{link.port}"
        self._page_key = key_for(link.token, "/")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        refusal = self._refusal(request)
        headers = dict(_HEADERS)
        if refusal is None and scope["path"] == "/" and self._has_token(request):
            cookie = f"{self._cookie_name}={self._page_key}"
            headers["set-cookie"] = f"{cookie}; Max-Age={_COOKIE_SECONDS}; HttpOnly; SameSite=Lax"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                outgoing = MutableHeaders(scope=message)
                for name, value in headers.items():
                    outgoing.append(name, value)
            await send(message)

        answer = refusal or self._app
        await answer(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> PlainTextResponse | None:
        """Return the answer to a request that may not go on, or None if it may."""
        host = request.headers.get("host")
        own_origin = f"http://{host}"
        if host not in self._hosts or request.headers.get("origin", own_origin) != own_origin:
            return PlainTextResponse("The dashboard answers only its own page, on this machine.", 403)
        if self._has_token(request) or self._has_keys(request):
            return None
        return PlainTextResponse("This needs the dashboard's link. To open it, run: agent-bridge dashboard --open", 401)

    def _has_token(self, request: Request) -> bool:
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        return _is_same(request.query_params.get("t", bearer), self._token)

    def _has_keys(self, request: Request) -> bool:
        """Tell whether a request without the token has the cookie, and for an attachment that file's key too."""
        path: str = request.scope["path"]
        cookie = request.cookies.get(self._cookie_name, "")
        if "t" in request.query_params or not _is_same(cookie, self._page_key):
            return False
        if path.startswith("/files/"):
            return _is_same(request.query_params.get("k", ""), key_for(self._token, path))
        return path == "/" or path.startswith("/static/")


def _is_same(given: str, right: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), right.encode())
