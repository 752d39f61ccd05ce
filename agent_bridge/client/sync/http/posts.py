"""POSTs to a server that is no relay, such as a model's API or a callback."""

import codecs
import io
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import NamedTuple

import httpx

from agent_bridge.client.sync import routes
from agent_bridge.protocol import limits
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.errors import Unreachable

from . import failures, pools

_LINE_CHARACTERS = 64 * limits.MIB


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
            limit = httpx.Timeout(timeout, connect=pools.CONNECT_SECONDS)
            defaults = {"content-type": "application/json", "user-agent": "agent-bridge"}
            with failures.checking_settings():
                # Unlike mail, these requests are not sealed, so in plain HTTP a proxy would read their keys.
                proxy = routes.proxy_for(address) if address.scheme == "https" else None
                pool = pools.open_pool(address, pools.tls_for(address, proxy), proxy)
                client = stack.enter_context(httpx.Client(transport=pool, trust_env=False, headers=defaults))
            failure = partial(_server_failure, is_proxied=proxy is not None)
            response = stack.enter_context(client.stream("POST", target, content=body, headers=headers, timeout=limit))
        except failures.HTTP_ERRORS as error:
            raise failure(error) from error
        lines = _lines(failures.translated(response.iter_bytes(), failure))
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


def _server_failure(error: Exception, *, is_proxied: bool) -> Unreachable:
    cause, fix = failures.explain(error, is_proxied=is_proxied)
    return Unreachable("unreachable", f"The server is unreachable ({cause}).", fix or "Check its address.")
