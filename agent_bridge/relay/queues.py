"""One bridge's queues and receipts, for the length of one transaction."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from agent_bridge.protocol import limits
from agent_bridge.protocol.envelope import Header
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.wire import Ack, Item, Receipt, advances

from .store import COPIES, Delivery, Store, Usage

_ACK_STATES = ("delivered", "read", "failed")
# Each sender may fill a quarter of a queue, so that one cannot shut out the others.
_SENDER_SHARE = 4
_NOTHING = Usage(0, 0)


class Quota(NamedTuple):
    """The limits that a relay's operator sets.

    `messages` and `size` bound one peer's waiting mail, and again its copies as an observer. `bridge_size`, `records`
    and `entries` bound one bridge's waiting mail, remembered message ids and roster. `bridges` bounds the relay.
    """

    messages: int = limits.QUEUE_MESSAGES
    size: int = limits.QUEUE_BYTES
    bridge_size: int = 4 * limits.QUEUE_BYTES
    records: int = 2_000_000
    entries: int = 10_000
    bridges: int = 100_000

    def admits(self, used: Usage, size: int, share: int = 1) -> bool:
        """Return whether one more message of `size` bytes fits, within the limits divided by `share`."""
        return used.messages < self.messages // share and used.size + size <= self.size // share

    def fullness(self, by_sender: Collection[Usage]) -> int:
        """Return how full a queue is, in per cent of whichever limit is nearest."""
        whole_queue = self._percent(_total(by_sender), 1)
        senders = [self._percent(used, _SENDER_SHARE) for used in by_sender]
        return max([whole_queue, *senders])

    def _percent(self, used: Usage, share: int) -> int:
        by_count = 100 * share * used.messages // self.messages
        by_size = 100 * share * used.size // self.size
        return max(by_count, by_size)


def over_quota() -> Invalid:
    return Invalid("quota", "This bridge, or the relay, is at a limit that its operator set.")


def mail_usage(store: Store, bridge: str, peer: str) -> dict[str, Usage]:
    """Return what each sender has in a peer's queue, leaving out the copies that it gets as an observer."""
    return {account: used for account, used in store.usage(bridge, peer).items() if account != COPIES}


def _total(parts: Collection[Usage]) -> Usage:
    messages = 0
    size = 0
    for used in parts:
        messages += used.messages
        size += used.size
    return Usage(messages, size)


class Queues:
    """Applies the quotas and the rules for receipts to one bridge, and collects whom to wake after the commit.

    It lives for one transaction, and only that transaction's thread may call it.
    """

    def __init__(self, store: Store, bridge: str, quota: Quota, now_us: int) -> None:
        self._store = store
        self._bridge = bridge
        self._quota = quota
        self._now_us = now_us
        self.now = now_us // 1000
        self.to_wake: set[str] = set()
        self.presence_changed = False

    def next_seq(self) -> int:
        return self._store.next_seq(self._bridge, self._now_us)

    def accept(self, header: Header, envelope: bytes, wraps: Mapping[str, bytes]) -> int:
        """Queue a message for each recipient that has room, write its receipts, and return its seq."""
        holding = self._store.holding(self._bridge)
        if holding.records >= self._quota.records:
            raise over_quota()
        size = len(envelope)
        deliveries: dict[str, Delivery] = {}
        if holding.size + size <= self._quota.bridge_size:
            for peer in header.to:
                if self._has_room(peer, header.sender, size):
                    deliveries[peer] = Delivery(wraps[peer], header.sender)
            for observer in header.observers:
                self._drop_oldest_copies(observer, size)
                deliveries[observer] = Delivery(wraps[observer], COPIES)
        item = Item(header.id, self.next_seq(), envelope)
        self._store.add_message(self._bridge, header.sender, item, deliveries, self.now)
        for peer in header.to:
            if peer in deliveries:
                self._store.set_receipt(self._bridge, Receipt(header.id, peer, "relayed"), header.sender, None)
            else:
                failure = Receipt(header.id, peer, "failed", "queue_full")
                self._store.set_receipt(self._bridge, failure, header.sender, self.next_seq())
                self.to_wake.add(header.sender)
        # The reply tells the sender all that its stub would, so the stub waits for the sender's next news.
        self.to_wake.update(deliveries)
        return item.seq

    def acknowledge(self, peer: str, ack: Ack) -> bool:
        """Apply a peer's acknowledgement, and return whether it is the first word that its agent read the message."""
        if ack.state not in _ACK_STATES:
            return False
        reason = "unreadable" if ack.state == "failed" else None
        is_news = self._settle(Receipt(ack.id, peer, ack.state, reason))
        # A peer also wakes for what it has derived from hidden mail, under ids of its own.
        return ack.state == "read" and (is_news or self._store.seq_of(self._bridge, ack.id) is None)

    def fail_all(self, peer: str) -> None:
        """Fail every message that waits for a peer that has gone."""
        for message in self._store.queued_ids(self._bridge, peer):
            self._settle(Receipt(message, peer, "failed", "gone"))

    def _settle(self, receipt: Receipt) -> bool:
        """Take a message off the peer's queue, and return whether the receipt is news for its sender."""
        self._store.dequeue(self._bridge, receipt.peer, receipt.id, self.now)
        stored = self._store.receipt(self._bridge, receipt.id, receipt.peer)
        if stored is None:
            return False
        previous, sender = stored
        if not advances(previous.state, receipt.state):
            return False
        self._store.set_receipt(self._bridge, receipt, sender, self.next_seq())
        self.to_wake.add(sender)
        return True

    def _has_room(self, peer: str, sender: str, size: int) -> bool:
        by_sender = mail_usage(self._store, self._bridge, peer)
        if not self._quota.admits(_total(by_sender.values()), size):
            return False
        return self._quota.admits(by_sender.get(sender, _NOTHING), size, _SENDER_SHARE)

    def _drop_oldest_copies(self, observer: str, size: int) -> None:
        """Make room for a copy of `size` bytes, so that an absent observer blocks nobody's mail."""
        while True:
            copies = self._store.usage(self._bridge, observer).get(COPIES, _NOTHING)
            if self._quota.admits(copies, size):
                return
            oldest = self._store.oldest_copy(self._bridge, observer)
            if oldest is None:
                return
            self._store.dequeue(self._bridge, observer, oldest, self.now)
            activity = self._store.activity(self._bridge, observer)
            self._store.set_activity(self._bridge, observer, activity._replace(dropped=activity.dropped + 1))
