"""HTTP, above all to a relay. The only module that knows httpx, and where its errors become ours.

Nothing that a relay or a proxy says is ever shown: a model would read it. Their codes pick our own words.
"""

import re
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from urllib.request import getproxies, proxy_bypass

import httpx

from agent_bridge.protocol import limits, names, wire
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.encoding import Fields
from agent_bridge.protocol.errors import Invalid, Unreachable
from agent_bridge.protocol.wire import Update

from . import edge

_CONNECT_SECONDS = 5
_REFUSAL_BYTES = 4096
_HEADERS = {
    "content-type": wire.MEDIA_TYPE,
    # Ciphertext does not compress, and what is never inflated cannot be a bomb.
    "accept-encoding": "identity",
    "ngrok-skip-browser-warning": "1",
    "user-agent": "agent-bridge",
}
_REFUSALS = {
    "unknown_bridge": "does not hold this bridge",
    "unknown_peer": "does not know this peer; if it was restored, pair again unless it does once the host is back",
    "rate_limited": "is turning away failed attempts, and this was one",
    "storage": "cannot use its storage (a full disk, or a database that is down)",
    "quota": "says that this bridge, or the relay itself, is at a limit that its operator set",
    "busy": "has too many requests from this bridge waiting",
    "clock": "keeps refusing this machine's time",
}


class Refused(Unreachable):
    """The relay's own refusal. It is unsigned, so by itself it ends nothing."""

    relay_time: int | None = None


class Hangup:
    """Lets one thread end another's poll."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self.requested = False

    def __call__(self) -> None:
        with self._lock:
            self.requested = True
            if self._socket:
                with suppress(OSError):
                    # The plain socket's method: a TLS socket's own would pull its state from under the reader.
                    socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def attach(self, connection: socket.socket | None) -> None:
        with self._lock:
            self._socket = connection
        if self.requested:
            self()


class Transport:
    def __init__(self, address: Address, fix: Callable[[], str]) -> None:
        self.address = address
        self._fix = fix
        self._client = _client_for(address, _HEADERS)

    def close(self) -> None:
        self._client.close()

    def check_health(self, timeout: float) -> int:
        """Returns the relay's time."""
        with self._request("GET", "health", b"", {}, timeout) as response:
            try:
                return Fields.parse(_read(response, _REFUSAL_BYTES)).integer("now", limits.LATEST_MS)
            except Invalid as error:
                raise self._unreachable("sent a reply that makes no sense") from error

    def call(self, operation: str, body: bytes, headers: Mapping[str, str], timeout: float) -> Update:
        try:
            return self._call(operation, body, headers, timeout)
        except Unreachable as error:
            # A lost reply, or a kept connection that had closed. Every write is safe to repeat.
            if not isinstance(error.__cause__, httpx.ReadError | httpx.WriteError | httpx.RemoteProtocolError):
                raise
        return self._call(operation, body, headers, timeout)

    @contextmanager
    def stream(self, body: bytes, headers: Mapping[str, str], hangup: Hangup) -> Iterator[Iterator[Update]]:
        # A relay answers at once, and until it has, there is no socket for `hangup` to close.
        with self._request("POST", "poll", body, headers, _CONNECT_SECONDS) as response:
            # From here on, two heartbeats may go missing before the connection counts as dead.
            response.request.extensions["timeout"]["read"] = 2.5 * limits.HEARTBEAT_SECONDS
            hangup.attach(response.extensions["network_stream"].get_extra_info("socket"))
            try:
                yield self._updates(response)
            finally:
                hangup.attach(None)

    def _call(self, operation: str, body: bytes, headers: Mapping[str, str], timeout: float) -> Update:
        with self._request("POST", operation, body, headers, timeout) as response:
            try:
                return Update.decode(_read(response, limits.REPLY_BYTES))
            except Invalid as error:
                raise self._unreachable("sent a reply that makes no sense") from error

    def _updates(self, response: httpx.Response) -> Iterator[Update]:
        try:
            for frame in wire.frames(response.iter_raw()):
                if frame:
                    yield Update.decode(frame)
        except Invalid as error:
            raise self._unreachable("sent a reply that makes no sense") from error

    @contextmanager
    def _request(
        self, method: str, operation: str, body: bytes, headers: Mapping[str, str], timeout: float
    ) -> Iterator[httpx.Response]:
        url = f"{self.address}/v1/{operation}"
        limit = httpx.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS))
        try:
            with self._client.stream(method, url, content=body, headers=headers, timeout=limit) as response:
                self._check(response)
                yield response
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise self._unreachable(f"is unreachable ({_cause(error)})") from error

    def _check(self, response: httpx.Response) -> None:
        # First, because an offline tunnel is a 404 that has nothing to do with the bridge.
        if code := response.headers.get("ngrok-error-code"):
            code, cause, fix = edge.explain(code)
            raise Unreachable(code, f"The relay at {self.address} is unreachable: {cause}.", fix or self._fix())
        if wire.RELAY_HEADER not in response.headers:
            code = "proxy_limit" if response.status_code == 413 else "relay_unreachable"
            raise self._unreachable(f"is unreachable (something else answered, with HTTP {response.status_code})", code)
        if response.status_code == 200:
            return
        try:
            error = Fields.parse(_read(response, _REFUSAL_BYTES)).nested("error")
            code, relay_time = error.text("code", names.SLUG), error.optional_integer("now", limits.LATEST_MS)
        except Invalid as problem:
            raise self._unreachable(f"failed with HTTP {response.status_code}") from problem
        words = _REFUSALS.get(code, "refused the request")
        refusal = Refused(code, f"The relay at {self.address} {words}.", self._fix())
        refusal.relay_time = relay_time
        raise refusal

    def _unreachable(self, words: str, code: str = "relay_unreachable") -> Unreachable:
        return Unreachable(code, f"The relay at {self.address} {words}.", self._fix())


@contextmanager
def post(url: str, body: bytes, headers: Mapping[str, str], timeout: float) -> Iterator[tuple[int, Iterator[str]]]:
    """To a server that is no relay. Yields its status and the lines of its reply. It follows no redirect."""
    try:
        target = httpx.URL(url)
        address = Address(target.scheme, target.host, target.port or 443)
        limit = httpx.Timeout(timeout, connect=_CONNECT_SECONDS)
        with (
            _client_for(address, {"content-type": "application/json", "user-agent": "agent-bridge"}) as client,
            client.stream("POST", target, content=body, headers=headers, timeout=limit) as response,
        ):
            yield response.status_code, response.iter_lines()
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise Unreachable(
            "unreachable", f"The server is unreachable ({_cause(error)}).", "Check its address."
        ) from error


def _client_for(address: Address, headers: Mapping[str, str]) -> httpx.Client:
    secure = address.scheme == "https"
    # Only a tunnel or a team's relay is behind the internet proxy. Plain HTTP means loopback or the LAN.
    wants_proxy = secure and not address.is_nearby and not proxy_bypass(address.host)
    proxies = getproxies() if wants_proxy else {}
    proxy = proxies.get("https") or proxies.get("all")
    try:
        # Loading the CA certificates takes longer than a whole request to a plain HTTP relay.
        transport = httpx.HTTPTransport(verify=secure, proxy=proxy and (proxy if "://" in proxy else f"http://{proxy}"))
    except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
        raise Unreachable(
            "relay_unreachable",
            "This machine's proxy or certificate settings cannot be used.",
            "Check HTTPS_PROXY, ALL_PROXY (SOCKS needs the socksio package) and SSL_CERT_FILE.",
        ) from error
    return httpx.Client(transport=transport, trust_env=False, headers=headers)


def _read(response: httpx.Response, most: int) -> bytes:
    body = bytearray()
    for chunk in response.iter_raw():
        body += chunk
        if len(body) > most:
            raise Invalid("too_large", "The reply is over the size limit.")
    return bytes(body)


def _cause(error: Exception) -> str:
    if isinstance(error, httpx.TimeoutException):
        return "no answer in time"
    if isinstance(error, httpx.ProxyError):
        return "the proxy in HTTPS_PROXY refused"
    if isinstance(error, httpx.ConnectError):
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return "its TLS certificate is not trusted"
        # The operating system's own words, such as "Connection refused".
        known = re.match(r"\[(?:Errno|WinError) -?\d+\] ([\w ,]+)", str(error))
        return known[1].lower() if known else "cannot connect"
    return "the connection broke"
