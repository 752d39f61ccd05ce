"""Failures in the form that OpenAI's clients read.

Those clients send a request again by themselves after a 408, 409, 429 or 5xx. So only a failure that is known to have
run nothing gets one of those statuses.
"""

from typing import Any

from starlette.responses import JSONResponse, Response

from agent_bridge.gateways.refusals import chat_error
from agent_bridge.protocol.errors import BridgeError

# No client repeats a request after "Failed Dependency".
_MAY_HAVE_RUN = 424
_STATUS_BY_CODE = {
    **dict.fromkeys(("usage", "unsupported", "malformed", "secret", "never_sendable", "body_too_large"), 400),
    **dict.fromkeys(("bad_encoding", "bad_role", "ambiguous_peer", "body_too_deep"), 400),
    "declined": 403,
    "model_not_found": 404,
    "too_many_calls": 429,
    **dict.fromkeys(("not_running", "breaker_open", "shutting_down"), 503),
}


def body_of(error: BridgeError) -> dict[str, Any]:
    return chat_error(_status_of(error), str(error), error.code)


def response(error: BridgeError) -> Response:
    status = _status_of(error)
    return JSONResponse(body_of(error), status, {"x-should-retry": "true" if status >= 429 else "false"})


def _status_of(error: BridgeError) -> int:
    return _MAY_HAVE_RUN if isinstance(error, RunFailed) else _STATUS_BY_CODE.get(error.code, _MAY_HAVE_RUN)


class RunFailed(BridgeError):
    """The agent may have begun on the prompt, whatever the code says."""
