"""JSON-RPC 2.0: requests, notifications, batches and the standard errors. It knows no method."""

import json
import logging
import math
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, Literal, NoReturn

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agent_bridge.gateways.refusals import REFUSED
from agent_bridge.protocol.errors import BridgeError, Ended, Unreachable

log = logging.getLogger("agent_bridge.rpc")

Method = Callable[[Any], Any]
Reply = dict[str, Any]
# Starts a call, given with its request's id, and returns the reply that is to come.
Starter = Callable[[Callable[[], Reply], Any], Future[Reply]]

BATCH_CALLS = 100

# The standard's error codes.
PARSE_ERROR = -32700
INVALID_REQUEST = -32600
NO_METHOD = -32601
INVALID_PARAMS = -32602
INTERNAL = -32603
_STANDARD_MESSAGES = {
    PARSE_ERROR: "Parse error",
    INVALID_REQUEST: "Invalid Request",
    NO_METHOD: "Method not found",
    INVALID_PARAMS: "Invalid params",
    INTERNAL: "Internal error",
}

# Our own error codes beside `REFUSED`, in the range that the standard leaves to servers.
DISABLED = -32003
NOT_FOUND = -32004
NOBODY_ONLINE = -32005


class _Identified(BaseModel):
    """The part of a request that is needed to answer it, even if the rest is invalid."""

    model_config = ConfigDict(strict=True, frozen=True)

    id: str | int | float | None = None


class _Request(_Identified):
    jsonrpc: Literal["2.0"]
    method: str
    params: dict[str, Any] | list[Any] = Field(default_factory=dict)

    @property
    def is_notification(self) -> bool:
        """Whether it has no `id` at all. A request whose `id` is null is still owed a reply."""
        return "id" not in self.model_fields_set


def error(code: int, request_id: Any = None, message: str | None = None, data: object = None) -> Reply:
    """Return an error reply. The message may be left out for one of the standard's codes."""
    details: dict[str, object] = {"code": code, "message": message or _STANDARD_MESSAGES[code]}
    if data is not None:
        details["data"] = data
    return {"jsonrpc": "2.0", "error": details, "id": request_id}


def handle(raw: bytes, methods: Mapping[str, Method], start: Starter) -> tuple[list[Future[Reply]], bool]:
    """Start every call in a body. Return the replies that are owed, and whether they go back as a batch."""
    try:
        body = json.loads(raw, parse_constant=_refuse_constant, parse_float=_finite_float)
    except (ValueError, RecursionError):
        return [_completed(error(PARSE_ERROR))], False
    is_batch = isinstance(body, list)
    items = body if is_batch else [body]
    if not items:
        return [_completed(error(INVALID_REQUEST))], False
    if len(items) > BATCH_CALLS:
        return [_completed(error(INVALID_REQUEST, data=f"A batch has at most {BATCH_CALLS} calls."))], False
    owed = []
    for item in items:
        try:
            request = _Request.model_validate(item)
        except ValidationError:
            owed.append(_completed(error(INVALID_REQUEST, _id_of_invalid(item))))
            continue
        reply = start(partial(_call, request, methods), request.id)
        if not request.is_notification:
            owed.append(reply)
    return owed, is_batch


def _call(request: _Request, methods: Mapping[str, Method]) -> Reply:
    if request.method not in methods:
        return error(NO_METHOD, request.id)
    try:
        result = methods[request.method](request.params)
    except BridgeError as failure:
        return _refusal(failure, request.id)
    except Exception:
        log.exception("%s failed", request.method)
        return error(INTERNAL, request.id)
    return {"jsonrpc": "2.0", "result": result, "id": request.id}


def _refusal(failure: BridgeError, request_id: Any) -> Reply:
    data = {"code": failure.code, "message": failure.message}
    # The fix for malformed data is advice about peers, and would mislead a JSON-RPC caller.
    if failure.code != "malformed":
        data["fix"] = failure.fix
    code = _code_of(failure)
    return error(code, request_id, _STANDARD_MESSAGES.get(code, failure.message), data)


def _code_of(failure: BridgeError) -> int:
    if isinstance(failure, Unreachable | Ended) or failure.code in ("offline", "no_peers", "no_bridge"):
        return NOBODY_ONLINE
    if failure.code.startswith("unknown_") or failure.code == "recipient_gone":
        return NOT_FOUND
    if failure.code.startswith(("bad_", "ambiguous_")) or failure.code in ("usage", "malformed", "body_too_large"):
        return INVALID_PARAMS
    if failure.code in ("internal", "method_failed"):
        return INTERNAL
    if failure.code == "disabled":
        return DISABLED
    return REFUSED


def _id_of_invalid(item: object) -> str | float | None:
    try:
        return _Identified.model_validate(item).id
    except ValidationError:
        return None


def _completed(reply: Reply) -> Future[Reply]:
    future = Future[Reply]()
    future.set_result(reply)
    return future


def _refuse_constant(name: str) -> NoReturn:
    """Refuse `NaN` and `Infinity`, which Python's parser accepts and JSON does not have."""
    raise ValueError(name)


def _finite_float(digits: str) -> float:
    """Convert a JSON number, refusing one so large that it could not be written back as JSON."""
    value = float(digits)
    if math.isinf(value):
        raise ValueError(digits)
    return value
