"""Deciding the condition of a quick tunnel, from cloudflared's output and from whether it is connected. No I/O.

cloudflared asks Cloudflare for an address and prints it. Only then does it connect, and the name enters DNS a few
seconds after that. It does not exit when it loses its connection, nor when Cloudflare has deleted its tunnel. It keeps
trying, and if it gets through, the address is the same as before. A new process always gets a new address.
"""

import re
from contextlib import suppress

from agent_bridge.protocol.address import Address, parse_address
from agent_bridge.protocol.errors import BridgeError, Invalid

from .provider import Condition

# A resolver that is asked for the name too early remembers for minutes that there is none.
DNS_SECONDS = 5
# A new address cuts every peer off, so a lost connection gets this long to come back.
RECONNECT_SECONDS = 300

# The address stands alone in a row of a box. Error lines name https://api.trycloudflare.com, which is no tunnel.
_ADDRESS_ROW = re.compile(r"\|\s+(https?://\S+)\s+\|")
_METRICS_LINE = re.compile(r"Starting metrics server on 127\.0\.0\.1:([0-9]{1,5})")
_RATE_LIMITED = re.compile(r"429 Too Many Requests|with status 429|error code: 1015")
_REFUSED = re.compile(r"failed to (?:unmarshal|parse) quick Tunnel|quick tunnel provisioning failed")
_NOT_REACHED = "failed to request quick Tunnel"
_DELETED = "Unauthorized: Tunnel not found"

_OTHER_WAYS = "use --tunnel ngrok, --lan or --relay URL."
_CHECK_NETWORK = f"Check the internet connection. cloudflared uses no HTTP proxy, so behind one, {_OTHER_WAYS}"


class QuickTunnelState:
    """What is known of one run of cloudflared. Times are monotonic seconds.

    One thread may call `read` while another calls the rest. No text of cloudflared's goes into an error.
    """

    def __init__(self, timeout: float, update_advice: str) -> None:
        """cloudflared has `timeout` seconds from the first `condition` to connect."""
        self.metrics_port: int | None = None
        self._timeout = timeout
        self._update_advice = update_advice
        self._address: Address | None = None
        self._request_failure: BridgeError | None = None
        self._is_deleted = False
        self._started_at: float | None = None
        self._first_connected_at: float | None = None
        self._lost_at: float | None = None

    def read(self, line: str) -> None:
        """Take in one line of cloudflared's output."""
        if self._address is None:
            self._request_failure = self._request_failure or _request_failure(line)
            if row := _ADDRESS_ROW.search(line):
                with suppress(Invalid):
                    self._address = parse_address(row[1])
        if self.metrics_port is None and (metrics := _METRICS_LINE.search(line)):
            self.metrics_port = int(metrics[1])
        # Before the first connection, the edge may only not have heard of the tunnel yet.
        if _DELETED in line and self._first_connected_at is not None:
            self._is_deleted = True

    def condition(self, now: float, *, is_connected: bool) -> Condition:
        """Return the condition while the process lives. Raise if it has to be replaced."""
        if self._started_at is None:
            self._started_at = now
        if is_connected and self._address:
            return self._connected(now, self._address)
        if self._first_connected_at is not None:
            return self._lost(now)
        if now - self._started_at >= self._timeout:
            raise self._failure_to_open() or self._silence()
        return Condition()

    def failure_at_exit(self, exit_code: int) -> BridgeError:
        """Return why the process has ended, once all of its output has been read."""
        failure = self._failure_to_open() if self._first_connected_at is None and exit_code >= 0 else None
        if failure and self._address:
            return BridgeError(failure.code, f"{failure.message} It stopped, with exit code {exit_code}.", failure.fix)
        fix = f"Its last line is in the relay's log. If this lasts, update it. {self._update_advice}"
        return failure or BridgeError("cloudflared_failed", f"cloudflared stopped, with exit code {exit_code}.", fix)

    def _connected(self, now: float, address: Address) -> Condition:
        self._lost_at = None
        self._is_deleted = False
        if self._first_connected_at is None:
            self._first_connected_at = now
        awaits_dns = not address.is_nearby and now - self._first_connected_at < DNS_SECONDS
        return Condition() if awaits_dns else Condition(url=str(address))

    def _lost(self, now: float) -> Condition:
        if self._lost_at is None:
            self._lost_at = now
        renewal = "A new one is being opened, at a new address."
        if self._is_deleted:
            raise BridgeError("cloudflared_expired", "Cloudflare has deleted this quick tunnel.", renewal)
        if now - self._lost_at >= RECONNECT_SECONDS:
            raise BridgeError("cloudflared_expired", "cloudflared did not get its connection back.", renewal)
        fix = "It keeps trying, so as to keep its address. For a new address now, run: agent-bridge host"
        return Condition(error=BridgeError("cloudflared_disconnected", "cloudflared has lost its connection.", fix))

    def _failure_to_open(self) -> BridgeError | None:
        if self._address is None:
            return self._request_failure
        cause = "cloudflared got an address, but did not connect to Cloudflare."
        fix = f"It needs outgoing port 7844, and uses no HTTP proxy. Where a firewall blocks that, {_OTHER_WAYS}"
        return BridgeError("cloudflared_blocked", cause, fix)

    def _silence(self) -> BridgeError:
        return BridgeError("cloudflared_failed", f"cloudflared got no address in {self._timeout:g} s.", _CHECK_NETWORK)


def _request_failure(line: str) -> BridgeError | None:
    """Return the error, if this line says why Cloudflare gave no address."""
    if _RATE_LIMITED.search(line):
        cause = "Cloudflare has had too many requests for quick tunnels from this network (HTTP 429)."
        return BridgeError("cloudflared_rate_limit", cause, f"Try again later, or {_OTHER_WAYS}")
    if _REFUSED.search(line):
        cause = "cloudflared asked for a quick tunnel, and the answer held none."
        return BridgeError("cloudflared_refused", cause, f"Try again later, or {_OTHER_WAYS}")
    if _NOT_REACHED in line:
        return BridgeError("cloudflared_offline", "cloudflared could not reach Cloudflare.", _CHECK_NETWORK)
    return None
