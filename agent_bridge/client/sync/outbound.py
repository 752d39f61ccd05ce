"""Handing this peer's queued messages to the relay, the oldest first."""

import threading
import time
from collections import Counter
from functools import partial

from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.tables.outbox import Pending
from agent_bridge.protocol import envelope, request
from agent_bridge.protocol.errors import Unreachable
from agent_bridge.protocol.roster import Roster
from agent_bridge.protocol.wire import Call
from agent_bridge.system.locks import Lock
from agent_bridge.system.scheduling import Clock

from .deliveries import UPLOAD_BREAKS, Deliveries
from .exchange import MOST_PAGES, Exchange
from .relay_client import RelayClient
from .transfers import LARGE_BYTES
from .transport import Refused
from .upload import slow_link_seconds, upload

# This is the time for a relay on a slow disk to store the largest envelope.
SEND_SECONDS = 30
_MOST_TRIES = 10
_LARGE_TRIES = 3
_LOCK_SECONDS = 0.05
_REST_SECONDS_PER_THREAD = 0.01
# A message that is refused with one of these would be refused for ever, and must not hold up those behind it.
_FINAL_REFUSALS = ("proxy_limit", "too_large", "malformed", "needs_upgrade")


class Outbound:
    """Sends what is due. Any thread or process may call it: `outbox.lock` lets one at a time, which keeps the order."""

    def __init__(
        self, peer_dir: PeerDir, relay: RelayClient, exchange: Exchange, deliveries: Deliveries, clock: Clock
    ) -> None:
        self._peer_dir = peer_dir
        self._outbox = peer_dir.journal.outbox
        self._relay = relay
        self._exchange = exchange
        self._deliveries = deliveries
        self._clock = clock
        self._waiting_threads: set[int] = set()

    def flush(self) -> None:
        """Send what is due, or leave it to another caller that is sending."""
        while self._outbox.has_due() and not self._peer_dir.ended:
            if not self._send_if_free():
                return

    def flush_through(self, message_id: str, timeout: float | None = None) -> None:
        """Return once one message is no longer due, whoever sends it. `timeout` limits the wait for another caller."""
        is_default = timeout is None
        if timeout is None:
            timeout = SEND_SECONDS + slow_link_seconds(self._outbox.size_of(message_id))
        since = self._clock.monotonic()
        first_in_queue = None
        while self._outbox.is_due(message_id) and not self._peer_dir.ended:
            if self._send_if_free():
                continue
            # A long queue that is moving is no outage, whichever process moves it.
            if is_default and (first := self._outbox.next_due_id()) != first_in_queue:
                first_in_queue = first
                since = self._clock.monotonic()
            if self._clock.monotonic() > since + timeout:
                fix = f"Let it finish. See what is unsent: {self._peer_dir.command('status')}"
                raise Unreachable("relay_slow", "Another process is still sending this peer's mail to the relay.", fix)
            self._rest()

    def _rest(self) -> None:
        """Sleep for longer the more threads are waiting, or hundreds of them would starve the one that is sending."""
        thread = threading.get_ident()
        others = len(self._waiting_threads)
        self._waiting_threads.add(thread)
        time.sleep(_REST_SECONDS_PER_THREAD * (others + 1))
        self._waiting_threads.discard(thread)

    def _send_if_free(self) -> bool:
        """Send all that is due. Returns False if another caller is doing so."""
        lock = Lock(self._peer_dir.path / "outbox.lock")
        if not lock.acquire(_LOCK_SECONDS):
            return False
        try:
            self._send_due()
        finally:
            lock.release()
        return True

    def _send_due(self) -> None:
        tries = Counter[str]()
        while not self._peer_dir.ended:
            pending = self._outbox.next_due()
            if pending is None:
                return
            tries[pending.sealed.id] += 1
            if tries[pending.sealed.id] > _MOST_TRIES:
                raise self._relay.keeps_refusing("a message")
            self._send(pending, tries[pending.sealed.id])

    def _send(self, pending: Pending, attempt: int) -> None:
        """Try once. The message stays due if the roster has moved on, and the next try addresses it afresh."""
        message_id = pending.sealed.id
        is_large = len(pending.sealed.ciphertext) >= LARGE_BYTES
        # An earlier upload, by any process, may have arrived without an answer.
        if is_large and self._is_settled(message_id):
            return
        roster = self._peer_dir.roster()
        to = self._remaining_recipients(pending, roster)
        with self._peer_dir.journal.snapshot():
            # Word of a restore may have made older messages due since. The call would not name them, and so overtake.
            if self._outbox.next_due_id() != message_id:
                return
            # This peer's own presence shows whether the relay has mail that its poll has not brought.
            call = self._exchange.with_reports(Call(presence=True, about=(self._peer_dir.peer_id,)))
        sealed, wraps = envelope.address(pending.sealed, self._peer_dir.identity, roster, to)
        call = call._replace(envelope=sealed, wraps=wraps)
        try:
            if is_large:
                self._upload(call, message_id)
            else:
                self._post(call, message_id)
        except Unreachable as error:
            if error.code in _FINAL_REFUSALS:
                self._deliveries.fail(message_id, error.code)
            elif isinstance(error, Refused) or not is_large:
                raise
            # Some proxies hang up on a large request. If the small one in `_is_settled` fails too, it is an outage.
            elif not self._is_settled(message_id) and attempt >= _LARGE_TRIES:
                self._deliveries.fail(message_id, UPLOAD_BREAKS)

    def _remaining_recipients(self, pending: Pending, roster: Roster) -> list[str]:
        """Return who is still in the bridge. The message fails for the rest, and for all if its approval has lapsed."""
        to = [peer for peer in pending.to if roster.is_present(peer)]
        if gone := [peer for peer in pending.to if peer not in to]:
            self._deliveries.fail(pending.sealed.id, "gone", gone)
        observers = set(roster.observers(self._peer_dir.peer_id, to))
        if pending.approved_readers is not None and not observers.issubset(pending.approved_readers):
            self._deliveries.fail(pending.sealed.id, "new_observer")
        return to

    def _post(self, call: Call, message_id: str) -> None:
        asked_at = self._clock.monotonic()
        update = self._relay.request("send", call, SEND_SECONDS)
        self._exchange.complete(call, update, message_id, as_of=asked_at)

    def _upload(self, call: Call, message_id: str) -> None:
        """Send a large envelope once, and wait for as long as a slow link needs."""
        body = call.encode()
        timeout = SEND_SECONDS + request.transfer_seconds(len(body))
        asked_at = self._clock.monotonic()
        update = upload(partial(self._relay.upload, body, timeout), len(body), partial(self._is_settled, message_id))
        if update:
            self._exchange.complete(call, update, message_id, as_of=asked_at)

    def _is_settled(self, message_id: str) -> bool:
        """Ask the relay whether it has a message, record the answer, and return whether no upload is needed."""
        call = self._exchange.with_reports(Call())._replace(expects=message_id)
        asked_at = self._clock.monotonic()
        update = self._relay.request("sync", call)
        # `forgotten` is about this one message here, and is no sign of a restore.
        self._exchange.complete(call, update._replace(forgotten=False), as_of=asked_at)
        if not update.forgotten:
            self._fetch_stub(message_id)
        return not self._outbox.is_due(message_id)

    def _fetch_stub(self, message_id: str) -> None:
        """Learn the seq and the receipts of a message that the relay has."""
        for _ in range(MOST_PAGES):
            if not self._outbox.is_due(message_id) or not self._exchange.fetch(Call(fetch=True)).more:
                return
