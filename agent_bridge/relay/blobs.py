"""The rules for one bridge's blobs: who may put and get their chunks, how many may wait, and when they go."""

from agent_bridge.protocol import blobs, crypto, limits
from agent_bridge.protocol.errors import Invalid, malformed
from agent_bridge.protocol.roster import Roster
from agent_bridge.protocol.wire import BlobCall, BlobState, BlobStatus

from .queues import Quota, over_quota
from .store import Store, StoredBlob

_MOST_BLOBS_PER_OWNER = 10_000
_UNKNOWN = BlobStatus(BlobState.UNKNOWN)


def storage_key(bridge: str, owner: str, blob: str) -> str:
    """Return the name under which a blob is stored. Its owner is part of it, so nobody can take another's id."""
    return crypto.digest("stored-blob", bridge, owner, blob).hex()


class Blobs:
    """Applies the rules to one bridge. It lives for one transaction, and only that transaction's thread may call it.

    It keeps the rows. The chunks are read and written outside the transaction, so that they never hold up mail.
    """

    def __init__(self, store: Store, roster: Roster, quota: Quota, now: int) -> None:
        self._store = store
        self._rows = store.blobs
        self._roster = roster
        self._bridge = roster.bridge_id
        self._quota = quota
        self._now = now

    def offer(self, peer: str, call: BlobCall) -> BlobStatus:
        """Make room for a new blob, and say how far the relay has it."""
        key = self._own_key(peer, call)
        if stored := self._rows.get(key):
            return _status(stored)
        self._require_room(peer, call.size)
        awaited = set(call.keep_for)
        readers = {reader: reader in awaited for reader in call.readers if self._roster.is_present(reader)}
        stored = StoredBlob(key, self._bridge, peer, call.size, 0, BlobState.OPEN, self._now)
        self._rows.add(stored, readers)
        return _status(self._close_if_fetched(stored))

    def admit_chunks(self, peer: str, call: BlobCall) -> BlobStatus:
        """Check the chunks of a put. They are to be written only if the blob is open and lacks just the first."""
        stored = self._rows.get(self._own_key(peer, call))
        if stored is None:
            return _UNKNOWN
        if not 0 < len(call.chunks) <= blobs.chunk_count(stored.size) - call.first:
            raise malformed("a put with no chunk, or with one past the end")
        for index, chunk in enumerate(call.chunks, call.first):
            if len(chunk) != blobs.sealed_length(stored.size, index):
                raise malformed("a chunk of the wrong length")
        return _status(stored)

    def note_written(self, peer: str, call: BlobCall) -> BlobStatus:
        """Record that the chunks which `admit_chunks` passed are on the disk."""
        stored = self._rows.get(self._own_key(peer, call))
        if stored is None:
            return _UNKNOWN
        if stored.have == call.first:
            stored = stored._replace(have=call.first + len(call.chunks))
            self._rows.set_progress(stored.key, stored.have)
        return _status(stored)

    def for_reader(self, peer: str, call: BlobCall) -> BlobStatus:
        """Say how far the relay has a blob, or refuse a peer that it was not sent to."""
        stored = self._readable(peer, call)
        return _status(stored) if stored else _UNKNOWN

    def note_lost(self, call: BlobCall) -> BlobStatus:
        """Record that the storage lacks a blob's chunks, as after a restore, so that its owner puts them again."""
        self._rows.set_progress(storage_key(self._bridge, call.owner, call.id), 0)
        return BlobStatus(BlobState.OPEN)

    def release(self, peer: str, call: BlobCall) -> BlobStatus:
        """Record that a reader needs a blob no longer, or that its owner takes it back."""
        if peer == call.owner:
            stored = self._rows.get(self._own_key(peer, call))
            return _status(self._close(stored, BlobState.WITHDRAWN)) if stored else _UNKNOWN
        stored = self._readable(peer, call)
        if stored is None:
            return _UNKNOWN
        self._rows.release(stored.key, peer)
        return _status(self._close_if_fetched(stored))

    def forget_peer(self, peer: str) -> None:
        """Keep nothing for a peer that has gone, and nothing of its own that it cannot finish or was kicked with."""
        for stored in self._rows.open_in(self._bridge):
            is_unfinished = stored.have < blobs.chunk_count(stored.size)
            if stored.owner == peer and (is_unfinished or self._roster.members[peer].kicked):
                self._close(stored, BlobState.WITHDRAWN)
            else:
                self._rows.release(stored.key, peer)
                self._close_if_fetched(stored)

    def _own_key(self, peer: str, call: BlobCall) -> str:
        if call.owner != peer or not self._roster.is_present(peer):
            raise Invalid("not_allowed", "Only a blob's owner, while it is a peer, may do that.")
        return storage_key(self._bridge, peer, call.id)

    def _readable(self, peer: str, call: BlobCall) -> StoredBlob | None:
        stored = self._rows.get(storage_key(self._bridge, call.owner, call.id))
        if stored and not (self._roster.is_present(peer) and peer in self._rows.readers(stored.key)):
            raise Invalid("not_allowed", "Only a blob's recipients may get it.")
        return stored

    def _require_room(self, peer: str, size: int) -> None:
        """Blobs may take three quarters of a bridge's room, which leaves the rest to mail, and one peer's a half."""
        room = self._quota.bridge_size
        if size > room // 2:
            raise Invalid("too_large", "That blob is larger than this relay's operator allows.")
        count, waiting = self._rows.usage(self._bridge, peer)
        is_bridge_full = self._store.holding(self._bridge).size + size > room * 3 // 4
        if is_bridge_full or waiting + size > room // 2 or count >= _MOST_BLOBS_PER_OWNER:
            raise over_quota()

    def _close_if_fetched(self, stored: StoredBlob) -> StoredBlob:
        is_awaited = any(self._rows.readers(stored.key).values())
        return stored if is_awaited else self._close(stored, BlobState.FETCHED)

    def _close(self, stored: StoredBlob, state: BlobState) -> StoredBlob:
        if stored.state is not BlobState.OPEN:
            return stored
        self._rows.close(stored, state)
        return stored._replace(state=state)


def chunks_to_read(call: BlobCall, status: BlobStatus) -> range:
    """Return the indexes of the chunks that answer a get."""
    held = status.have if status.state is BlobState.OPEN else 0
    return range(call.first, min(held, call.first + min(call.most, limits.CHUNKS_PER_REQUEST)))


def _status(stored: StoredBlob) -> BlobStatus:
    return BlobStatus(stored.state, stored.have)
