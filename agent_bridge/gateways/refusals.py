"""How both gateways refuse an HTTP request, and the limit on its size."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from agent_bridge.protocol import limits

# This JSON-RPC error code is in the range that the standard leaves to servers.
REFUSED = -32000
# This holds the largest prompt, with room for escapes.
REQUEST_BYTES = 2 * limits.MIB

_HEADERS_BY_STATUS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}


class TooLarge(Exception):
    """A request's body has passed `REQUEST_BYTES`."""


def refusal(status: int, text: str) -> Response:
    """Return a refusal in the form of a JSON-RPC error, which the clients of both gateways can read."""
    reply = {"jsonrpc": "2.0", "error": {"code": REFUSED, "message": text}, "id": None}
    return JSONResponse(reply, status, _HEADERS_BY_STATUS.get(status))


def too_large() -> Response:
    return refusal(413, f"The request is over the limit of {REQUEST_BYTES // limits.MIB} MiB.")


async def read_body(request: Request) -> bytes:
    """Return a request's body, or raise `TooLarge`. A chunked request gives no length in advance."""
    received = bytearray()
    async for chunk in request.stream():
        received += chunk
        if len(received) > REQUEST_BYTES:
            raise TooLarge
    return bytes(received)
