"""What the relay asks of its storage. The rules are in `service`; a store only keeps rows."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from agent_bridge.protocol.wire import BlobState, Item, Receipt

# The account that an observer's copies are charged to, in place of their sender's.
COPIES = "*"


class Usage(NamedTuple):
    """What one account has waiting in a peer's queue."""

    messages: int
    size: int


class Delivery(NamedTuple):
    """One recipient's share of a message."""

    wrap: bytes
    account: str
    """Whose quota it is charged to: the sender's id, or `COPIES`."""


class Activity(NamedTuple):
    """What the relay has seen of one peer."""

    seen_at: int | None = None
    woke_at: int | None = None
    roster: int = 0
    """How many entries the peer has said that it holds."""
    dropped: int = 0
    """How many of its copies as an observer have been dropped for lack of room."""


class Holding(NamedTuple):
    """What the relay has of one bridge."""

    last_seq: int = 0
    closed_at: int | None = None
    size: int = 0
    """The bytes of the envelopes and blobs that are still to be fetched."""
    records: int = 0
    """How many messages' ids the relay remembers."""


class News(NamedTuple):
    """What a commit has changed, for the polls that wait on a bridge."""

    bridge: str
    peers: Collection[str] | None
    """The peers that have something to fetch. None is all of them."""
    presence: bool = False
    """Whether any peer's presence has changed."""


class Needs(NamedTuple):
    """What an operation is going to read, so that a store can fetch it for many operations at once.

    An operation that reads something else is only slower. It must not write if `is_read_only` is set.
    """

    bridge: str
    peer: str
    """The caller."""
    is_quick: bool
    """Whether it does so little that other bridges may wait for it."""
    is_read_only: bool = False
    nonce: str | None = None
    messages: Sequence[str] = ()
    """The ids whose seq it looks up."""
    acknowledged: Sequence[str] = ()
    """The ids that the caller acknowledges."""
    recipients: Sequence[str] = ()
    """The peers whose usage or presence it reads."""
    fetch_after: tuple[int, int] | None = None
    """The seqs after which it reads the caller's mail and receipts."""


class StoredBlob(NamedTuple):
    """What the relay knows of one large file."""

    key: str
    bridge: str
    owner: str
    size: int
    have: int
    """How many of its chunks are stored, from the first on."""
    state: BlobState
    offered_at: int


class Sql(Protocol):
    """A connection to either database. Statements take `?` as their placeholder."""

    def rows(self, sql: str, *values: object) -> list[Any]:
        """Run a statement and return its rows."""

    def run(self, sql: str, *values: object) -> int:
        """Run a statement and return how many rows it changed."""


class BlobRows(Protocol):
    """The part of a `Store` that describes blobs. Its writes belong to the store's transactions."""

    def get(self, key: str) -> StoredBlob | None:
        """Return a blob, also one that has been closed."""

    def open_in(self, bridge: str) -> list[StoredBlob]:
        """Return a bridge's blobs that are still to be fetched."""

    def open_keys(self) -> set[str]:
        """Return the keys of all bridges' open blobs."""

    def add(self, blob: StoredBlob, readers: Mapping[str, bool]) -> None:
        """Store a new blob, and charge its bridge for it. `readers` says for each whether the blob is kept for it."""

    def set_progress(self, key: str, have: int) -> None:
        """Record how many chunks are stored."""

    def readers(self, key: str) -> dict[str, bool]:
        """Return who may get a blob, and for each whether it is still kept for that peer."""

    def release(self, key: str, peer: str) -> None:
        """Keep a blob for one reader no longer."""

    def close(self, blob: StoredBlob, state: BlobState) -> None:
        """End an open blob, and give its bridge the room back. Its chunks may then be deleted."""

    def usage(self, bridge: str, owner: str) -> tuple[int, int]:
        """Return how many of a peer's blobs are remembered, and the size of the open ones."""

    def forget(self, bridge: str, offered_before: int) -> None:
        """Delete the rows of a bridge's old blobs."""


class Chunks(Protocol):
    """Where the sealed chunks of blobs are kept. Any thread may call it, and no transaction covers it."""

    def write(self, key: str, index: int, chunks: Sequence[bytes]) -> bool:
        """Put chunks from number `index` on onto the disk. Return False if the earlier ones turn out to be gone."""

    def read(self, key: str, indexes: range) -> list[bytes]:
        """Return those of the chunks that are there."""

    def keys(self) -> set[str]:
        """Return the key of every blob that has chunks."""

    def delete(self, key: str) -> None:
        """Delete a blob's chunks."""


class Store(Protocol):
    """Owns the relay's rows: rosters, queues, receipts, activity and nonces.

    If `threads` is 0, one thread makes every call. Otherwise any thread may call it, and each has its own transaction.
    A *seq* is a number that orders one bridge's entries, messages and receipts.
    """

    threads: int
    """How many bridges it can work on at once. With 0 it is quick enough to be used from the event loop."""
    on_news: Callable[[News], None]
    """Called after the commit, in every process that uses the storage, and from any thread. It may be missed."""
    chunks: Chunks

    @property
    def blobs(self) -> BlobRows: ...

    @property
    def freed_bytes(self) -> int:
        """The size of all the envelopes and blobs that this process has let go of."""

    def give_back_space(self) -> None:
        """Shrink the database by what has been deleted from it. Call it outside a transaction."""

    def transaction(self, bridge: str) -> AbstractContextManager[None]:
        """Hold the bridge's lock for a block, and sync what the block wrote to disk when it ends.

        A transaction inside another is part of it, and is undone alone if it raises `Invalid`.
        """

    def shared_transaction(
        self, bridges: Collection[str], needs: Sequence[Needs], *, is_read_only: bool = False
    ) -> AbstractContextManager[Collection[str]]:
        """Like `transaction`, for the operations of several bridges. Yield the bridges that the block may work on.

        Among several bridges, one whose lock is taken may be left out. One that is alone is waited for. A block that
        only reads takes no lock, and sees the storage as it was at one moment.
        """

    def announce(self, news: News) -> None:
        """Pass news to `on_news` once the current transaction has committed."""

    def set_listener(self, bridge: str, peer: str, poll: str) -> None:
        """Record that a peer listens through this poll. The record lasts no longer than this process does."""

    def clear_listener(self, bridge: str, peer: str, poll: str) -> None:
        """Record that a peer has stopped listening, unless a newer poll has taken this one's place."""

    def listeners(self, bridge: str, peers: Iterable[str]) -> set[str]:
        """Return those of the peers that are listening."""

    def next_seq(self, bridge: str, now_us: int) -> int:
        """Take the bridge's next seq. It is never below the time, so that no seq is used again after a restore."""

    def bridges(self, among: Sequence[str] | None = None) -> dict[str, Holding]:
        """Return what is held of every bridge, or only of those in `among`."""

    def totals(self) -> tuple[int, int]:
        """Return how many bridges there are, and the size of their waiting mail."""

    def holding(self, bridge: str) -> Holding:
        """Return what is held of a bridge. For an unknown bridge that is nothing."""

    def last_entry(self, bridge: str) -> tuple[int, int] | None:
        """Return the number and the seq of the bridge's last roster entry."""

    def add_entry(self, bridge: str, n: int, seq: int, raw: bytes, locator: str | None) -> None:
        """Store roster entry number `n`. An invitation has a `locator`, by which `bridge_of` finds it."""

    def entries(self, bridge: str, start: int, most: int | None = None) -> list[tuple[int, bytes]]:
        """Return the seq and the bytes of each roster entry from number `start` on."""

    def bridge_of(self, locator: str) -> str | None:
        """Return the bridge that has an invitation with this locator."""

    def mark_closed(self, bridge: str, now: int) -> None:
        """Record when the bridge was closed."""

    def seq_of(self, bridge: str, message: str) -> int | None:
        """Return a message's seq, or None if the relay does not remember the message."""

    def add_message(self, bridge: str, sender: str, item: Item, deliveries: Mapping[str, Delivery], now: int) -> None:
        """Queue a message for each recipient, and its stub for a sender that is not one."""

    def queue(self, bridge: str, peer: str, after: int, room: int | None = None) -> tuple[list[Item], bool]:
        """Return one page of a peer's mail after seq `after`, oldest first, and whether there is more.

        With `room`, the page has no more bytes than that.
        """

    def queued_ids(self, bridge: str, peer: str) -> list[str]:
        """Return the id of everything in a peer's queue, oldest first."""

    def oldest_copy(self, bridge: str, peer: str) -> str | None:
        """Return the id of the oldest copy that waits for an observer."""

    def dequeue(self, bridge: str, peer: str, message: str, now: int) -> None:
        """Take a message off a peer's queue. The envelope is deleted with its last recipient's share."""

    def usage(self, bridge: str, peer: str) -> Mapping[str, Usage]:
        """Return what each account has in the peer's queue. An account with nothing may be left out."""

    def set_receipt(self, bridge: str, receipt: Receipt, sender: str, news: int | None) -> None:
        """Store a receipt. With a seq as `news`, the message's sender is yet to be told of it."""

    def receipt(self, bridge: str, message: str, peer: str) -> tuple[Receipt, str] | None:
        """Return a message's receipt from one peer, and the message's sender."""

    def news(self, bridge: str, sender: str, after: int) -> list[tuple[int, Receipt]]:
        """Return one page of the receipts after seq `after` that a sender is yet to be told of, each with its seq."""

    def clear_news(self, bridge: str, sender: str, receipt: Receipt) -> None:
        """Record that the sender has seen a receipt, unless its state has moved on since."""

    def activity(self, bridge: str, peer: str) -> Activity:
        """Return what has been seen of a peer."""

    def set_activity(self, bridge: str, peer: str, activity: Activity) -> None:
        """Replace what has been seen of a peer."""

    def use_nonce(self, bridge: str, nonce: str, date: int) -> bool:
        """Store a nonce, and return whether it is new."""

    def forget_nonces(self, bridge: str, before: int) -> None:
        """Delete the nonces whose date is earlier than `before`."""

    def prune(self, bridge: str, records_before: int, nonces_before: int) -> bool:
        """Forget old nonces and some of the messages that were delivered long ago. Return whether more remain."""

    def purge(self, bridge: str) -> None:
        """Delete everything of a bridge."""

    def close(self) -> None:
        """Close the store's connections."""


def delete_unused(store: Store) -> None:
    """Delete the chunks of every blob that is no longer open, and shrink the database. This may take long."""
    for key in store.chunks.keys() - store.blobs.open_keys():
        store.chunks.delete(key)
    store.give_back_space()
