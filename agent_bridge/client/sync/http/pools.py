"""Opening pools of connections, direct or through a proxy."""

import ssl

import httpx

from agent_bridge.client.sync import lan_connection, routes
from agent_bridge.protocol.address import Address

CONNECT_SECONDS = 5
_KEPT_CONNECTIONS = httpx.Limits(max_connections=100, max_keepalive_connections=20)


def tls_for(address: Address, proxy: str | None) -> ssl.SSLContext:
    return routes.tls_context(is_needed=address.scheme == "https" or _is_secure(proxy))


def _is_secure(proxy: str | None) -> bool:
    return proxy is not None and proxy.lower().startswith("https:")


def open_pool(
    address: Address, tls: ssl.SSLContext, proxy: str | None, *, keeps_connections: bool = True
) -> httpx.HTTPTransport:
    kept = _KEPT_CONNECTIONS if keeps_connections else httpx.Limits(max_keepalive_connections=0)
    through = httpx.Proxy(proxy, ssl_context=tls if _is_secure(proxy) else None) if proxy else None
    options = lan_connection.socket_options(address)
    return httpx.HTTPTransport(verify=tls, proxy=through, limits=kept, socket_options=options)
