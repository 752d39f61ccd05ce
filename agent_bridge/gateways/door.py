"""What both gateways put in front of their HTTP routes: a token, no browsers, and limits on size and rate."""

import hmac
import os
import re
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from agent_bridge.client.folder import Folder
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import files, network, serving
from agent_bridge.system.rates import Allowance

REFUSED = -32000
# The largest prompt, with room for escapes.
REQUEST_BYTES = 2 * limits.MIB
_FINISH_SECONDS = 2


def token_of(folder: Folder) -> str:
    """One for the folder. Whoever has it acts as its peer."""
    if chosen := os.environ.get("AGENT_BRIDGE_TOKEN"):
        if not re.fullmatch(r"[!-~]{16,}", chosen):
            fix = "Use 16 or more characters with no spaces, or unset it."
            raise BridgeError("bad_setting", "AGENT_BRIDGE_TOKEN is too easy to guess, or not ASCII.", fix)
        return chosen
    path = folder.path / "gateway.json"
    if not isinstance(files.read_json(path).get("token"), str):
        folder.create()
        files.write_json(path, {"token": os.urandom(24).hex()})
    return str(files.read_json(path)["token"])


def refusal(status: int, text: str) -> Response:
    headers = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}.get(status)
    return JSONResponse({"jsonrpc": "2.0", "error": {"code": REFUSED, "message": text}, "id": None}, status, headers)


class TooLarge(Exception):
    pass


async def read(request: Request) -> bytes:
    received = bytearray()
    async for chunk in request.stream():
        received += chunk
        if len(received) > REQUEST_BYTES:
            raise TooLarge
    return bytes(received)


class Door:
    def __init__(self, app: ASGIApp, token: str, is_open: Callable[[str], bool] = lambda _: False) -> None:
        """`is_open` picks the paths that need no token."""
        self._app, self._token, self._is_open = app, token.encode(), is_open
        # Apart, so that a stranger cannot use up the token holder's.
        self._allowances = {True: Allowance(300, 100), False: Allowance(100, 20)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            app = self._objection(Request(scope)) or app
        await app(scope, receive, send)

    def _objection(self, request: Request) -> Response | None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        has_token = scheme.lower() == "bearer" and hmac.compare_digest(given.encode(errors="replace"), self._token)
        length = request.headers.get("content-length", "0")
        # Only browsers send these, and no page has any business here.
        if "origin" in request.headers or request.headers.get("sec-fetch-site", "none") != "none":
            return refusal(403, "Web pages cannot use this.")
        if not self._allowances[has_token].spend():
            return refusal(429, "Too many requests.")
        if not (has_token or self._is_open(request.scope["path"])):
            return refusal(401, "This needs the header Authorization: Bearer TOKEN.")
        return too_large() if len(length) > 18 or int(length) > REQUEST_BYTES else None


def too_large() -> Response:
    return refusal(413, f"The request is over the limit of {REQUEST_BYTES // limits.MIB} MiB.")


def listen(port: int, *, everywhere: bool = False) -> tuple[socket.socket, str]:
    listener = network.listen_on_first([port], everywhere=everywhere)
    return listener, f"http://{network.LOOPBACK}:{listener.getsockname()[1]}"


@contextmanager
def running(app: ASGIApp, listener: socket.socket, *, lifespan: bool = False) -> Iterator[None]:
    """In a thread."""
    server = serving.Server(app, lifespan=lifespan, finish_seconds=_FINISH_SECONDS)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(_FINISH_SECONDS + 1)


def until_stopped(stopped: threading.Event, meanwhile: Callable[[], None] = lambda: None) -> None:
    signal.signal(signal.SIGTERM, lambda *_: stopped.set())
    # In steps, or Windows would not deliver Ctrl-C.
    while not stopped.wait(0.5):
        meanwhile()
