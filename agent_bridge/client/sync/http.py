"""HTTP, above all to a relay. The only module that knows httpx, and where its errors become ours.

Nothing that a relay or a proxy says is ever shown: a model would read it. Their codes pick our own words.
"""

import codecs
import io
import re
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import httpx

from agent_bridge.protocol import event_stream, limits, names, wire
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.encoding import Fields
from agent_bridge.protocol.errors import Invalid, Unreachable
from agent_bridge.protocol.version import __version__
from agent_bridge.protocol.wire import Update

from . import cloudflare_errors, lan_connection, ngrok_errors, routes
from .transport import STREAM_SILENCE_SECONDS, ConnectionLost, Hangup, NoAnswer, Progress, Refused

T = TypeVar("T")

_CONNECT_SECONDS = 5
_DIRECT_CONNECT_SECONDS = 1
_REFUSAL_BYTES = 4096
_LINE_CHARACTERS = 64 * limits.MIB
_UPLOAD_PIECE_BYTES = 16 * limits.KIB
_CHUNKS_PIECE_BYTES = 256 * limits.KIB
_KEPT_CONNECTIONS = httpx.Limits(max_connections=100, max_keepalive_connections=20)
_HTTP_ERRORS = (httpx.HTTPError, httpx.InvalidURL, UnicodeError)
# A proxy has stopped waiting for the relay. 524 is Cloudflare's.
_GATEWAY_TIMEOUTS = (504, 524)
_HEADERS = {
    "accept": "*/*",
    "content-type": wire.MEDIA_TYPE,
    # Ciphertext does not compress, and what is never inflated cannot be a bomb.
    "accept-encoding": "identity",
    "ngrok-skip-browser-warning": "1",
    "user-agent": f"agent-bridge/{__version__}",
}
_ASK_FOR_EVENTS = {"accept": f"{event_stream.MEDIA_TYPE}, {wire.MEDIA_TYPE}"}
# A proxy that forbids server-sent events answers with one of these, and may well pass the bare frames.
_EVENT_REFUSALS = (403, 406, 415)
# The cause and the fix of each refusal by the proxy through which this machine reaches the internet.
_PROXY_REFUSALS = {
    407: (
        "the proxy wants a user name and password, or other ones: HTTP 407",
        "Set HTTPS_PROXY=http://USER:PASSWORD@HOST:PORT, with such characters as @ / # percent-encoded. For NTLM or"
        " Kerberos, point it at a local helper such as Px or Cntlm.",
    ),
    403: (
        "the proxy forbids this address: HTTP 403",
        "Ask the proxy's administrator to allow it, or name it in NO_PROXY if it needs no proxy.",
    ),
}
_PROXY_FIX = "Check HTTPS_PROXY and HTTP_PROXY, or name this address in NO_PROXY if it needs no proxy."
_REFUSALS = {
    "unknown_bridge": "does not hold this bridge",
    "unknown_peer": "does not know this peer; if it was restored, pair again unless it does once the host is back",
    "rate_limited": "is turning away failed attempts, and this was one",
    "storage": "cannot use its storage (a full disk, or a database that is down)",
    "quota": "says that this bridge, or the relay itself, is at a limit that its operator set",
    "busy": "has too many requests from this bridge waiting",
    "clock": "keeps refusing this machine's time",
}


class _Blocked(Unreachable):
    """Something in front of the relay has refused a request, perhaps only for the type of its reply."""


class _Route(NamedTuple):
    """The connections for one way to a relay: direct, or through a proxy.

    They are httpx's bare pools. Its `Client` would spend time on cookies, redirects and merging of settings.
    """

    requests: httpx.HTTPTransport
    polls: httpx.HTTPTransport
    is_proxied: bool


class HttpTransport:
    """A `Transport` over HTTP or HTTPS, with kept connections. Any thread may call it."""

    def __init__(self, address: Address, fix: Callable[[], str]) -> None:
        """`fix` gives the advice for an outage."""
        self.address = address
        self._fix = fix
        with _checking_settings():
            proxy = routes.proxy_for(address)
            # A public name with plain HTTP is often a company's own relay, which its proxy cannot reach.
            self._spare_proxy = proxy if address.scheme == "http" else None
            self._route = _open_route(address, None if self._spare_proxy else proxy)
        self._opened = [self._route]
        self._is_route_known = self._spare_proxy is None
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True
        for route in self._opened:
            route.requests.close()
            route.polls.close()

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
        self,
        body: bytes,
        headers: Mapping[str, str],
        hangup: Hangup,
        progress: Progress | None = None,
        silence: float | None = None,
    ) -> Iterator[Iterator[Update | None]]:
        ask = partial(self._response, "POST", "poll", body, timeout=silence or _CONNECT_SECONDS, hangup=hangup)
        with ExitStack() as stack:
            stack.callback(hangup.attach, None)
            try:
                response = stack.enter_context(ask({**headers, **_ASK_FOR_EVENTS}))
            except _Blocked:
                response = stack.enter_context(ask(headers))
            response.request.extensions["timeout"]["read"] = silence or STREAM_SILENCE_SECONDS
            yield self._updates(response, progress)

    def _updates(self, response: httpx.Response, progress: Progress | None) -> Iterator[Update | None]:
        chunks = _translated(response.iter_raw(), self._failure)
        if response.headers.get("content-type", "").lower().startswith(event_stream.MEDIA_TYPE):
            chunks = event_stream.decode(chunks)
        try:
            for frame in wire.frames(chunks, progress):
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
        if self._is_closed:
            raise self._unreachable("is unreachable (another thread disconnected)", kind=ConnectionLost)
        limit = httpx.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS))
        extensions: dict[str, Any] = {"timeout": limit.as_dict()}
        if hangup:
            extensions["trace"] = partial(_trace, hangup)
        route = self._choose_route()
        pool = route.polls if operation == "poll" else route.requests
        try:
            url = _url(self.address, operation)
            request = httpx.Request(method, url, content=body, headers={**_HEADERS, **headers}, extensions=extensions)
            response = pool.handle_request(request)
        except _HTTP_ERRORS as error:
            raise self._failure(error) from error
        response.request = request
        with closing(response):
            self._check(response)
            yield response

    def _choose_route(self) -> _Route:
        """Return the route. Of two, that is the direct one if a relay answers there. It holds until a failure."""
        if not self._is_route_known:
            direct = self._opened[0]
            self._route = direct if self._finds_relay(direct) else self._through_spare_proxy()
            self._is_route_known = True
        return self._route

    def _finds_relay(self, route: _Route) -> bool:
        # A firewall may accept the connection, and then answer with a page of its own.
        limit = httpx.Timeout(_CONNECT_SECONDS, connect=_DIRECT_CONNECT_SECONDS)
        with suppress(*_HTTP_ERRORS):
            url = _url(self.address, "health")
            request = httpx.Request("GET", url, headers=_HEADERS, extensions={"timeout": limit.as_dict()})
            with closing(route.requests.handle_request(request)) as response:
                return wire.RELAY_HEADER in response.headers
        return False

    def _through_spare_proxy(self) -> _Route:
        # This is opened only when it is needed, so that a setting which cannot be used does not cut off the direct way.
        if len(self._opened) == 1:
            with _checking_settings(f"No relay answers directly at {self.address}. "):
                self._opened.append(_open_route(self.address, self._spare_proxy))
        return self._opened[1]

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
            kind = _Blocked if response.status_code in _EVENT_REFUSALS else Unreachable
            if self._route.is_proxied and response.status_code in _PROXY_REFUSALS:
                cause, fix = _PROXY_REFUSALS[response.status_code]
                raise self._unreachable(f"is unreachable ({cause})", kind=kind, fix=fix)
            code = "proxy_limit" if response.status_code == 413 else "relay_unreachable"
            kind = NoAnswer if response.status_code in _GATEWAY_TIMEOUTS else kind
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
        cause, fix = _explain(error, is_proxied=self._route.is_proxied)
        return self._unreachable(f"is unreachable ({cause})", kind=kind, fix=fix)

    def _unreachable(
        self, words: str, code: str = "relay_unreachable", kind: type[Unreachable] = Unreachable, fix: str = ""
    ) -> Unreachable:
        self._is_route_known = self._spare_proxy is None
        if not fix:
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
        failure = partial(_server_failure, is_proxied=False)
        try:
            target = httpx.URL(url)
            address = Address(target.scheme, target.host, target.port or 443)
            limit = httpx.Timeout(timeout, connect=_CONNECT_SECONDS)
            defaults = {"content-type": "application/json", "user-agent": "agent-bridge"}
            with _checking_settings():
                # Unlike mail, these requests are not sealed, so in plain HTTP a proxy would read their keys.
                proxy = routes.proxy_for(address) if address.scheme == "https" else None
                pool = _pool(address, _tls_for(address, proxy), proxy)
                client = stack.enter_context(httpx.Client(transport=pool, trust_env=False, headers=defaults))
            failure = partial(_server_failure, is_proxied=proxy is not None)
            response = stack.enter_context(client.stream("POST", target, content=body, headers=headers, timeout=limit))
        except _HTTP_ERRORS as error:
            raise failure(error) from error
        lines = _lines(_translated(response.iter_bytes(), failure))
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
        connection = details["return_value"].get_extra_info("socket")
        routes.keep_alive(connection)
        hangup.attach(connection)
    elif event.endswith("send_request_headers.started"):
        # The request that opens a proxy's tunnel is not the one that is being followed.
        hangup.is_tunnelling = details["request"].method == b"CONNECT"
    elif event.endswith("send_request_body.complete"):
        hangup.body_sent = not hangup.is_tunnelling


def _server_failure(error: Exception, *, is_proxied: bool) -> Unreachable:
    cause, fix = _explain(error, is_proxied=is_proxied)
    return Unreachable("unreachable", f"The server is unreachable ({cause}).", fix or "Check its address.")


def _translated(pieces: Iterator[T], failure: Callable[[Exception], Unreachable]) -> Iterator[T]:
    """Yield the pieces of a reply, and turn an error in reading them into one of ours."""
    try:
        yield from pieces
    except _HTTP_ERRORS as error:
        raise failure(error) from error


def _open_route(address: Address, proxy: str | None) -> _Route:
    tls = _tls_for(address, proxy)
    # A poll has a new connection each time, because httpx tells of a socket only as it connects. Without that socket,
    # a poll that the relay has yet to answer could not be hung up.
    polls = _pool(address, tls, proxy, keeps_connections=False)
    return _Route(_pool(address, tls, proxy), polls, is_proxied=proxy is not None)


@lru_cache(maxsize=64)
def _url(address: Address, operation: str) -> httpx.URL:
    return httpx.URL(f"{address}/v1/{operation}")


def _tls_for(address: Address, proxy: str | None) -> ssl.SSLContext:
    return routes.tls_context(is_needed=address.scheme == "https" or _is_secure(proxy))


def _is_secure(proxy: str | None) -> bool:
    return proxy is not None and proxy.lower().startswith("https:")


def _pool(
    address: Address, tls: ssl.SSLContext, proxy: str | None, *, keeps_connections: bool = True
) -> httpx.HTTPTransport:
    kept = _KEPT_CONNECTIONS if keeps_connections else httpx.Limits(max_keepalive_connections=0)
    through = httpx.Proxy(proxy, ssl_context=tls if _is_secure(proxy) else None) if proxy else None
    options = lan_connection.socket_options(address)
    return httpx.HTTPTransport(verify=tls, proxy=through, limits=kept, socket_options=options)


@contextmanager
def _checking_settings(preamble: str = "") -> Iterator[None]:
    try:
        yield
    except (ImportError, OSError, ValueError, httpx.InvalidURL):
        # The error is left out of any traceback, since it may quote a part of the proxy's password.
        raise Unreachable(
            "relay_unreachable",
            f"{preamble}This machine's proxy or certificate settings cannot be used.",
            "Check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY (SOCKS needs the socksio package) and SSL_CERT_FILE. In a proxy's"
            " password, percent-encode such characters as @ / #.",
        ) from None


def _explain(error: Exception, *, is_proxied: bool) -> tuple[str, str]:
    """Return the cause of an error of httpx, and its fix, which is empty if the caller's usual one applies."""
    if certificate_error := _certificate_error_in(error):
        return routes.explain_certificate(certificate_error)
    if isinstance(error, httpx.TimeoutException):
        is_proxy_silent = is_proxied and isinstance(error, httpx.ConnectTimeout)
        return ("no answer in time through the proxy", _PROXY_FIX) if is_proxy_silent else ("no answer in time", "")
    if isinstance(error, httpx.ProxyError):
        status = re.match(r"[0-9]{3}\b", str(error))
        if not status:
            return "the proxy refused", _PROXY_FIX
        return _PROXY_REFUSALS.get(int(status[0]), (f"the proxy did not connect to it: HTTP {status[0]}", ""))
    if isinstance(error, httpx.ConnectError):
        # The operating system's own words are safe to show, such as "Connection refused".
        known = re.match(r"\[(?:Errno|WinError) -?\d+\] ([\w ,]+)", str(error))
        cause = known[1].lower() if known else "cannot connect"
        return (f"at the proxy: {cause}", _PROXY_FIX) if is_proxied else (cause, "")
    return "the connection broke", ""


def _certificate_error_in(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error
