"""HTTP, above all to a relay. The only module that knows httpx, and where its errors become ours.

Nothing that a relay or a proxy says is ever shown: a model would read it. Their codes pick our own words.
"""

import codecs
import io
import re
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import Any, NamedTuple, TypeVar
from urllib.request import getproxies, proxy_bypass

import httpx

from agent_bridge.protocol import limits, names, wire
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.encoding import Fields
from agent_bridge.protocol.errors import Invalid, Unreachable
from agent_bridge.protocol.version import __version__
from agent_bridge.protocol.wire import Update

from . import cloudflare_errors, lan_connection, ngrok_errors
from .transport import ConnectionLost, Hangup, NoAnswer, Progress, Refused

T = TypeVar("T")

_CONNECT_SECONDS = 5
_REFUSAL_BYTES = 4096
_LINE_CHARACTERS = 64 * limits.MIB
_UPLOAD_PIECE_BYTES = 16 * limits.KIB
_CHUNKS_PIECE_BYTES = 256 * limits.KIB
_KEPT_CONNECTIONS = httpx.Limits(max_connections=100, max_keepalive_connections=20)
_HTTP_ERRORS = (httpx.HTTPError, httpx.InvalidURL, UnicodeError)
# A proxy has stopped waiting for the relay. 524 is Cloudflare's.
_GATEWAY_TIMEOUTS = (504, 524)
_HEADERS = {
    "content-type": wire.MEDIA_TYPE,
    # Ciphertext does not compress, and what is never inflated cannot be a bomb.
    "accept-encoding": "identity",
    "ngrok-skip-browser-warning": "1",
    "user-agent": f"agent-bridge/{__version__}",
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


class _Route(NamedTuple):
    tls: ssl.SSLContext
    proxy: str | None
    socket_options: list[tuple[int, int, int]]


class HttpTransport:
    """A `Transport` over HTTP or HTTPS, with kept connections. Any thread may call it."""

    def __init__(self, address: Address, fix: Callable[[], str]) -> None:
        """`fix` gives the advice for an outage."""
        self.address = address
        self._fix = fix
        with _checking_settings():
            route = _route_to(address)
            self._client = _client(route, _HEADERS)
            # A poll has a new connection each time, because httpx tells of a socket only as it connects. Without that
            # socket, a poll that the relay has yet to answer could not be hung up.
            self._poll_client = _client(route, _HEADERS, keeps_connections=False)

    def close(self) -> None:
        self._client.close()
        self._poll_client.close()

    def check_health(self, timeout: float) -> int:
        """Check that a relay answers here, and return its time."""
        with self._response("GET", "health", b"", {}, timeout) as response:
            try:
                return Fields.parse(self._read(response, _REFUSAL_BYTES)).integer("now", limits.LATEST_MS)
            except Invalid as error:
                raise self._unreachable("sent a reply that makes no sense") from error

    def request(
        self,
        operation: str,
        body: bytes,
        headers: Mapping[str, str],
        timeout: float,
        hangup: Hangup | None = None,
        progress: Progress | None = None,
    ) -> Update:
        content: bytes | Iterator[bytes] = body
        if progress and operation == "send":
            content = _in_pieces(body, _UPLOAD_PIECE_BYTES, progress)
            progress = None
        elif operation == "blob_put":
            # httpx would keep the whole body until the garbage collector runs, and copy it for each write.
            content = _in_pieces(body, _CHUNKS_PIECE_BYTES, lambda *_: None)
        if content is not body:
            headers = {**headers, "content-length": str(len(body))}
        with self._response("POST", operation, content, headers, timeout, hangup) as response:
            try:
                return Update.decode(self._read(response, limits.REPLY_BYTES, progress))
            except Invalid as error:
                raise self._unreachable("sent a reply that makes no sense") from error

    @contextmanager
    def stream(
        self, body: bytes, headers: Mapping[str, str], hangup: Hangup, progress: Progress | None = None
    ) -> Iterator[Iterator[Update | None]]:
        try:
            with self._response("POST", "poll", body, headers, _CONNECT_SECONDS, hangup) as response:
                # A relay answers at once. After that, two heartbeats may go missing before the poll counts as dead.
                response.request.extensions["timeout"]["read"] = 2.5 * limits.HEARTBEAT_SECONDS
                yield self._updates(response, progress)
        finally:
            hangup.attach(None)

    def _updates(self, response: httpx.Response, progress: Progress | None) -> Iterator[Update | None]:
        try:
            for frame in wire.frames(_translated(response.iter_raw(), self._failure), progress):
                yield Update.decode(frame) if frame else None
        except Invalid as error:
            raise self._unreachable("sent a reply that makes no sense") from error

    @contextmanager
    def _response(
        self,
        method: str,
        operation: str,
        body: bytes | Iterator[bytes],
        headers: Mapping[str, str],
        timeout: float,
        hangup: Hangup | None = None,
    ) -> Iterator[httpx.Response]:
        """Yield the relay's reply, with its body unread. What the caller's block raises is left as it is."""
        url = f"{self.address}/v1/{operation}"
        limit = httpx.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS))
        extensions = {"trace": partial(_trace, hangup)} if hangup else {}
        client = self._poll_client if operation == "poll" else self._client
        try:
            request = client.build_request(
                method, url, content=body, headers=headers, timeout=limit, extensions=extensions
            )
            response = client.send(request, stream=True)
        except _HTTP_ERRORS as error:
            raise self._failure(error) from error
        except RuntimeError as error:
            if not client.is_closed:
                raise
            raise self._unreachable("is unreachable (another thread disconnected)", kind=ConnectionLost) from error
        with closing(response):
            self._check(response)
            yield response

    def _read(self, response: httpx.Response, most: int, progress: Progress | None = None) -> bytes:
        pieces = []
        done = 0
        # A proxy may send the reply in chunks, with no length.
        size = int(response.headers.get("content-length", 0))
        for chunk in _translated(response.iter_raw(), self._failure):
            pieces.append(chunk)
            done += len(chunk)
            if done > most:
                raise Invalid("too_large", "The reply is over the size limit.")
            if progress:
                progress(done, size or done + 1)
        return b"".join(pieces)

    def _check(self, response: httpx.Response) -> None:
        # This header is checked first, because an offline tunnel is a 404 that has nothing to do with the bridge.
        if code := response.headers.get("ngrok-error-code"):
            code, cause, fix = ngrok_errors.explain(code)
            raise Unreachable(code, f"The relay at {self.address} is unreachable: {cause}.", fix or self._fix())
        if wire.RELAY_HEADER not in response.headers:
            if edge := cloudflare_errors.explain(response.status_code, response.headers):
                fix = edge.fix or cloudflare_errors.with_advice(self.address, self._fix())
                raise Unreachable(edge.code, f"The relay at {self.address} is unreachable: {edge.cause}.", fix)
            code = "proxy_limit" if response.status_code == 413 else "relay_unreachable"
            kind = NoAnswer if response.status_code in _GATEWAY_TIMEOUTS else Unreachable
            words = f"is unreachable (something else answered, with HTTP {response.status_code})"
            raise self._unreachable(words, code, kind)
        if response.status_code == 200:
            return
        try:
            error = Fields.parse(self._read(response, _REFUSAL_BYTES)).nested("error")
            code = error.text("code", names.SLUG)
            relay_time = error.optional_integer("now", limits.LATEST_MS)
        except Invalid as problem:
            raise self._unreachable(f"failed with HTTP {response.status_code}") from problem
        if code not in wire.REFUSALS:
            code = "relay_refuses"
        words = _REFUSALS.get(code, "refused the request")
        refusal = Refused(code, f"The relay at {self.address} {words}.", self._fix())
        refusal.relay_time = relay_time
        raise refusal

    def _failure(self, error: Exception) -> Unreachable:
        kind = Unreachable
        if isinstance(error, httpx.ReadError | httpx.WriteError | httpx.RemoteProtocolError):
            kind = ConnectionLost
        elif isinstance(error, httpx.ReadTimeout | httpx.WriteTimeout):
            kind = NoAnswer
        return self._unreachable(f"is unreachable ({_cause(error)})", kind=kind)

    def _unreachable(
        self, words: str, code: str = "relay_unreachable", kind: type[Unreachable] = Unreachable
    ) -> Unreachable:
        fix = cloudflare_errors.with_advice(self.address, lan_connection.advice(self.address, words, self._fix()))
        return kind(code, f"The relay at {self.address} {words}.", fix)


class ServerReply(NamedTuple):
    """The reply of a server that is no relay, with its body unread."""

    status: int
    lines: Iterator[str]
    retry_after: float
    """The seconds that it asks to be left alone for, or 0."""


@contextmanager
def post(url: str, body: bytes, headers: Mapping[str, str], timeout: float) -> Iterator[tuple[int, Iterator[str]]]:
    """Post as `open_post` does, and yield only the status and the lines of the reply."""
    with open_post(url, body, headers, timeout) as reply:
        yield reply.status, reply.lines


@contextmanager
def open_post(url: str, body: bytes, headers: Mapping[str, str], timeout: float) -> Iterator[ServerReply]:
    """Post to a server that is no relay, and yield its reply. No redirect is followed."""
    with ExitStack() as stack:
        try:
            target = httpx.URL(url)
            address = Address(target.scheme, target.host, target.port or 443)
            limit = httpx.Timeout(timeout, connect=_CONNECT_SECONDS)
            defaults = {"content-type": "application/json", "user-agent": "agent-bridge"}
            with _checking_settings():
                client = stack.enter_context(_client(_route_to(address), defaults))
            response = stack.enter_context(client.stream("POST", target, content=body, headers=headers, timeout=limit))
        except _HTTP_ERRORS as error:
            raise _server_failure(error) from error
        lines = _lines(_translated(response.iter_bytes(), _server_failure))
        yield ServerReply(response.status_code, lines, _retry_after(response.headers))


def _lines(pieces: Iterator[bytes]) -> Iterator[str]:
    """Yield lines of UTF-8. httpx would also end one at U+2028 and its like, which JSON leaves unescaped."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")("replace"), translate=True)
    unfinished = ""
    for piece in pieces:
        *lines, rest = decoder.decode(piece).split("\n")
        for line in lines:
            yield unfinished + line
            unfinished = ""
        unfinished += rest
        if len(unfinished) > _LINE_CHARACTERS:
            raise Unreachable("unreachable", "The server sent a line that has no end.", "Check its address.")
    if unfinished:
        yield unfinished


def _retry_after(headers: httpx.Headers) -> float:
    """Return the seconds in `Retry-After`. A date counts from the server's own clock, if it gives that."""
    asked = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", asked):
        return float(asked)
    until = parsedate_tz(asked)
    now = parsedate_tz(headers.get("date", ""))
    try:
        return max(0, mktime_tz(until) - (mktime_tz(now) if now else time.time())) if until else 0
    except (ValueError, OverflowError):
        return 0


def _in_pieces(body: bytes, piece_bytes: int, progress: Progress) -> Iterator[bytes]:
    for start in range(0, len(body), piece_bytes):
        progress(start, len(body))
        yield body[start : start + piece_bytes]
    progress(len(body), len(body))


def _trace(hangup: Hangup, event: str, details: Mapping[str, Any]) -> None:
    """Follow a request on a new connection, as httpx's `trace` extension."""
    if event.endswith(("connect_tcp.complete", "start_tls.complete")):
        hangup.body_sent = False
        hangup.attach(details["return_value"].get_extra_info("socket"))
    elif event.endswith("send_request_body.complete"):
        hangup.body_sent = True


def _server_failure(error: Exception) -> Unreachable:
    return Unreachable("unreachable", f"The server is unreachable ({_cause(error)}).", "Check its address.")


def _translated(pieces: Iterator[T], failure: Callable[[Exception], Unreachable]) -> Iterator[T]:
    """Yield the pieces of a reply, and turn an error in reading them into one of ours."""
    try:
        yield from pieces
    except _HTTP_ERRORS as error:
        raise failure(error) from error


def _route_to(address: Address) -> _Route:
    """Return the certificates and the proxy for an address. As in any Python program, these are the process's own."""
    secure = address.scheme == "https"
    # Only a tunnel or a team's relay is behind the internet proxy. Plain HTTP means loopback or the LAN.
    wants_proxy = secure and not address.is_nearby and not proxy_bypass(address.host)
    proxies = getproxies() if wants_proxy else {}
    proxy = proxies.get("https") or proxies.get("all")
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    # Loading the CA certificates takes longer than a whole request to a plain HTTP relay.
    return _Route(httpx.create_ssl_context(verify=secure), proxy or None, lan_connection.socket_options(address))


def _client(route: _Route, headers: Mapping[str, str], *, keeps_connections: bool = True) -> httpx.Client:
    pool = _KEPT_CONNECTIONS if keeps_connections else httpx.Limits(max_keepalive_connections=0)
    transport = httpx.HTTPTransport(
        verify=route.tls, proxy=route.proxy, limits=pool, socket_options=route.socket_options
    )
    return httpx.Client(transport=transport, trust_env=False, headers=headers)


@contextmanager
def _checking_settings() -> Iterator[None]:
    try:
        yield
    except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
        raise Unreachable(
            "relay_unreachable",
            "This machine's proxy or certificate settings cannot be used.",
            "Check HTTPS_PROXY, ALL_PROXY (SOCKS needs the socksio package) and SSL_CERT_FILE.",
        ) from error


def _cause(error: Exception) -> str:
    if isinstance(error, httpx.TimeoutException):
        return "no answer in time"
    if isinstance(error, httpx.ProxyError):
        return "the proxy in HTTPS_PROXY refused"
    if isinstance(error, httpx.ConnectError):
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return "its TLS certificate is not trusted"
        # The operating system's own words are safe to show, such as "Connection refused".
        known = re.match(r"\[(?:Errno|WinError) -?\d+\] ([\w ,]+)", str(error))
        return known[1].lower() if known else "cannot connect"
    return "the connection broke"
