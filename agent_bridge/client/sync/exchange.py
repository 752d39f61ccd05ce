"""One round with the relay: a request that carries this peer's reports, and an answer that goes into the journal."""

import copy
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.protocol import limits
from agent_bridge.protocol.wire import Ack, Call, Receipt, Update
from agent_bridge.states import Ending, MessageState, Way
from agent_bridge.system.scheduling import Clock

from .inbound import Inbound
from .presence import PresenceCache, Sighting
from .relay_client import RelayClient
from .transfers import LARGE_BYTES, SLOW_SECONDS, Meter, has_slow_download
from .transport import SYNC_SECONDS, ConnectionLost, Hangup, NoAnswer, Progress
from .upload import slow_link_seconds

# This bounds every loop that a hostile relay could otherwise keep going.
MOST_PAGES = 2000
# Receipts and stubs ride on the next request. Only this many are worth a request of their own.
_LAZY_ACKS = 100


class _TooSlow(Exception):
    """A page of mail is taking longer to come than its caller will wait."""


class Exchange:
    """Owns what this peer has yet to acknowledge. Any thread may call it.

    Acknowledgements are kept only in memory. If they are lost, the relay hands the same things over again.
    """

    def __init__(
        self, peer_dir: PeerDir, relay: RelayClient, inbound: Inbound, presence: PresenceCache, clock: Clock
    ) -> None:
        self._peer_dir = peer_dir
        self._journal = peer_dir.journal
        self._relay = relay
        self._inbound = inbound
        self._presence = presence
        self._clock = clock
        self._lock = threading.Lock()
        self._mail_acks: dict[str, str] = {}
        self._stub_acks: set[str] = set()
        self._seen_receipts: set[Receipt] = set()
        self._reported_roster_length = 0
        self.is_unattended = False
        """Its requests are the daemon's own, and are no sign of an agent or a person."""

    def attended(self) -> "Exchange":
        """Return an exchange for a command, which shares what this one has yet to acknowledge."""
        exchange = copy.copy(self)
        exchange.is_unattended = False
        return exchange

    def call(
        self,
        operation: str,
        call: Call,
        timeout: float = SYNC_SECONDS,
        progress: Progress | None = None,
    ) -> Update:
        """Make a request, and return its answer once that is in the journal."""
        call = self.with_reports(call)
        asked_at = self._clock.monotonic()
        update = self._relay.request(operation, call, timeout, progress=progress)
        self._absorb(call, update, None, as_of=asked_at)
        if operation != "append":
            self._mend_roster(call, update)
        return update

    def fetch(self, call: Call, timeout: float = SYNC_SECONDS) -> Update:
        """Make a `sync` that fetches mail. A proxy may say nothing until it has a whole page of it."""
        with closing(Meter(self._peer_dir, Way.DOWNLOAD)) as meter:
            try:
                return self.call("sync", call, timeout, progress=meter.note)
            except ConnectionLost:
                raise
            except NoAnswer:
                if not self._may_have_mail(timeout):
                    raise
            whole_page = slow_link_seconds(limits.PAGE_BYTES + limits.REQUEST_BYTES)
            return self.call("sync", call, whole_page, progress=meter.note)

    def fetch_if_quick(self, call: Call, timeout: float = SYNC_SECONDS) -> Update:
        """Like `fetch`, but if the mail is slow to come, leave it at the relay and get the rest of the answer."""
        update = self.try_quick_fetch(call, timeout)
        return self.call("sync", call._replace(fetch=False), timeout) if update is None else update

    def try_quick_fetch(self, call: Call, timeout: float) -> Update | None:
        """Like `fetch`, but return None if the mail is slow to come."""
        deadline = self._clock.monotonic() + SLOW_SECONDS

        def give_up_if_slow(done: int, size: int) -> None:
            if done < size and size >= LARGE_BYTES and self._clock.monotonic() > deadline:
                raise _TooSlow

        if not has_slow_download(self._peer_dir):
            try:
                return self.call("sync", call, timeout, progress=give_up_if_slow)
            except ConnectionLost:
                raise
            except (_TooSlow, NoAnswer):
                pass
        return None

    @contextmanager
    def poll(
        self, call: Call, hangup: Hangup, progress: Progress | None = None, silence: float | None = None
    ) -> Iterator[Iterator[Update | None]]:
        """Open a poll. Each update is in the journal by the time that it is yielded, and a heartbeat is None."""
        call = self.with_reports(call)
        with self._relay.poll(call, hangup, progress, silence) as updates:
            yield self._absorbed(call, updates)

    def owes_report(self) -> bool:
        """Tell whether a sender, or a relay that is waiting to stop, would gain by a request now."""
        if self._mail_acks or len(self._stub_acks) + len(self._seen_receipts) >= _LAZY_ACKS:
            return True
        if self._journal.inbox.unreported_reads(most=1):
            return True
        return self._peer_dir.ended is Ending.CLOSED and self._reported_roster_length < len(self._peer_dir.roster())

    def report(self, timeout: float = SYNC_SECONDS) -> None:
        for _ in range(MOST_PAGES):
            if not self.owes_report():
                return
            self.call("sync", Call(), timeout)

    def with_reports(self, call: Call) -> Call:
        """Add what every request carries: acknowledgements, and what lets the relay notice that it was restored."""
        read = self._journal.inbox.unreported_reads(limits.PAGE_ITEMS)
        with self._lock:
            acks = self._mail_acks | dict.fromkeys(self._stub_acks, "delivered") | dict.fromkeys(read, "read")
            seen = tuple(islice(self._seen_receipts, limits.PAGE_ITEMS))
        return call._replace(
            roster=len(self._peer_dir.roster()),
            acks=tuple(Ack(*ack) for ack in islice(acks.items(), limits.PAGE_ITEMS)),
            seen=seen,
            unattended=self.is_unattended and not call.listening,
            # A backup lacks the newest messages, so a relay that knows the newest knows them all.
            expects=None if self._peer_dir.ended else self._journal.outbox.newest_relayed(),
        )

    def complete(self, call: Call, update: Update, sent: str | None = None, *, as_of: float) -> None:
        """Take in the answer to a call that came from `with_reports`. `as_of` is as for a `Sighting`."""
        self._absorb(call, update, sent, as_of=as_of)
        self._mend_roster(call, update)

    def _absorbed(self, call: Call, updates: Iterator[Update | None]) -> Iterator[Update | None]:
        for update in updates:
            if update is not None:
                self.complete(call, update, as_of=self._clock.monotonic())
                # Only the first update answers the request's reports.
                call = Call(fetch=call.fetch)
            yield update

    def _absorb(self, call: Call, update: Update, sent: str | None, *, as_of: float) -> None:
        read = [ack.id for ack in call.acks if ack.state == MessageState.READ]
        acks = self._inbound.absorb(update, fetched=call.fetch, sent=sent, reported=read)
        self._journal.state.is_outage_reported = False
        self._presence.add(Sighting(presence, self._clock.now_ms(), as_of) for presence in update.presence)
        with self._lock:
            self._forget_reported(call)
            for item, ack in zip(update.mail, acks, strict=True):
                if item.envelope is None:
                    self._stub_acks.add(ack.id)
                else:
                    self._mail_acks[ack.id] = ack.state
            self._seen_receipts.update(one for one in update.receipts if one.state != MessageState.RELAYED)

    def _forget_reported(self, call: Call) -> None:
        self._reported_roster_length = max(self._reported_roster_length, call.roster)
        for ack in call.acks:
            self._mail_acks.pop(ack.id, None)
            self._stub_acks.discard(ack.id)
        self._seen_receipts.difference_update(call.seen)

    def _mend_roster(self, call: Call, update: Update) -> None:
        """Give a relay that was restored from a backup the entries that it lacks."""
        for start in range(update.length, call.roster, limits.PAGE_ITEMS):
            self.call("append", Call(entries=tuple(self._journal.entries.raw(start, limits.PAGE_ITEMS))))

    def _may_have_mail(self, timeout: float) -> bool:
        """Ask, in a request that is small whatever is waiting."""
        me = self._peer_dir.peer_id
        own = self.call("sync", Call(presence=True, about=(me,)), timeout).presence
        # An observer's copies are not counted in its presence.
        is_observer = any(member.observer and member.id == me for member in self._peer_dir.roster().present)
        return is_observer or any(presence.queued for presence in own)
