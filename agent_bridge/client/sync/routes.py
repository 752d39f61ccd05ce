"""How a connection to an address is made: through which proxy, and trusting which certificate authorities.

As in any Python program, those two are the process's own settings.
"""

import os
import socket
import ssl
from contextlib import suppress
from urllib.request import getproxies, proxy_bypass

from agent_bridge.protocol.address import Address

# These show a dead link after 50 s. macOS calls the first option TCP_KEEPALIVE.
_KEEPALIVE_OPTIONS = {"TCP_KEEPIDLE": 20, "TCP_KEEPALIVE": 20, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
# OpenSSL's X509_V_ERR_ numbers. macOS and Windows have their own, and are told apart by their words.
_WRONG_DATES = (9, 10)
_WRONG_NAME = (62, 64)


def proxy_for(address: Address) -> str | None:
    """Return the URL of the proxy for an address. It may hold a password, and must never be shown."""
    if address.is_nearby or proxy_bypass(address.host):
        return None
    proxies = getproxies()
    # Whoever has set only HTTPS_PROXY has no other way out for plain HTTP either.
    proxy = proxies.get(address.scheme) or proxies.get("all") or proxies.get("https")
    if proxy and "://" not in proxy:
        return f"http://{proxy}"
    return proxy or None


def keep_alive(connection: socket.socket) -> None:
    """Have TCP watch a connection, unless it does already. A poll that a proxy holds back has no other heartbeat."""
    with suppress(OSError):
        if connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE):
            return
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE_OPTIONS.items():
            if option := getattr(socket, name, None):
                connection.setsockopt(socket.IPPROTO_TCP, option, value)


def tls_context(*, is_needed: bool = True) -> ssl.SSLContext:
    """Return a context that trusts what SSL_CERT_FILE or SSL_CERT_DIR names, or else the system's store and certifi."""
    if not is_needed:
        # Loading the CA certificates takes longer than a whole request to a plain HTTP relay. This trusts nobody.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    variable = _authority_variable()
    if variable == "SSL_CERT_FILE":
        return ssl.create_default_context(cafile=os.environ[variable])  # noqa: TID251
    if variable == "SSL_CERT_DIR":
        return ssl.create_default_context(capath=os.environ[variable])  # noqa: TID251
    # These are imported here to keep them out of every command that speaks plain HTTP.
    import certifi
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # A small container has no store of its own, and an old system's lacks newer authorities.
    context.load_verify_locations(certifi.where())
    return context


def explain_certificate(error: ssl.SSLCertVerificationError) -> tuple[str, str]:
    """Return the cause and the fix of a refused certificate. None of its own text is shown, as a stranger wrote it."""
    number = getattr(error, "verify_code", None)
    words = str(getattr(error, "verify_message", "")).lower()
    if number in _WRONG_NAME or "name does not match" in words or "cn name" in words:
        return "its TLS certificate is for another name", "Check the address. On a guest network, sign in first."
    if number in _WRONG_DATES or "expired" in words or "validity period" in words:
        return (
            "its TLS certificate has expired or is not valid yet",
            "Check this machine's date. If that is right, the server's operator has to renew the certificate.",
        )
    if variable := _authority_variable():
        fix = f"Only the authorities in {variable} count: add this one there, or unset it to use the system's store."
    else:
        fix = (
            "If a company's proxy or a private authority issued it, add that authority to this system's certificate"
            " store, or name its PEM file in SSL_CERT_FILE."
        )
    return "its TLS certificate is not trusted", fix


def _authority_variable() -> str | None:
    return next(filter(os.environ.get, ("SSL_CERT_FILE", "SSL_CERT_DIR")), None)  # noqa: TID251
