"""Putting one file's sealed chunks on the relay, and keeping them until they are fetched."""

from agent_bridge.client.storage import large_files
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.tables.transfers import Phase, StoredTransfer
from agent_bridge.protocol import blobs, limits
from agent_bridge.protocol.wire import BlobCall, BlobState
from agent_bridge.states import MessageState
from agent_bridge.system import files

from .channel import Channel, Failed, Step


class Upload:
    """One upload, a request at a time. The relay says where to go on, so it may be interrupted at any moment."""

    def __init__(self, peer_dir: PeerDir, channel: Channel) -> None:
        self._peer_dir = peer_dir
        self._journal = peer_dir.journal
        self._channel = channel
        self._next_index: int | None = None
        self.done = 0

    def close(self) -> None:
        """Forget how far the relay has it, since another process may go on with it."""
        self._next_index = None

    def step(self, transfer: StoredTransfer) -> Step:
        if self._next_index is None:
            offer = self._offer(transfer)
            if offer is None:
                return Step.WAITING
            status = self._channel.request("blob_offer", offer)
        else:
            status = self._channel.request("blob_put", self._put(transfer, self._next_index))
        was_index = self._next_index
        self._next_index = None
        if status.state is BlobState.WITHDRAWN:
            raise Failed("the relay has deleted it")
        if status.state is BlobState.FETCHED:
            self._journal.transfers.set_phase(transfer, Phase.OVER)
            return Step.MOVED
        self.done = min(transfer.blob.size, status.have * limits.CHUNK_BYTES)
        phase = Phase.RELAYED if status.have >= blobs.chunk_count(transfer.blob.size) else Phase.MOVING
        if phase is not transfer.phase:
            self._journal.transfers.set_phase(transfer, phase)
        if phase is Phase.RELAYED or status.state is BlobState.UNKNOWN or status.have == was_index:
            return Step.WAITING
        self._next_index = status.have
        return Step.MOVED

    def _offer(self, transfer: StoredTransfer) -> BlobCall | None:
        """Return the offer, or None while the message itself has yet to reach the relay."""
        state = self._journal.messages.state_of(transfer.message)
        receipts = self._journal.outbox.deliveries(transfer.message)
        to = [receipt.peer for receipt in receipts if receipt.state != MessageState.FAILED]
        if state is MessageState.LOCAL:
            return None
        if not to:
            raise Failed("its message was not delivered")
        roster = self._peer_dir.roster()
        observers = roster.observers(transfer.owner, [receipt.peer for receipt in receipts])
        is_automatic = transfer.blob.size <= limits.AUTOMATIC_BLOB_BYTES
        fetching = [peer for peer in observers if is_automatic and not roster.members[peer].service]
        return self._channel.call._replace(
            size=transfer.blob.size, readers=(*to, *observers), keep_for=(*to, *fetching)
        )

    def _put(self, transfer: StoredTransfer, index: int) -> BlobCall:
        size = transfer.blob.size
        indexes = range(index, min(index + self._channel.chunk_count, blobs.chunk_count(size)))
        path = large_files.work_file(self._peer_dir, transfer)
        chunks: tuple[bytes, ...] = ()
        if path.exists():
            with files.writing(path), path.open("rb") as file:
                file.seek(index * blobs.SEALED_CHUNK_BYTES)
                chunks = tuple(file.read(blobs.SEALED_CHUNK_BYTES) for _ in indexes)
        if list(map(len, chunks)) != [blobs.sealed_length(size, one) for one in indexes]:
            # Sealing the file again under the same key would give its content away if it had changed.
            raise Failed("its encrypted copy on this machine is gone")
        return self._channel.call._replace(first=index, chunks=chunks)
