"""Multicast DNS. The only module that knows zeroconf, which takes 5 MB: import this only when it is needed.

Everything here runs on the caller's event loop.
"""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

# The `DNS` classes are exported by zeroconf, though not in its `__all__`.
from zeroconf import (  # type: ignore[attr-defined]
    DNSOutgoing,
    DNSQuestion,
    DNSText,
    Error,
    RecordUpdate,
    RecordUpdateListener,
    ServiceInfo,
    Zeroconf,
)
from zeroconf.asyncio import AsyncZeroconf

_STANDARD_QUERY = 0
_TYPE_PTR = 12
_CLASS_IN = 1
# zeroconf's default is 75 minutes, for which others would list a service that has moved away.
_TTL_SECONDS = 120
# Opening port 5353 makes the Windows firewall ask the user. A query from another port is answered by unicast, which
# that firewall lets in. The usual firewalls of Linux let in only the multicast answer.
_ASKS_FOR_UNICAST = sys.platform == "win32"


class Service(NamedTuple):
    """One instance of a service."""

    name: str
    """The first label of its full name."""
    text: Mapping[str, str | None]


class Responder:
    """Announces services, and answers for them, on the one interface that has an address."""

    def __init__(self, host: str) -> None:
        """Raises `OSError` if that interface cannot be used."""
        self._host = host
        self._zeroconf = _open(host)
        self._announcing: list[asyncio.Future[None]] = []

    async def add(self, service_type: str, service: Service, port: int) -> None:
        info = ServiceInfo(
            service_type,
            f"{service.name}.{service_type}",
            port=port,
            properties=dict(service.text),
            server=f"{service.name}.local.",
            parsed_addresses=[self._host],
            host_ttl=_TTL_SECONDS,
            other_ttl=_TTL_SECONDS,
        )
        await _await_sockets(self._zeroconf)
        # No probe is made for the name, since anyone could then keep the service off the network by claiming it.
        announcing = await self._zeroconf.async_register_service(info, cooperating_responders=True)
        self._announcing.append(asyncio.ensure_future(announcing))

    async def close(self, *, says_goodbye: bool) -> None:
        """Stop answering. A goodbye repeats the services' names."""
        for announcing in self._announcing:
            announcing.cancel()
        if not says_goodbye:
            registry = self._zeroconf.zeroconf.registry
            registry.async_remove(registry.async_get_service_infos())
        await self._zeroconf.async_close()


class _TextListener(RecordUpdateListener):
    """Passes on each TXT record as it comes. The cache is not used, since anyone's packet can take from that."""

    def __init__(self, service_type: str, on_service: Callable[[Service], None]) -> None:
        super().__init__()
        self._service_type = service_type
        self._on_service = on_service

    def async_update_records(self, zc: Zeroconf, now: float, records: list[RecordUpdate]) -> None:
        for update in records:
            record = update.new
            name, _, service_type = record.name.partition(".")
            if isinstance(record, DNSText) and service_type == self._service_type and not record.is_expired(now):
                # A `ServiceInfo` is only used to split the text, and would refuse some of the names that arrive.
                info = ServiceInfo(service_type, f"any.{service_type}", properties=record.text)
                self._on_service(Service(name, info.decoded_properties))


@asynccontextmanager
async def browsing(
    service_type: str, hosts: Iterable[str], on_service: Callable[[Service], None]
) -> AsyncIterator[Callable[[], None]]:
    """Listen for services on the interfaces that have these addresses, and yield a function that asks for them.

    An interface that cannot be used is passed over.
    """
    opened: list[AsyncZeroconf] = []

    def ask() -> None:
        for one in opened:
            query = DNSOutgoing(_STANDARD_QUERY)
            query.add_question(DNSQuestion(service_type, _TYPE_PTR, _CLASS_IN))
            one.zeroconf.async_send(query)

    try:
        for host in hosts:
            with suppress(OSError):
                opened.append(_open(host, unicast=_ASKS_FOR_UNICAST))
                await _await_sockets(opened[-1])
                opened[-1].zeroconf.async_add_listener(_TextListener(service_type, on_service), None)
        yield ask
    finally:
        await asyncio.gather(*(one.async_close() for one in opened))


def _open(host: str, *, unicast: bool = False) -> AsyncZeroconf:
    try:
        return AsyncZeroconf(interfaces=[host], unicast=unicast)
    except RuntimeError as error:
        raise OSError("the address has gone") from error


async def _await_sockets(opened: AsyncZeroconf) -> None:
    try:
        await opened.zeroconf.async_wait_for_start()
    except Error as error:
        raise OSError("its sockets did not open in time") from error
    # zeroconf only logs this, as when an IPv6 address is still being checked for duplicates.
    if not opened.zeroconf.engine.senders:
        raise OSError("its interface does not take multicast")
