"""What ngrok's edge means when it answers in the relay's place."""

import re
from typing import NamedTuple

QUOTA = "tunnel_quota"


class Explanation(NamedTuple):
    """One of an edge's errors, in our own terms."""

    code: str
    cause: str
    fix: str = ""
    """Empty if the usual fix for an unreachable relay applies."""


_QUOTA_FIX = (
    "The host can use a paid ngrok plan, `agent-bridge host --lan`, or `agent-bridge host --tunnel cloudflared`."
)
_BY_NUMBER = {
    "3200": Explanation("tunnel_offline", "the host's ngrok tunnel is offline"),
    "8012": Explanation("relay_down", "the tunnel is up and the relay behind it is not"),
    "725": Explanation(QUOTA, "the host's ngrok account has used up this month's bandwidth", _QUOTA_FIX),
    "727": Explanation(QUOTA, "the host's ngrok account has used up this month's requests", _QUOTA_FIX),
    "734": Explanation(QUOTA, "the host's ngrok account is over its rate limit", "Try again in a minute."),
}
_UNKNOWN = Explanation("tunnel_error", "ngrok refused the request")


def explain(header: str) -> Explanation:
    """Return what the value of an `ngrok-error-code` header means."""
    found = re.fullmatch(r"(?:ERR_NGROK_)?([0-9]{1,6})", header.strip())
    if not found:
        return _UNKNOWN
    number = found[1]
    explanation = _BY_NUMBER.get(number, _UNKNOWN)
    return explanation._replace(cause=f"{explanation.cause} (ERR_NGROK_{number})")
