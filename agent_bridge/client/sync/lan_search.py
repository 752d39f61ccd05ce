"""One search of the LAN for a bridge's relay. It loads zeroconf, so import it only to search.

Nothing that is sent names the bridge or the peer: a query for web servers, and a random challenge to each address that
the host has signed. Addresses are tried side by side, so that one which never answers holds up no other.
"""

import asyncio
import os
import threading
from collections import defaultdict
from concurrent.futures import Future
from contextlib import closing, suppress

from agent_bridge.protocol import crypto
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.announcement import PROOF_PATH, RANDOM_BYTES, SERVICE_TYPE, Announcement
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.roster import Roster
from agent_bridge.system import mdns, network

# A responder that has just answered someone else may hold its answer back for 1.2 s.
_SECONDS_AFTER_EACH_QUERY = (1.1, 0.9)
# After the first proof, this long is left for the host's other addresses.
_CHOICE_SECONDS = 0.2


def find(roster: Roster) -> list[Address]:
    """Return the addresses at which the roster's host has just proved that its relay is, the quickest first."""
    result: Future[list[Address]] = Future()

    def search() -> None:
        try:
            result.set_result(asyncio.run(_Search(roster).run()))
        except Exception as error:
            result.set_exception(error)

    # The caller's thread may have an event loop of its own, and a process that is ending must not wait for this one.
    threading.Thread(target=search, daemon=True).start()
    return result.result()


class _Search:
    """Owns the challenges of one search. Only its event loop's thread uses it."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._challenges: dict[Announcement, asyncio.Task[None]] = {}
        # Someone may repeat thousands of old announcements, so each address gets one connection at a time.
        self._turns: defaultdict[Address, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._proven: list[Address] = []
        self._has_proof = asyncio.Event()

    async def run(self) -> list[Address]:
        hosts = network.private_hosts()
        if not hosts:
            return []
        async with mdns.browsing(SERVICE_TYPE, hosts, self._consider) as ask:
            for seconds in _SECONDS_AFTER_EACH_QUERY:
                ask()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._has_proof.wait(), seconds)
                    await asyncio.sleep(_CHOICE_SECONDS)
                    break
        return self._proven

    def _consider(self, service: mdns.Service) -> None:
        try:
            announcement = Announcement.read(self._roster, service.name, service.text)
        except Invalid:
            return
        if announcement not in self._challenges:
            self._challenges[announcement] = asyncio.create_task(self._challenge(announcement))

    async def _challenge(self, announcement: Announcement) -> None:
        challenge = os.urandom(RANDOM_BYTES).hex()
        with suppress(OSError, EOFError, asyncio.LimitOverrunError, Invalid):
            async with self._turns[announcement.address]:
                proof = await _get_signature(announcement.address, f"{PROOF_PATH}{announcement.name}/{challenge}")
            announcement.check_proof(self._roster, challenge, proof)
            self._proven.append(announcement.address)
            self._has_proof.set()


async def _get_signature(address: Address, path: str) -> bytes:
    """Return the start of a reply's body. The usual transport names this program, and cannot be cancelled."""
    reader, writer = await asyncio.open_connection(address.host, address.port)
    with closing(writer):
        authority = str(address).removeprefix("http://")
        writer.write(f"GET {path} HTTP/1.1\r\nhost: {authority}\r\nconnection: close\r\n\r\n".encode())
        await reader.readuntil(b"\r\n\r\n")
        return await reader.readexactly(crypto.SIGNATURE_BYTES)
