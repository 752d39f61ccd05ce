"""JSON-RPC 2.0: requests, notifications, batches and the standard errors. It knows no method."""

import json
import logging
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, NoReturn

from agent_bridge.protocol.errors import BridgeError, Ended, Unreachable

log = logging.getLogger("agent_bridge.rpc")

Method = Callable[[Any], Any]
Reply = dict[str, Any]

BATCH_CALLS = 100
PARSE_ERROR, INVALID_REQUEST, NO_METHOD, INVALID_PARAMS, INTERNAL = -32700, -32600, -32601, -32602, -32603
_NAMES = {
    PARSE_ERROR: "Parse error",
    INVALID_REQUEST: "Invalid Request",
    NO_METHOD: "Method not found",
    INVALID_PARAMS: "Invalid params",
    INTERNAL: "Internal error",
}
REFUSED, DISABLED, NOT_FOUND, NOBODY_ONLINE = -32000, -32003, -32004, -32005


def error(code: int, request_id: Any = None, message: str | None = None, data: object = None) -> Reply:
    details = {"code": code, "message": message or _NAMES[code]} | ({} if data is None else {"data": data})
    return {"jsonrpc": "2.0", "error": details, "id": request_id}


def handle(
    raw: bytes, methods: Mapping[str, Method], start: Callable[[Callable[[], Reply], Any], Future[Reply]]
) -> tuple[list[Future[Reply]], bool]:
    """Starts every call. Returns the replies that are owed, and whether they go back as a batch."""
    try:
        value = json.loads(raw, parse_constant=_no_constant, parse_float=_finite)
    except (ValueError, RecursionError):
        return [_ready(error(PARSE_ERROR))], False
    if value == [] or (isinstance(value, list) and len(value) > BATCH_CALLS):
        why = f"A batch has at most {BATCH_CALLS} calls." if value else None
        return [_ready(error(INVALID_REQUEST, data=why))], False
    owed = []
    for request in value if isinstance(value, list) else [value]:
        if not _is_request(request):
            has_id = isinstance(request, dict) and _is_id(request.get("id"))
            owed.append(_ready(error(INVALID_REQUEST, request.get("id") if has_id else None)))
        else:
            reply = start(partial(_call, request, methods), request.get("id"))
            owed += [reply] if "id" in request else []
    return owed, isinstance(value, list)


def _call(request: dict[str, Any], methods: Mapping[str, Method]) -> Reply:
    request_id = request.get("id")
    if request["method"] not in methods:
        return error(NO_METHOD, request_id)
    try:
        return {"jsonrpc": "2.0", "result": methods[request["method"]](request.get("params", {})), "id": request_id}
    except BridgeError as failure:
        data = {"code": failure.code, "message": failure.message}
        data |= {} if failure.code == "malformed" else {"fix": failure.fix}
        code = _code_of(failure)
        return error(code, request_id, _NAMES.get(code, failure.message), data)
    except Exception:
        log.exception("%s failed", request["method"])
        return error(INTERNAL, request_id)


def _code_of(failure: BridgeError) -> int:
    if isinstance(failure, Unreachable | Ended) or failure.code in ("offline", "no_peers", "no_bridge"):
        return NOBODY_ONLINE
    if failure.code.startswith("unknown_") or failure.code == "recipient_gone":
        return NOT_FOUND
    if failure.code.startswith(("bad_", "ambiguous_")) or failure.code in ("usage", "malformed", "body_too_large"):
        return INVALID_PARAMS
    return {"disabled": DISABLED, "internal": INTERNAL, "method_failed": INTERNAL}.get(failure.code, REFUSED)


def _is_request(request: Any) -> bool:
    return (
        isinstance(request, dict)
        and request.get("jsonrpc") == "2.0"
        and isinstance(request.get("method"), str)
        and isinstance(request.get("params", {}), dict | list)
        and _is_id(request.get("id"))
    )


def _is_id(value: Any) -> bool:
    return value is None or type(value) in (str, int, float)


def _ready(reply: Reply) -> Future[Reply]:
    (future := Future[Reply]()).set_result(reply)
    return future


def _no_constant(name: str) -> NoReturn:
    raise ValueError(name)


def _finite(digits: str) -> float:
    if abs(value := float(digits)) == float("inf"):
        raise ValueError(digits)
    return value
