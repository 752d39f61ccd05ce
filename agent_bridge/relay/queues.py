"""One bridge's queues and receipts, for the length of one transaction."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from agent_bridge.protocol import limits
from agent_bridge.protocol.envelope import Header
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.wire import Ack, Item, Receipt, advances

from .store import COPIES, Delivery, Store, Usage

_ACK_STATES = ("delivered", "read", "failed")
# A quarter each, so that one sender cannot shut out the others.
_SENDER_SHARE = 4
_NOTHING = Usage(0, 0)


class Quota(NamedTuple):
    """The first two are for one peer's mail, and again for its copies as an observer. The rest are for a bridge."""

    messages: int = limits.QUEUE_MESSAGES
    size: int = limits.QUEUE_BYTES
    bridge_size: int = 4 * limits.QUEUE_BYTES
    records: int = 2_000_000
    entries: int = 10_000
    bridges: int = 100_000

    def admits(self, used: Usage, size: int, share: int = 1) -> bool:
        return used.messages < self.messages // share and used.size + size <= self.size // share

    def fullness(self, by_sender: Collection[Usage]) -> int:
        """Per cent of whichever limit is nearest."""
        shares = [(_total(by_sender), 1), *((used, _SENDER_SHARE) for used in by_sender)]
        return max(100 * n * max(u.messages * self.size, u.size * self.messages) for u, n in shares) // (
            self.messages * self.size
        )


def over_quota() -> Invalid:
    return Invalid("quota", "This bridge, or the relay, is at a limit that its operator set.")


def mail_usage(store: Store, bridge: str, peer: str) -> dict[str, Usage]:
    return {account: used for account, used in store.usage(bridge, peer).items() if account != COPIES}


def _total(parts: Collection[Usage]) -> Usage:
    return Usage(sum(used.messages for used in parts), sum(used.size for used in parts))


class Queues:
    def __init__(self, store: Store, bridge: str, quota: Quota, now_us: int) -> None:
        self._store, self._bridge, self._quota, self._now_us = store, bridge, quota, now_us
        self.now = now_us // 1000
        self.to_wake: set[str] = set()
        self.presence_changed = False

    def next_seq(self) -> int:
        return self._store.next_seq(self._bridge, self._now_us)

    def accept(self, header: Header, envelope: bytes, wraps: Mapping[str, bytes]) -> int:
        size, held = len(envelope), self._store.holding(self._bridge)
        if held.records >= self._quota.records:
            raise over_quota()
        fits = held.size + size <= self._quota.bridge_size
        deliveries = {
            peer: Delivery(wraps[peer], header.sender)
            for peer in header.to
            if fits and self._has_room(peer, header.sender, size)
        }
        for observer in header.observers if fits else ():
            self._make_room(observer, size)
            deliveries[observer] = Delivery(wraps[observer], COPIES)
        item = Item(header.id, self.next_seq(), envelope)
        self._store.add_message(self._bridge, header.sender, item, deliveries, self.now)
        for peer in header.to:
            if peer in deliveries:
                self._store.set_receipt(self._bridge, Receipt(header.id, peer, "relayed"), header.sender, None)
            else:
                failure = Receipt(header.id, peer, "failed", "queue_full")
                self._store.set_receipt(self._bridge, failure, header.sender, self.next_seq())
        self.to_wake.update(deliveries, [header.sender])
        return item.seq

    def acknowledge(self, peer: str, ack: Ack) -> bool:
        """Returns whether this is the first word that the peer's agent has read it."""
        if ack.state not in _ACK_STATES:
            return False
        reason = "unreadable" if ack.state == "failed" else None
        is_news = self._settle(Receipt(ack.id, peer, ack.state, reason))
        # A peer also wakes for what it has derived from hidden mail, under ids of its own.
        return ack.state == "read" and (is_news or self._store.seq_of(self._bridge, ack.id) is None)

    def empty(self, peer: str) -> None:
        """For a peer that has gone."""
        for message in self._store.queued_ids(self._bridge, peer):
            self._settle(Receipt(message, peer, "failed", "gone"))

    def _settle(self, receipt: Receipt) -> bool:
        self._store.dequeue(self._bridge, receipt.peer, receipt.id, self.now)
        known = self._store.receipt(self._bridge, receipt.id, receipt.peer)
        if known is None or not advances(known[0].state, receipt.state):
            return False
        self._store.set_receipt(self._bridge, receipt, known[1], self.next_seq())
        self.to_wake.add(known[1])
        return True

    def _has_room(self, peer: str, sender: str, size: int) -> bool:
        usage, admits = mail_usage(self._store, self._bridge, peer), self._quota.admits
        return admits(_total(usage.values()), size) and admits(usage.get(sender, _NOTHING), size, _SENDER_SHARE)

    def _make_room(self, observer: str, size: int) -> None:
        store, bridge = self._store, self._bridge
        while not self._quota.admits(store.usage(bridge, observer).get(COPIES, _NOTHING), size):
            oldest = store.oldest_copy(bridge, observer)
            if oldest is None:
                return
            store.dequeue(bridge, observer, oldest, self.now)
            activity = store.activity(bridge, observer)
            store.set_activity(bridge, observer, activity._replace(dropped=activity.dropped + 1))
