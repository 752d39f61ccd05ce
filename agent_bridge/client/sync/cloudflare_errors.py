"""What Cloudflare's edge means when it answers in the relay's place, and what to do about a quick tunnel."""

from collections.abc import Mapping

from agent_bridge.protocol.address import Address

from .ngrok_errors import Explanation

_QUICK_TUNNEL_DOMAIN = ".trycloudflare.com"
_QUICK_TUNNEL_ADVICE = (
    "A quick tunnel gets a new address whenever it starts again, and a new one can take minutes to work everywhere."
    " `agent-bridge status` on the host shows the current one."
)
# Cloudflare's own error number, such as 1033 with HTTP 530, is only in the page, which is not read.
_BY_STATUS = {
    530: Explanation("tunnel_offline", "Cloudflare has no tunnel connected at this address"),
    502: Explanation("relay_down", "Cloudflare got no answer from the relay behind it"),
    429: Explanation("tunnel_busy", "Cloudflare has too many requests for this address", "Try again in a minute."),
}


def explain(status: int, headers: Mapping[str, str]) -> Explanation | None:
    """Return what a reply that is not the relay's means, if it is one of Cloudflare's errors."""
    explanation = _BY_STATUS.get(status) if "cf-ray" in headers else None
    return explanation._replace(cause=f"{explanation.cause} (HTTP {status})") if explanation else None


def with_advice(address: Address, fix: str) -> str:
    """Return the fix for an unreachable address. A deleted quick tunnel shows only as a name that is not in DNS."""
    return f"{_QUICK_TUNNEL_ADVICE} {fix}".strip() if address.host.endswith(_QUICK_TUNNEL_DOMAIN) else fix
