"""Requests and polls to a relay.

Nothing that a relay or a proxy says is ever shown: a model would read it. Their codes pick our own words.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import httpx

from agent_bridge.client.sync import cloudflare_errors, lan_connection, ngrok_errors, routes
from agent_bridge.client.sync.transport import (
    STREAM_SILENCE_SECONDS,
    ConnectionLost,
    Hangup,
    NoAnswer,
    Progress,
    Refused,
)
from agent_bridge.protocol import event_stream, limits, names, wire
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.encoding import Fields
from agent_bridge.protocol.errors import Invalid, Unreachable
from agent_bridge.protocol.version import __version__
from agent_bridge.protocol.wire import Update

from . import failures, pools

_DIRECT_CONNECT_SECONDS = 1
_REFUSAL_BYTES = 4096
_UPLOAD_PIECE_BYTES = 16 * limits.KIB
_CHUNKS_PIECE_BYTES = 256 * limits.KIB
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
        with failures.checking_settings():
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
        ask = partial(self._response, "POST", "poll", body, timeout=silence or pools.CONNECT_SECONDS, hangup=hangup)
        with ExitStack() as stack:
            stack.callback(hangup.attach, None)
            try:
                response = stack.enter_context(ask({**headers, **_ASK_FOR_EVENTS}))
            except _Blocked:
                response = stack.enter_context(ask(headers))
            response.request.extensions["timeout"]["read"] = silence or STREAM_SILENCE_SECONDS
            yield self._updates(response, progress)

    def _updates(self, response: httpx.Response, progress: Progress | None) -> Iterator[Update | None]:
        chunks = failures.translated(response.iter_raw(), self._failure)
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
        limit = httpx.Timeout(timeout, connect=min(timeout, pools.CONNECT_SECONDS))
        extensions: dict[str, Any] = {"timeout": limit.as_dict()}
        if hangup:
            extensions["trace"] = partial(_trace, hangup)
        route = self._choose_route()
        pool = route.polls if operation == "poll" else route.requests
        try:
            url = _url(self.address, operation)
            request = httpx.Request(method, url, content=body, headers={**_HEADERS, **headers}, extensions=extensions)
            response = pool.handle_request(request)
        except failures.HTTP_ERRORS as error:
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
        limit = httpx.Timeout(pools.CONNECT_SECONDS, connect=_DIRECT_CONNECT_SECONDS)
        with suppress(*failures.HTTP_ERRORS):
            url = _url(self.address, "health")
            request = httpx.Request("GET", url, headers=_HEADERS, extensions={"timeout": limit.as_dict()})
            with closing(route.requests.handle_request(request)) as response:
                return wire.RELAY_HEADER in response.headers
        return False

    def _through_spare_proxy(self) -> _Route:
        # This is opened only when it is needed, so that a setting which cannot be used does not cut off the direct way.
        if len(self._opened) == 1:
            with failures.checking_settings(f"No relay answers directly at {self.address}. "):
                self._opened.append(_open_route(self.address, self._spare_proxy))
        return self._opened[1]

    def _read(self, response: httpx.Response, most: int, progress: Progress | None = None) -> bytes:
        pieces = []
        done = 0
        # A proxy may send the reply in chunks, with no length.
        size = int(response.headers.get("content-length", 0))
        for chunk in failures.translated(response.iter_raw(), self._failure):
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
            if self._route.is_proxied and response.status_code in failures.PROXY_REFUSALS:
                cause, fix = failures.PROXY_REFUSALS[response.status_code]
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
        cause, fix = failures.explain(error, is_proxied=self._route.is_proxied)
        return self._unreachable(f"is unreachable ({cause})", kind=kind, fix=fix)

    def _unreachable(
        self, words: str, code: str = "relay_unreachable", kind: type[Unreachable] = Unreachable, fix: str = ""
    ) -> Unreachable:
        self._is_route_known = self._spare_proxy is None
        if not fix:
            fix = cloudflare_errors.with_advice(self.address, lan_connection.advice(self.address, words, self._fix()))
        return kind(code, f"The relay at {self.address} {words}.", fix)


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


def _open_route(address: Address, proxy: str | None) -> _Route:
    tls = pools.tls_for(address, proxy)
    # A poll has a new connection each time, because httpx tells of a socket only as it connects. Without that socket,
    # a poll that the relay has yet to answer could not be hung up.
    polls = pools.open_pool(address, tls, proxy, keeps_connections=False)
    return _Route(pools.open_pool(address, tls, proxy), polls, is_proxied=proxy is not None)


@lru_cache(maxsize=64)
def _url(address: Address, operation: str) -> httpx.URL:
    return httpx.URL(f"{address}/v1/{operation}")
