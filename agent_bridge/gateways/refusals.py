"""How both gateways refuse an HTTP request, and the limit on its size."""

from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from agent_bridge.protocol import limits

# This JSON-RPC error code is in the range that the standard leaves to servers.
REFUSED = -32000
# This holds the largest prompt, with room for escapes.
REQUEST_BYTES = 2 * limits.MIB
CHAT_PATH = "/v1"

_CHAT_ERROR_TYPES = {424: "server_error", 429: "rate_limit_error", 503: "server_error"}
_HEADERS_BY_STATUS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}


class TooLarge(Exception):
    """A request's body has passed `REQUEST_BYTES`."""


def refusal(status: int, text: str, path: str = "") -> Response:
    """Return a refusal as a JSON-RPC error, which MCP's clients read too, or for a path of the chat API as OpenAI's."""
    if path.startswith(CHAT_PATH):
        reply = chat_error(status, text, "invalid_api_key" if status == 401 else None)
    else:
        reply = {"jsonrpc": "2.0", "error": {"code": REFUSED, "message": text}, "id": None}
    return JSONResponse(reply, status, _HEADERS_BY_STATUS.get(status))


def chat_error(status: int, text: str, code: str | None) -> dict[str, Any]:
    """Return an error in the form of OpenAI's."""
    kind = _CHAT_ERROR_TYPES.get(status, "invalid_request_error")
    return {"error": {"message": text, "type": kind, "param": None, "code": code}}


def too_large(path: str = "") -> Response:
    return refusal(413, f"The request is over the limit of {REQUEST_BYTES // limits.MIB} MiB.", path)


async def read_body(request: Request) -> bytes:
    """Return a request's body, or raise `TooLarge`. A chunked request gives no length in advance."""
    received = bytearray()
    async for chunk in request.stream():
        received += chunk
        if len(received) > REQUEST_BYTES:
            raise TooLarge
    return bytes(received)
