"""Signed requests from one peer to its relay."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import TypeVar

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol import limits, request
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.errors import Unreachable
from agent_bridge.protocol.roster import entry_hash
from agent_bridge.protocol.wire import Call, Update
from agent_bridge.states import Way
from agent_bridge.system import sandbox
from agent_bridge.system.scheduling import Clock

from . import courier
from .lan_connection import OpenRequests
from .lan_follower import LanFollower
from .transfers import Meter
from .transport import (
    GLANCE_SECONDS,
    SYNC_SECONDS,
    ConnectionLost,
    Connector,
    Hangup,
    Progress,
    Refused,
    Transport,
    request_unsigned,
)

T = TypeVar("T")
Headers = dict[str, str]

# A slow upload may be dated this far ahead. That is within what a relay allows, should the upload be quick this time.
_LONGEST_LEAD_MS = limits.CLOCK_SKEW_MS - limits.MINUTE_MS


class RelayClient:
    """Owns the connection to the relay, and signs each request. Any thread may call it.

    It deals with the refusals that a second try can mend: a wrong clock, a repeated request, and a restored relay that
    has forgotten this peer. It stores nothing of what the relay answers.
    """

    def __init__(self, peer_dir: PeerDir, connect: Connector, clock: Clock, address: Address | None = None) -> None:
        """`address` is another way to the same relay than the journal's, such as the host's own tunnel."""
        self._peer_dir = peer_dir
        self._connect = connect
        self._clock = clock
        self._fixed_address = address
        self._follower = LanFollower(peer_dir, clock, self._holds_bridge)
        self._open_requests = OpenRequests()
        self._transport: Transport | None = None
        self._lock = threading.Lock()

    @property
    def address(self) -> Address:
        """The address as it is now. Another process may change it, with `resume`."""
        return self._fixed_address or self._peer_dir.address

    def close(self) -> None:
        """Close the connection. The next request opens another."""
        with self._lock:
            if self._transport:
                self._transport.close()
            self._transport = None

    def transport(self) -> Transport:
        address = self.address
        with self._lock:
            if self._transport is None or self._transport.address != address:
                if self._transport:
                    self._open_requests.end_all(self._transport.address)
                self._transport = self.new_transport(address)
            return self._transport

    def new_transport(self, address: Address) -> Transport:
        if sandbox.blocks_network(self._peer_dir.context.env):
            raise courier.sandboxed(self._peer_dir.context, self._peer_dir)
        return self._connect(address, self._how_to_reconnect)

    def request(
        self,
        operation: str,
        call: Call,
        timeout: float = SYNC_SECONDS,
        *,
        through: Transport | None = None,
        progress: Progress | None = None,
    ) -> Update:
        body = call.encode()

        def try_once() -> Update:
            # The transport is fetched for each try, since another thread may have closed it.
            transport = through or self.transport()
            hangup = self._open_requests.hangup_for(transport.address)
            attempt = partial(transport.request, operation, body, timeout=timeout, hangup=hangup, progress=progress)
            return self._signed(transport, operation, body, attempt)

        def try_twice() -> Update:
            # Every operation is safe to repeat, under a new signature.
            with suppress(ConnectionLost):
                return try_once()
            return try_once()

        return try_twice() if through or self._fixed_address else self._follower.retrying(try_twice)

    def _holds_bridge(self, address: Address) -> bool:
        with suppress(Unreachable), closing(self.new_transport(address)) as transport:
            update = self.request("sync", Call(unattended=True), GLANCE_SECONDS, through=transport)
            return bool(update.entries) and entry_hash(update.entries[0][1]) == self._peer_dir.roster().bridge_id
        return False

    def upload(self, body: bytes, timeout: float, hangup: Hangup) -> Update:
        """Make a large `send` once, on a connection of its own that `hangup` can close."""
        transport = self.transport()
        self._open_requests.add_upload(transport.address, hangup)

        def attempt(headers: Headers) -> Update:
            meter = Meter(self._peer_dir, Way.UPLOAD)
            with closing(self.new_transport(transport.address)) as unused, closing(meter):
                return unused.request("send", body, headers, timeout, hangup, meter.note)

        return self._signed(transport, "send", body, attempt)

    @contextmanager
    def poll(
        self, call: Call, hangup: Hangup, progress: Progress | None = None, silence: float | None = None
    ) -> Iterator[Iterator[Update | None]]:
        open_poll = partial(self._poll, call, hangup, progress, silence)
        with ExitStack() as stack:
            updates = self._follower.retrying(lambda: stack.enter_context(open_poll()), hangup)
            with self._follower.watching(hangup):
                yield updates

    @contextmanager
    def _poll(
        self, call: Call, hangup: Hangup, progress: Progress | None, silence: float | None
    ) -> Iterator[Iterator[Update | None]]:
        transport = self.transport()
        body = call.encode()
        with ExitStack() as stack:

            def attempt(headers: Headers) -> Iterator[Update | None]:
                return stack.enter_context(transport.stream(body, headers, hangup, progress, silence))

            yield self._signed(transport, "poll", body, attempt)

    def no_answer(self) -> Unreachable:
        cause = f"The relay at {self.address} is unreachable (no answer in time)."
        return Unreachable("relay_unreachable", cause, self._how_to_reconnect())

    def keeps_refusing(self, what: str) -> Unreachable:
        cause = f"The relay at {self.address} keeps refusing {what}."
        return Unreachable("relay_refuses", cause, self._how_to_reconnect())

    def _signed(self, transport: Transport, operation: str, body: bytes, attempt: Callable[[Headers], T]) -> T:
        """Make an attempt, and one more if its refusal can be mended."""
        offset = self._peer_dir.state.clock_offset
        lead = 0
        started = self._clock.monotonic()
        try:
            return attempt(self._headers(operation, body, offset))
        except Refused as refusal:
            if refusal.code == "clock" and refusal.relay_time is not None:
                offset = refusal.relay_time - self._clock.now_ms()
                # An older relay makes no allowance for the time that an upload spends in a buffering proxy.
                lead = min(int(1000 * (self._clock.monotonic() - started)), _LONGEST_LEAD_MS)
            elif refusal.code == "replayed":
                # A load balancer has repeated the request at another relay process, and a new nonce is enough.
                pass
            elif refusal.code != "unknown_peer" or not self._rejoin(transport):
                raise
        result = attempt(self._headers(operation, body, offset + lead))
        self._peer_dir.state.clock_offset = offset
        return result

    def _headers(self, operation: str, body: bytes, offset: int) -> Headers:
        bridge = self._peer_dir.bridge_id
        nonce = os.urandom(request.NONCE_BYTES)
        return request.sign(self._peer_dir.identity, bridge, operation, body, self._clock.now_ms() + offset, nonce)

    def _rejoin(self, transport: Transport) -> bool:
        """Give a restored relay this peer's `joined` entry, which no older peer need ever have seen."""
        peer_dir = self._peer_dir
        me = peer_dir.roster().members.get(peer_dir.peer_id)
        if me is None or peer_dir.ended:
            return False
        call = Call(
            roster=me.joined + 1,
            entries=tuple(peer_dir.journal.entries.raw(me.joined, 1)),
            locator=peer_dir.state.locator,
            proof=bytes.fromhex(peer_dir.state.admission_proof or "") or None,
        )
        try:
            request_unsigned(transport, "join", call.encode())
        except Refused:
            return False
        return True

    def _how_to_reconnect(self) -> str:
        if self._peer_dir.state.is_on_team_relay:
            return "Ask its operator. If it has moved or lost this bridge: agent-bridge host --relay URL"
        if self._peer_dir.is_host:
            return "Start it again: agent-bridge up (agent-bridge host also prints a new code)."
        resume = self._peer_dir.command("resume ADDRESS")
        return f"Have the host run `agent-bridge up` or `agent-bridge host`; if its address changed, run `{resume}`."
