"""The one object through which a peer talks to its relay."""

import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.errors import BridgeError, Unreachable
from agent_bridge.protocol.roster import Roster, entry_hash
from agent_bridge.protocol.wire import Call, Presence
from agent_bridge.states import Ending
from agent_bridge.system import sandbox
from agent_bridge.system.scheduling import Clock

from . import courier
from .deliveries import Deliveries
from .exchange import MOST_PAGES, Exchange
from .handlers import Handler
from .inbound import Inbound
from .outbound import SEND_SECONDS, Outbound
from .path import PathMemory, PollMode
from .presence import PresenceCache, Sighting
from .relay_client import RelayClient
from .subscription import Demand, Subscription
from .supervisor import Supervisor
from .transfers import LARGE_BYTES
from .transport import GLANCE_SECONDS, SYNC_SECONDS, Connector, Refused

_MOST_APPEND_TRIES = 10


class _LastTry(threading.local):
    failure: BridgeError | None = None


class SyncEngine:
    """Owns all traffic between one peer's journal and its relay. Any thread may call it.

    `sync`, `catch_up`, `flush` and `append` do one job in the caller's thread. `subscribe` keeps mail moving in the
    background. The journal is the only truth, so several processes may each have an engine for the same peer, and any
    of them may be killed at any moment. In a sandbox, the jobs are passed to a courier outside it.
    """

    def __init__(
        self,
        peer_dir: PeerDir,
        handlers: Sequence[Handler],
        connect: Connector,
        clock: Clock,
        address: Address | None = None,
    ) -> None:
        """`address` is another way to the same relay than the journal's, such as the host's own tunnel."""
        self.peer_dir = peer_dir
        self.presence = PresenceCache()
        self.deliveries = Deliveries(peer_dir)
        self.inbound = Inbound(peer_dir, self.deliveries, handlers)
        self.relay = RelayClient(peer_dir, connect, clock, address)
        self._last_try = _LastTry()
        self._clock = clock
        self._outbox = peer_dir.journal.outbox
        self._exchange = Exchange(peer_dir, self.relay, self.inbound, self.presence, clock)
        self._outbound = Outbound(peer_dir, self.relay, self._exchange, self.deliveries, clock)
        self._supervisor = Supervisor(peer_dir, self.relay, self._exchange, self._outbound, self.presence, clock)
        self.is_borrowed = False
        """It came from `for_command`, so its connection and its background jobs outlive its caller."""

    def for_command(self, peer_dir: PeerDir) -> "SyncEngine":
        """Return an engine that shares this one's connection and polls, for the same peer as one command opened it."""
        engine = copy.copy(self)
        engine.peer_dir = peer_dir
        engine.is_borrowed = True
        engine._last_try = _LastTry()
        engine._exchange = self._exchange.attended()
        engine._outbound = Outbound(peer_dir, self.relay, engine._exchange, self.deliveries, self._clock)
        return engine

    @property
    def last_failure(self) -> BridgeError | None:
        """Why the calling thread's last `try_sync` failed."""
        return self._last_try.failure

    def close(self) -> None:
        """Close the connection. The engine opens another if it is used again."""
        if not self.is_borrowed:
            self.relay.close()

    def subscribe(
        self, demand: Demand, *, presence: bool = False, changed: threading.Event | None = None
    ) -> Subscription:
        """Keep mail, and with `presence` the peers' presence, arriving until the result is closed."""
        if demand in (Demand.DAEMON, Demand.RING):
            self._exchange.is_unattended = True
        subscription = Subscription(
            self._supervisor, demand, wants_presence=presence, changed=changed or threading.Event()
        )
        self._supervisor.add(subscription)
        return subscription

    def sync(self, *, presence: bool = False, timeout: float = SYNC_SECONDS) -> None:
        """Fetch and acknowledge everything, and flush the outbox. A slow transfer is left to a poll that is open."""
        with self._forgetting_presence_on_failure():
            if self._left_to_the_courier():
                return
            for _ in range(MOST_PAGES):
                is_polled = self._supervisor.is_mail_polled() and not self.peer_dir.ended
                fetch = self._exchange.fetch_if_quick if is_polled else self._exchange.fetch
                if fetch(Call(fetch=True, presence=presence), timeout).more:
                    continue
                if not is_polled or self._outbox.due_bytes() < LARGE_BYTES:
                    self._flush_small()
                if not self._exchange.owes_report():
                    return

    def try_sync(self, *, presence: bool = False) -> bool:
        """Sync if the relay answers promptly, and return whether it did. This is for commands that work offline."""
        self._last_try.failure = None
        if not self._is_worth_asking():
            self.presence.forget()
            return False
        try:
            self.sync(presence=presence, timeout=self._glance_seconds())
        except BridgeError as error:
            self._last_try.failure = None if self.peer_dir.ended else error
            if isinstance(error, Unreachable) and self.peer_dir.relay_has_stopped():
                self.deliveries.abandon_relayed()
            return False
        return True

    def sign_off(self) -> None:
        """Sync a last time, for a process that is ending. A closed bridge's relay stays up until it has heard this."""
        self.try_sync()
        if self.peer_dir.ended is Ending.CLOSED:
            with suppress(BridgeError):
                self.report(self._glance_seconds())

    def catch_up(self, about: Sequence[str] = ()) -> None:
        """Fetch the whole roster and presence, and no more mail than comes quickly with them.

        `about` limits the presence to the peers with some ids or roles.
        """
        with self._forgetting_presence_on_failure():
            if self._left_to_the_courier():
                return
            for _ in range(MOST_PAGES):
                update = self._exchange.fetch_if_quick(Call(fetch=True, presence=True, about=tuple(about)))
                if update.length <= len(self.peer_dir.roster()):
                    break
        self.drain_if_ended()

    def glance_for_mail(self) -> None:
        """Fetch a page of mail if it comes promptly. A failure changes nothing, and a sandbox's courier has done it."""
        if not sandbox.blocks_network(self.peer_dir.context.env):
            with suppress(Unreachable):
                self._exchange.try_quick_fetch(Call(fetch=True), GLANCE_SECONDS)

    def is_caught_up(self) -> bool:
        """Tell whether a live poll, in any process, makes `catch_up` needless for the roster and the mail."""
        return self._supervisor.is_journal_live()

    def drain_if_ended(self) -> None:
        """On hearing of the end, fetch what remains, and tell the relay, which stays up until then."""
        if self.peer_dir.ended:
            with suppress(Unreachable):
                self.sync(timeout=self._glance_seconds())

    def flush(self, until: str | None = None, timeout: float | None = None) -> None:
        """Send what is due, the oldest first.

        If another caller is sending, leave it to that one, but wait for the message `until` to go. The default
        `timeout` for that allows for the message's size.
        """
        if not self._outbox.has_due() or self._left_to_the_courier():
            return
        if until is None:
            self._outbound.flush()
        else:
            self._outbound.flush_through(until, timeout)

    def flush_soon(self) -> None:
        """If this process holds the mail poll, have it send mail and receipts without waiting for its next look."""
        self._supervisor.look_for_work()

    def flush_all(self, timeout: float = SEND_SECONDS) -> None:
        """Return once nothing is due, whoever sends it. `timeout` limits each wait for another caller."""
        while not self.peer_dir.ended:
            pending = self._outbox.next_due()
            if pending is None:
                return
            self.flush(pending.sealed.id, timeout)

    def serve_sandbox(self) -> None:
        """Go to the relay for the sandboxed commands that have asked, as their courier."""

        def sync() -> list[Presence]:
            self.sync(presence=True)
            self.flush_all()
            return [sighting.presence for sighting in self.presence.everyone().values()]

        courier.answer(self.peer_dir, sync)

    def report(self, timeout: float = SYNC_SECONDS) -> None:
        """Tell the relay what has been stored and read, if a sender would gain by that."""
        self._exchange.report(timeout)

    def append(self, write: Callable[[Roster], bytes | None]) -> None:
        """Add an entry at the roster's head, writing it anew if another gets there first. `write` may return None."""
        for _ in range(_MOST_APPEND_TRIES):
            raw = write(self.peer_dir.roster())
            if raw is None:
                return
            try:
                self._exchange.call("append", Call(entries=(raw,)))
            except Refused as refusal:
                if refusal.code != "roster_fork":
                    raise
            if not self._has_entry(raw):
                self.catch_up()
            if self._has_entry(raw):
                return
            self.peer_dir.require_membership()
        raise self.relay.keeps_refusing("a roster entry")

    def _flush_small(self) -> None:
        """Send what is due. If the daemon is doing that just now, give it a moment, so that the caller sees it sent."""
        self._outbound.flush()
        if self._outbox.has_due() and self.peer_dir.has_daemon():
            try:
                self.flush_all(GLANCE_SECONDS)
            except Unreachable as error:
                if error.code != "relay_slow":
                    raise

    def _has_entry(self, raw: bytes) -> bool:
        return entry_hash(raw) in self.peer_dir.roster().numbers

    def _glance_seconds(self) -> float:
        """Return how long a prompt answer may take. A path on which no stream got through may be a slow one."""
        path = PathMemory(self.peer_dir).recall(self.relay.address)
        return GLANCE_SECONDS if path.mode is PollMode.STREAM else SYNC_SECONDS

    def _is_worth_asking(self) -> bool:
        """Once a peer is drained, only a closed bridge's relay has news, of mail that was still on its way."""
        if not self.peer_dir.state.is_drained:
            return True
        return self.peer_dir.ended is Ending.CLOSED and self._outbox.newest_relayed() is not None

    def _left_to_the_courier(self) -> bool:
        if not sandbox.blocks_network(self.peer_dir.context.env):
            return False
        asked_at = self._clock.monotonic()
        heard = courier.ask(self.peer_dir)
        self.presence.add(Sighting(presence, self._clock.now_ms(), asked_at) for presence in heard)
        return True

    @contextmanager
    def _forgetting_presence_on_failure(self) -> Iterator[None]:
        """Forget what is known of the peers if the relay is not heard, unless a live poll is keeping it fresh."""
        try:
            yield
        except BridgeError:
            if not self._supervisor.presence_status.is_live:
                self.presence.forget()
            raise
