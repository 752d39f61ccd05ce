"""What both gateways put in front of their HTTP routes: a token, no browsers, and limits on size and rate."""

import hmac
import re
from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from agent_bridge.api.project import Project
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.token_bucket import TokenBucket

from .refusals import REQUEST_BYTES, refusal, too_large

_CHOSEN_TOKEN = re.compile(r"[!-~]{16,}")
# A length with more digits than this is refused without being converted.
_LENGTH_DIGITS = 18


def token_of(project: Project) -> str:
    """Return the token of a folder's gateways. Whoever has it acts as the folder's peer."""
    chosen = project.context.env.get("AGENT_BRIDGE_TOKEN")
    if not chosen:
        return project.gateway_token()
    if not _CHOSEN_TOKEN.fullmatch(chosen):
        fix = "Use 16 or more characters with no spaces, or unset it."
        raise BridgeError("bad_setting", "AGENT_BRIDGE_TOKEN is too easy to guess, or not ASCII.", fix)
    return chosen


def is_same_secret(given: str, expected: str) -> bool:
    """Compare a token or a signature, in a time that does not tell how much of it is right."""
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


class AuthMiddleware:
    """Refuses a request on its headers alone, before an app sees it.

    It owns the rate limits. Only the server's event loop may call it.
    """

    def __init__(self, app: ASGIApp, token: str, is_public: Callable[[str], bool] = lambda _: False) -> None:
        """`is_public` picks the paths that need no token."""
        self._app = app
        self._token = token
        self._is_public = is_public
        # There are two limits, so that a stranger cannot use up the token holder's.
        self._holder_limit = TokenBucket(burst=300, per_second=100)
        self._stranger_limit = TokenBucket(burst=100, per_second=20)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = self._refusal_of(Request(scope)) if scope["type"] == "http" else None
        app = refused or self._app
        await app(scope, receive, send)

    def _refusal_of(self, request: Request) -> Response | None:
        path = request.scope["path"]
        if _is_from_web_page(request):
            return refusal(403, "Web pages cannot use this.", path)
        has_token = self._has_token(request)
        limit = self._holder_limit if has_token else self._stranger_limit
        if not limit.spend():
            return refusal(429, "Too many requests.", path)
        if not (has_token or self._is_public(path)):
            return refusal(401, "This needs the header Authorization: Bearer TOKEN.", path)
        length = request.headers.get("content-length", "0")
        if len(length) > _LENGTH_DIGITS or int(length) > REQUEST_BYTES:
            return too_large(path)
        return None

    def _has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and is_same_secret(given, self._token)


def _is_from_web_page(request: Request) -> bool:
    """Tell whether a request has the headers that only a browser sends, on behalf of a page."""
    return "origin" in request.headers or request.headers.get("sec-fetch-site", "none") != "none"
