"""Moving envelopes between the journal and the relay. Threads and processes may all do it at once."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import islice
from typing import TypeVar

from agent_bridge.protocol import envelope, limits, request
from agent_bridge.protocol.address import Address
from agent_bridge.protocol.errors import BridgeError, Unreachable
from agent_bridge.protocol.roster import Roster, entry_hash
from agent_bridge.protocol.wire import Ack, Call, Presence, Receipt, Update
from agent_bridge.system import clock, sandbox
from agent_bridge.system.locks import Lock

from . import ring_link
from .folder import Home
from .intake import Intake
from .outbox import UPLOAD_BREAKS, Outbox, Pending
from .schema import TEAM_RELAY
from .transport import ConnectionLost, Hangup, NoAnswer, Refused, Transport
from .upload import slow_link_seconds, upload

T = TypeVar("T")

SYNC_SECONDS = 10
# For commands that work offline, and should not keep anyone waiting to find out that they are.
GLANCE_SECONDS = 3
# The time for a relay on a slow disk to store the largest envelope.
_SEND_SECONDS = 30
# Receipts and stubs ride on the next request. Only this many are worth a request of their own.
_LAZY_ACKS = 100
# Bounds every loop that a hostile relay could otherwise keep going.
_MOST_PAGES = 2000
_MOST_TRIES = 10
# No proxy balks at less than this.
_LARGE_BYTES = 64 * limits.KIB
_LARGE_TRIES = 3
# How far ahead a slow upload may be dated. It is within what a relay allows, should the upload be quick this time.
_LONGEST_LEAD_MS = limits.CLOCK_SKEW_MS - limits.MINUTE_MS


class Courier:
    def __init__(self, home: Home, address: Address | None = None) -> None:
        """`address` is another way to the same relay than the journal's, such as the host's own tunnel."""
        self.home = home
        self._address = address
        self.journal = home.journal
        self.outbox = Outbox(home)
        self.intake = Intake(home, self.outbox)
        self.presence: dict[str, Presence] = {}
        self.heard_at: dict[str, int] = {}
        """When each of those came, which is what its ages count back from."""
        self.failure: BridgeError | None = None
        """Why the last `try_sync` failed."""
        self._transport: Transport | None = None
        self._lock = threading.Lock()
        # If these are lost, the relay hands the same things over again, and they are acknowledged then.
        self._mail_acks: dict[str, str] = {}
        self._stub_acks: set[str] = set()
        self._seen: set[Receipt] = set()
        self._told_roster = 0

    def close(self) -> None:
        if self._transport:
            self._transport.close()
            self._transport = None

    def transport(self) -> Transport:
        """For the journal's address, which another process may have changed."""
        address = self._address or self.home.address
        with self._lock:
            if self._transport is None or self._transport.address != address:
                self._transport = self.transport_to(address)
            return self._transport

    def transport_to(self, address: Address) -> Transport:
        if sandbox.blocks_network():
            raise ring_link.sandboxed(self.home)
        return Transport(address, self._how_to_reconnect)

    def sync(self, *, presence: bool = False, timeout: float = SYNC_SECONDS) -> None:
        """Fetch and acknowledge everything, and flush the outbox."""
        if self._left_to_the_ring():
            return
        for _ in range(_MOST_PAGES):
            update = self._fetch(Call(fetch=True, presence=presence), timeout)
            if not update.more:
                self.flush()
                if not self.owes_report():
                    return

    def try_sync(self, *, presence: bool = False) -> bool:
        """For commands that work offline."""
        self.failure = None
        # A closed bridge's relay is worth asking only about mail that was still on its way.
        if self.journal.get("drained") and not (self.home.ended == "closed" and self.outbox.newest_relayed()):
            return False
        try:
            self.sync(presence=presence, timeout=GLANCE_SECONDS)
        except BridgeError as error:
            self.failure = None if self.home.ended else error
            if isinstance(error, Unreachable) and self.home.relay_has_stopped():
                self.outbox.abandon_relayed()
            return False
        return True

    def catch_up(self, about: Sequence[str] = ()) -> None:
        """The whole roster, and no more mail than comes with it. `about` limits the presence to some ids or roles."""
        if self._left_to_the_ring():
            return
        for _ in range(_MOST_PAGES):
            if self._fetch(Call(fetch=True, presence=True, about=tuple(about))).length <= len(self.home.roster()):
                break
        self.wind_up()

    def wind_up(self) -> None:
        """On hearing of the end: fetch what remains, and tell the relay, which stays up until then."""
        if self.home.ended:
            with suppress(Unreachable):
                self.sync(timeout=GLANCE_SECONDS)

    def owes_report(self) -> bool:
        """Whether a sender, or a relay that is waiting to stop, would gain by a request now."""
        return bool(
            self._mail_acks
            or len(self._stub_acks) + len(self._seen) >= _LAZY_ACKS
            or self.journal.db.row("SELECT 1 FROM messages WHERE report_due LIMIT 1")
            or (self.home.ended == "closed" and self._told_roster < len(self.home.roster()))
        )

    def report(self, timeout: float = SYNC_SECONDS) -> None:
        for _ in range(_MOST_PAGES):
            if not self.owes_report():
                return
            self.call("sync", Call(), timeout)

    def flush(self, until: str | None = None, timeout: float | None = None) -> None:
        """Send what is due, oldest first.

        If another process is at it, leave it to that one, but wait for the message `until` to go. The default
        `timeout` for that allows for the message's own size.
        """
        if self.outbox.has_due() and self._left_to_the_ring():
            return
        if timeout is None:
            timeout = _SEND_SECONDS + (slow_link_seconds(self.outbox.size_of(until)) if until else 0)
        lock = Lock(self.home.path / "outbox.lock")
        deadline = time.monotonic() + timeout
        while self.outbox.is_due(until) if until else self.outbox.has_due():
            if self.home.ended:
                return
            if lock.acquire(patience=0.05):
                try:
                    self._send_due()
                finally:
                    lock.release()
            elif not until:
                return
            elif time.monotonic() > deadline:
                fix = f"Let it finish. See what is unsent: {self.home.command('status')}"
                raise Unreachable("relay_slow", "Another process is still sending this peer's mail to the relay.", fix)

    def flush_all(self, timeout: float = _SEND_SECONDS) -> None:
        """Returns once nothing is due, whichever process sends it. `timeout` limits each wait for another process."""
        while not self.home.ended and (pending := self.outbox.next_due()):
            self.flush(pending.sealed.id, timeout)

    def append(self, write: Callable[[Roster], bytes | None]) -> None:
        """Add an entry at the roster's head, writing it anew if another gets there first."""
        for _ in range(_MOST_TRIES):
            raw = write(self.home.roster())
            if raw is None:
                return
            try:
                self.call("append", Call(entries=(raw,)))
            except Refused as refusal:
                if refusal.code != "roster_fork":
                    raise
            if entry_hash(raw) not in self.home.roster().numbers:
                self.catch_up()
            if entry_hash(raw) in self.home.roster().numbers:
                return
            self.home.require_membership()
        raise self._stubborn("a roster entry")

    def call(self, operation: str, call: Call, timeout: float = SYNC_SECONDS, sent: str | None = None) -> Update:
        call = self._with_reports(call)
        update = self.ask(self.transport(), operation, call, timeout)
        self._absorb(call, update, sent)
        if operation != "append":
            self._mend(call, update)
        return update

    def ask(self, transport: Transport, operation: str, call: Call, timeout: float = SYNC_SECONDS) -> Update:
        """One signed request, of which the journal takes no notice."""
        body = call.encode()

        def attempt(headers: dict[str, str]) -> Update:
            return transport.call_once(operation, body, headers, timeout)

        # Every operation is safe to repeat, under a new signature.
        with suppress(ConnectionLost):
            return self._signed(transport, operation, body, attempt)
        return self._signed(transport, operation, body, attempt)

    @contextmanager
    def poll(self, *, listening: bool, hangup: Hangup, watch: bool = False) -> Iterator[Iterator[Update]]:
        """Entered once the relay has answered. Each update is in the journal by the time it is yielded."""
        call = self._with_reports(Call(fetch=not watch, listening=listening, watch=watch))
        body, transport = call.encode(), self.transport()

        def absorbed(updates: Iterator[Update]) -> Iterator[Update]:
            reported = call
            for update in updates:
                self._absorb(reported, update)
                self._mend(reported, update)
                reported = Call(fetch=call.fetch)
                yield update

        with ExitStack() as stack:
            yield absorbed(
                self._signed(transport, "poll", body, lambda h: stack.enter_context(transport.stream(body, h, hangup)))
            )

    def _fetch(self, call: Call, timeout: float = SYNC_SECONDS) -> Update:
        """Make a `sync` that fetches mail. A proxy may say nothing until it has a whole page of it."""
        try:
            return self.call("sync", call, timeout)
        except ConnectionLost:
            raise
        except NoAnswer:
            own = self.call("sync", Call(presence=True, about=(self.home.peer_id,)), timeout).presence
            # An observer's copies are not counted in its presence.
            if not any(presence.queued for presence in own) and not self._is_observer():
                raise
        return self.call("sync", call, slow_link_seconds(limits.PAGE_BYTES + limits.REQUEST_BYTES))

    def _is_observer(self) -> bool:
        return any(member.observer and member.id == self.home.peer_id for member in self.home.roster().present)

    def _left_to_the_ring(self) -> bool:
        if not sandbox.blocks_network():
            return False
        self.presence.update((presence.peer, presence) for presence in ring_link.ask(self.home))
        return True

    def _signed(self, transport: Transport, operation: str, body: bytes, attempt: Callable[[dict[str, str]], T]) -> T:
        def headers(offset: int) -> dict[str, str]:
            bridge, nonce = self.home.roster().bridge_id, os.urandom(request.NONCE_BYTES)
            return request.sign(self.home.identity, bridge, operation, body, clock.now_ms() + offset, nonce)

        offset = self.journal.clock_offset()
        lead = 0
        started = time.monotonic()
        try:
            return attempt(headers(offset))
        except Refused as refusal:
            if refusal.code == "clock" and refusal.relay_time is not None:
                offset = refusal.relay_time - clock.now_ms()
                # An older relay makes no allowance for the time that an upload spends in a buffering proxy.
                lead = min(int(1000 * (time.monotonic() - started)), _LONGEST_LEAD_MS)
            elif refusal.code == "replayed":
                # A load balancer has repeated the request at another relay process.
                pass
            elif not (refusal.code == "unknown_peer" and self._rejoin(transport)):
                raise
        result = attempt(headers(offset + lead))
        self.journal.set("clock_offset", offset)
        return result

    def _rejoin(self, transport: Transport) -> bool:
        """A restored relay may lack this peer's `joined` entry, and no older peer need ever have seen it."""
        journal, me = self.journal, self.home.roster().members.get(self.home.peer_id)
        if me is None or self.home.ended:
            return False
        entry, proof = tuple(journal.entries(me.joined, 1)), bytes.fromhex(journal.get("admission") or "")
        call = Call(me.joined + 1, entries=entry, locator=journal.get("locator"), proof=proof or None)
        with suppress(Refused):
            transport.call("join", call.encode(), {}, SYNC_SECONDS)
            return True
        return False

    def _with_reports(self, call: Call) -> Call:
        read = self.journal.db.column("SELECT id FROM messages WHERE report_due LIMIT ?", limits.PAGE_ITEMS)
        with self._lock:
            acks = self._mail_acks | dict.fromkeys(self._stub_acks, "delivered") | dict.fromkeys(read, "read")
            seen = tuple(islice(self._seen, limits.PAGE_ITEMS))
        return call._replace(
            roster=len(self.home.roster()),
            acks=tuple(Ack(*ack) for ack in islice(acks.items(), limits.PAGE_ITEMS)),
            seen=seen,
            expects=None if self.home.ended else self.outbox.newest_relayed(),
        )

    def _absorb(self, call: Call, update: Update, sent: str | None = None) -> None:
        journal = self.journal
        acks = self.intake.absorb(update, fetched=call.fetch, sent=sent)
        if read := [ack.id for ack in call.acks if ack.state == "read"]:
            with journal.db.transaction():
                for message_id in read:
                    journal.db.run("UPDATE messages SET report_due = 0 WHERE id = ? AND report_due", message_id)
        journal.set("outage_reported", None)
        with self._lock:
            self._told_roster = max(self._told_roster, call.roster)
            for ack in call.acks:
                self._mail_acks.pop(ack.id, None)
                self._stub_acks.discard(ack.id)
            self._seen.difference_update(call.seen)
            for item, ack in zip(update.mail, acks, strict=True):
                if item.envelope is None:
                    self._stub_acks.add(ack.id)
                else:
                    self._mail_acks[ack.id] = ack.state
            self._seen.update(receipt for receipt in update.receipts if receipt.state != "relayed")
            self.presence.update((presence.peer, presence) for presence in update.presence)
            self.heard_at.update((presence.peer, clock.now_ms()) for presence in update.presence)

    def _mend(self, call: Call, update: Update) -> None:
        """Give a relay that was restored from a backup the entries that it lacks."""
        for start in range(update.length, call.roster, limits.PAGE_ITEMS):
            self.call("append", Call(entries=tuple(self.journal.entries(start, limits.PAGE_ITEMS))))

    def _send_due(self) -> None:
        tries: dict[str, int] = {}
        while not self.home.ended and (pending := self.outbox.next_due()):
            tries[pending.sealed.id] = tries.get(pending.sealed.id, 0) + 1
            if tries[pending.sealed.id] > _MOST_TRIES:
                raise self._stubborn("a message")
            self._send(pending, tries[pending.sealed.id])

    def _send(self, pending: Pending, attempt: int) -> None:
        """It stays due if the roster has moved on, and the next try addresses it afresh."""
        message_id = pending.sealed.id
        is_large = len(pending.sealed.ciphertext) >= _LARGE_BYTES
        # An earlier try, by any process, may have arrived without an answer.
        if is_large and self._is_settled(message_id):
            return
        roster = self.home.roster()
        to = [peer for peer in pending.to if roster.is_present(peer)]
        if len(to) < len(pending.to):
            self.outbox.fail(message_id, "gone", [peer for peer in pending.to if peer not in to])
        if not self.outbox.may_be_read_by(message_id, roster.observers(self.home.peer_id, to)):
            self.outbox.fail(message_id, "new_observer")
        if not self.outbox.is_due(message_id):
            return
        sealed, wraps = envelope.address(pending.sealed, self.home.identity, roster, to)
        call = Call(envelope=sealed, wraps=wraps)
        try:
            if is_large:
                self._upload(call, message_id)
            else:
                self.call("send", call, _SEND_SECONDS, sent=message_id)
        except Unreachable as error:
            # What would be refused for ever must not hold up everything behind it.
            if error.code in ("proxy_limit", "too_large", "malformed", "needs_upgrade"):
                self.outbox.fail(message_id, error.code)
            elif isinstance(error, Refused) or not is_large:
                raise
            # Some proxies hang up on a large request. If this small one fails too, it is a plain outage.
            elif not self._is_settled(message_id) and attempt >= _LARGE_TRIES:
                self.outbox.fail(message_id, UPLOAD_BREAKS)

    def _upload(self, call: Call, message_id: str) -> None:
        """Send a large envelope once, and wait for as long as a slow link needs."""
        call = self._with_reports(call)
        body = call.encode()
        timeout = _SEND_SECONDS + request.transfer_seconds(len(body))
        transport = self.transport()

        def attempt(headers: dict[str, str], hangup: Hangup) -> Update:
            with closing(self.transport_to(transport.address)) as unused:
                return unused.call_once("send", body, headers, timeout, hangup)

        def signed_request(hangup: Hangup) -> Update:
            return self._signed(transport, "send", body, lambda headers: attempt(headers, hangup))

        update = upload(signed_request, len(body), lambda: self._is_settled(message_id))
        if update:
            self._absorb(call, update, message_id)
            self._mend(call, update)

    def _is_settled(self, message_id: str) -> bool:
        """Ask the relay whether it has a message, record the answer, and return whether no upload is needed."""
        call = self._with_reports(Call())._replace(expects=message_id)
        update = self.ask(self.transport(), "sync", call)
        # `forgotten` is about this one message here, and is no sign of a restore.
        self._absorb(call, update._replace(forgotten=False))
        self._mend(call, update)
        if not update.forgotten:
            self._fetch_stub(message_id)
        return not self.outbox.is_due(message_id)

    def _fetch_stub(self, message_id: str) -> None:
        """Learn the seq and the receipts of a message that the relay has."""
        for _ in range(_MOST_PAGES):
            if not self.outbox.is_due(message_id) or not self._fetch(Call(fetch=True)).more:
                return

    def no_answer(self) -> Unreachable:
        text = f"The relay at {self.home.address} is unreachable (no answer in time)."
        return Unreachable("relay_unreachable", text, self._how_to_reconnect())

    def _stubborn(self, what: str) -> Unreachable:
        text = f"The relay at {self.home.address} keeps refusing {what}."
        return Unreachable("relay_refuses", text, self._how_to_reconnect())

    def _how_to_reconnect(self) -> str:
        if self.journal.get(TEAM_RELAY):
            return "Ask its operator. If it has moved or lost this bridge: agent-bridge host --relay URL"
        if self.home.is_host:
            return "Start it again: agent-bridge host"
        resume = self.home.command("resume ADDRESS")
        return f"Have the host run `agent-bridge host`; if its address changed, run `{resume}`."
