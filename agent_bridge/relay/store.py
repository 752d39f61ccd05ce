"""What the relay asks of its storage. The rules are in `service`; a store only keeps rows."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from agent_bridge.protocol.wire import Item, Receipt

# The account that an observer's copies are charged to, in place of their sender's.
COPIES = "*"


class Usage(NamedTuple):
    messages: int
    size: int


class Delivery(NamedTuple):
    """One recipient's share of a message."""

    wrap: bytes
    account: str


class Activity(NamedTuple):
    seen_at: int | None = None
    woke_at: int | None = None
    roster: int = 0
    """How many entries the peer has said that it holds."""
    dropped: int = 0


class Holding(NamedTuple):
    """What the relay has of one bridge."""

    last_seq: int = 0
    closed_at: int | None = None
    size: int = 0
    """Of the envelopes that are still to be fetched."""
    records: int = 0
    """Messages whose ids it remembers."""


class News(NamedTuple):
    bridge: str
    peers: Collection[str] | None
    """Those who have something to fetch. None is all of them."""
    presence: bool = False


class Store(Protocol):
    threads: int
    """How many bridges it can work on at once. With 0 it is quick enough to be used from the event loop."""
    on_news: Callable[[News], None]
    """Called after the commit, in every process that uses the storage, and from any thread. It may be missed."""

    def transaction(self, bridge: str) -> AbstractContextManager[None]:
        """Holds the bridge's lock. What it wrote is synced to disk when it ends.

        One inside another is part of it, and is undone alone if it raises `Invalid`.
        """

    def announce(self, news: News) -> None: ...

    def set_listener(self, bridge: str, peer: str, poll: str) -> None:
        """It lasts no longer than this process does."""

    def clear_listener(self, bridge: str, peer: str, poll: str) -> None:
        """Unless a newer poll has taken its place."""

    def listeners(self, bridge: str, peers: Iterable[str]) -> set[str]: ...

    def next_seq(self, bridge: str, now_us: int) -> int:
        """max(last + 1, the time), so that numbers are not used again after a restore."""

    def bridges(self, among: Sequence[str] | None = None) -> dict[str, Holding]: ...

    def totals(self) -> tuple[int, int]:
        """How many bridges there are, and the size of their waiting mail."""

    def holding(self, bridge: str) -> Holding: ...

    def last_entry(self, bridge: str) -> tuple[int, int] | None:
        """Its number and its seq."""

    def add_entry(self, bridge: str, n: int, seq: int, raw: bytes, locator: str | None) -> None: ...

    def entries(self, bridge: str, start: int, most: int | None = None) -> list[tuple[int, bytes]]: ...

    def bridge_of(self, locator: str) -> str | None: ...

    def mark_closed(self, bridge: str, now: int) -> None: ...

    def seq_of(self, bridge: str, message: str) -> int | None: ...

    def add_message(self, bridge: str, sender: str, item: Item, deliveries: Mapping[str, Delivery], now: int) -> None:
        """Queue it for each recipient, and its stub for a sender that is not one."""

    def queue(self, bridge: str, peer: str, after: int, room: int | None = None) -> tuple[list[Item], bool]:
        """One page, oldest first, and whether there is more. With `room`, it has no more bytes than that."""

    def queued_ids(self, bridge: str, peer: str) -> list[str]: ...

    def oldest_copy(self, bridge: str, peer: str) -> str | None: ...

    def dequeue(self, bridge: str, peer: str, message: str, now: int) -> None:
        """The envelope is deleted with its last recipient's share."""

    def usage(self, bridge: str, peer: str) -> dict[str, Usage]:
        """What each account has in the peer's queue."""

    def set_receipt(self, bridge: str, receipt: Receipt, sender: str, news: int | None) -> None:
        """With a number as `news`, the message's sender is yet to be told."""

    def receipt(self, bridge: str, message: str, peer: str) -> tuple[Receipt, str] | None:
        """With the message's sender."""

    def news(self, bridge: str, sender: str, after: int) -> list[tuple[int, Receipt]]: ...

    def clear_news(self, bridge: str, sender: str, receipt: Receipt) -> None: ...

    def activity(self, bridge: str, peer: str) -> Activity: ...

    def set_activity(self, bridge: str, peer: str, activity: Activity) -> None: ...

    def use_nonce(self, bridge: str, nonce: str, date: int) -> bool:
        """False if it has been used."""

    def forget_nonces(self, bridge: str, before: int) -> None: ...

    def prune(self, bridge: str, records_before: int, nonces_before: int) -> bool:
        """Forget old nonces, and some of the messages that were delivered long ago. Returns whether more remain."""

    def purge(self, bridge: str) -> None: ...

    def close(self) -> None: ...
