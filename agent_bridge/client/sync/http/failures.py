"""Turning httpx's errors into a cause and a fix."""

import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import httpx

from agent_bridge.client.sync import routes
from agent_bridge.protocol.errors import Unreachable

T = TypeVar("T")

HTTP_ERRORS = (httpx.HTTPError, httpx.InvalidURL, UnicodeError)
# The cause and the fix of each refusal by the proxy through which this machine reaches the internet.
PROXY_REFUSALS = {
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


def translated(pieces: Iterator[T], failure: Callable[[Exception], Unreachable]) -> Iterator[T]:
    """Yield the pieces of a reply, and turn an error in reading them into one of ours."""
    try:
        yield from pieces
    except HTTP_ERRORS as error:
        raise failure(error) from error


@contextmanager
def checking_settings(preamble: str = "") -> Iterator[None]:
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


def explain(error: Exception, *, is_proxied: bool) -> tuple[str, str]:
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
        return PROXY_REFUSALS.get(int(status[0]), (f"the proxy did not connect to it: HTTP {status[0]}", ""))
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
