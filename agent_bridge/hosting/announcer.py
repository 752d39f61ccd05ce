"""Announcing the host's relay by mDNS while it serves the LAN, so that peers find it when its address changes."""

import asyncio
import logging
import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from starlette.types import ASGIApp, Receive, Scope, Send

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.state_dir import StateDir
from agent_bridge.config import mdns as mdns_setting
from agent_bridge.protocol import limits
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.announcement import PROOF_PATH, RANDOM_BYTES, SERVICE_TYPE, Announcement
from agent_bridge.protocol.encoding import HEX_128
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.protocol.keys import Identity
from agent_bridge.relay import asgi
from agent_bridge.relay.roster_cache import RosterCache
from agent_bridge.relay.store import Store
from agent_bridge.system import clock, files, network
from agent_bridge.system.context import Context

from .announced import Announced, record_file
from .control import Control

if TYPE_CHECKING:
    from agent_bridge.system.mdns import Responder

log = logging.getLogger("agent_bridge.hosting")

_CHECK_SECONDS = 1.0
# A machine that has slept may be on another network, even with the same address.
_SLEEP_GAP_SECONDS = 10.0
# It may also have changed networks awake, between two checks.
_NAME_LIFE_SECONDS = 15 * 60


class _Situation(NamedTuple):
    """What there is to announce. Any change to it starts the announcements afresh, under new names."""

    port: int = 0
    hosts: tuple[str, ...] = ()
    bridges: tuple[str, ...] = ()


class Announcer:
    """Owns the relay's announcements, one for each bridge and private address, and answers challenges about them.

    Only the event loop's thread may call it. None of its failures reaches the caller: they are recorded for `doctor`.
    """

    def __init__(self, store: Store, control: Control, context: Context) -> None:
        self._store = store
        self._rosters = RosterCache(store)
        self._state_folder = control.path.parent
        self._record_file = record_file(control)
        self._context = context
        self._is_on = mdns_setting.is_on(context)
        self._situation = _Situation()
        self._responders: dict[str, Responder] = {}
        self._announcements: dict[str, Announcement] = {}
        self._host_keys: dict[str, Identity] = {}
        self._port = 0
        self._checked_at = 0.0
        self._named_at = 0.0
        self._recorded: Announced | None = None

    def around(self, app: ASGIApp) -> ASGIApp:
        """Return an application that answers challenges, and leaves every other request to `app`."""

        async def serve(scope: Scope, receive: Receive, send: Send) -> None:
            if proof := self._proof_for(scope["path"]):
                await asgi.respond(send, 200, proof, "application/octet-stream")
            else:
                await app(scope, receive, send)

        return serve

    async def follow(self, port: int, *, lan: bool) -> None:
        """Make the announcements true of this port and of the machine's addresses. Call it at every tick."""
        port = port if lan else 0
        now = time.time()
        gap = abs(now - self._checked_at)
        if port == self._port and gap < _CHECK_SECONDS:
            return
        self._port = port
        self._checked_at = now
        try:
            problem = await self._update(now, has_slept=gap > _SLEEP_GAP_SECONDS)
        except Exception as error:
            problem = _cause(error)
        if port or self._recorded:
            self._record(problem)

    async def withdraw(self) -> None:
        """End the announcements, for a relay that is stopping."""
        await self.follow(0, lan=False)

    async def _update(self, now: float, *, has_slept: bool) -> str | None:
        """Start and end announcements, and return why some address has none."""
        situation = await self._look_around()
        is_name_old = abs(now - self._named_at) > _NAME_LIFE_SECONDS
        if situation != self._situation or has_slept or is_name_old:
            # On another network, a goodbye would give away the names that were used on the last.
            is_same_network = bool(self._responders) and not has_slept and self._situation.hosts == await _hosts()
            await self._end_all(says_goodbye=is_same_network and not is_name_old)
            self._situation = situation
            self._named_at = now
        problem = None
        for host in situation.hosts if situation.bridges else ():
            if host not in self._responders:
                try:
                    await self._announce_at(host)
                except OSError as error:
                    problem = f"{_cause(error)} (at {host})"
        return problem

    async def _look_around(self) -> _Situation:
        if not (self._port and self._is_on):
            return _Situation()
        closed_since = clock.now_ms() - limits.DRAIN_MS
        holdings = self._store.bridges().items()
        # Peers have to find a bridge that has just closed too, in order to hear of that.
        bridges = [bridge for bridge, held in holdings if held.closed_at is None or held.closed_at > closed_since]
        return _Situation(self._port, await _hosts(), tuple(sorted(bridges)))

    async def _announce_at(self, host: str) -> None:
        from agent_bridge.system import mdns  # Only a relay that serves the LAN pays for zeroconf.

        address = Address("http", host, self._port)
        announcements = [Announcement(one, os.urandom(RANDOM_BYTES).hex(), address) for one in self._situation.bridges]
        services = [mdns.Service(one.name, one.text(self._host_key(one.bridge))) for one in announcements]
        responder = mdns.Responder(host)
        try:
            for service in services:
                await responder.add(SERVICE_TYPE, service, self._port)
        except BaseException:
            await responder.close(says_goodbye=False)
            raise
        self._responders[host] = responder
        self._announcements |= {one.name: one for one in announcements}

    async def _end_all(self, *, says_goodbye: bool) -> None:
        closing = [responder.close(says_goodbye=says_goodbye) for responder in self._responders.values()]
        self._responders = {}
        self._announcements = {}
        await asyncio.gather(*closing)

    def _host_key(self, bridge: str) -> Identity:
        if bridge not in self._host_keys:
            state_dir = StateDir(self._state_folder, self._context)
            self._host_keys[bridge] = PeerDir(state_dir, self._rosters.get(bridge).host).identity
        return self._host_keys[bridge]

    def _proof_for(self, path: str) -> bytes | None:
        """Return the answer to a request, if that is a challenge about an announcement that still stands."""
        if not path.startswith(PROOF_PATH):
            return None
        name, _, challenge = path.removeprefix(PROOF_PATH).partition("/")
        announcement = self._announcements.get(name)
        if announcement is None or not HEX_128.fullmatch(challenge):
            return None
        return announcement.proof(self._host_keys[announcement.bridge], challenge)

    def _record(self, problem: str | None) -> None:
        addresses = sorted({str(one.address) for one in self._announcements.values()})
        announced = Announced(os.getpid(), self._is_on, addresses, problem)
        if announced == self._recorded:
            return
        # On a full disk it is better to go on announcing, and to try again at the next check.
        with suppress(BridgeError):
            files.write_json(self._record_file, announced._asdict())
            self._recorded = announced
            if problem:
                log.warning("cannot announce by mDNS: %s", problem)


async def _hosts() -> tuple[str, ...]:
    # Listing the interfaces can take a tenth of a second on Windows.
    return await asyncio.to_thread(network.private_hosts)


def _cause(error: Exception) -> str:
    if isinstance(error, BridgeError):
        return error.message
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
