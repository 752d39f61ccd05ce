"""What ngrok's edge means when it answers in the relay's place."""

import re

QUOTA = "tunnel_quota"
_QUOTA_FIX = "The host can use `agent-bridge host --lan`, or a paid ngrok plan."
_ERRORS = {
    "3200": ("tunnel_offline", "the host's ngrok tunnel is offline", ""),
    "8012": ("relay_down", "the tunnel is up and the relay behind it is not", ""),
    "725": (QUOTA, "the host's ngrok account has used up this month's bandwidth", _QUOTA_FIX),
    "727": (QUOTA, "the host's ngrok account has used up this month's requests", _QUOTA_FIX),
    "734": (QUOTA, "the host's ngrok account is over its rate limit", "Try again in a minute."),
}


def explain(header: str) -> tuple[str, str, str]:
    """Our error code, the cause, and the fix if it is not the usual one."""
    found = re.fullmatch(r"(?:ERR_NGROK_)?([0-9]{1,6})", header.strip())
    number = found[1] if found else ""
    code, cause, fix = _ERRORS.get(number, ("tunnel_error", "ngrok refused the request", ""))
    return code, cause + (f" (ERR_NGROK_{number})" if number else ""), fix
