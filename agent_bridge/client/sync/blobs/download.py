"""Getting one file's chunks from the relay. The file appears at its path only once both of its digests match."""

import hashlib
import os
from pathlib import Path
from typing import IO

from agent_bridge.client.storage import large_files
from agent_bridge.client.storage.peer_dir import PeerDir
from agent_bridge.client.storage.tables.transfers import Phase, StoredTransfer
from agent_bridge.protocol import blobs, limits
from agent_bridge.protocol.blobs import Blob
from agent_bridge.protocol.errors import Invalid
from agent_bridge.protocol.wire import BlobState
from agent_bridge.system import files

from .channel import Channel, Failed, Step

_ALTERED = "what the relay handed over is not what its sender signed, so it was refused"


class _Digests:
    """The two digests of a file's first chunks."""

    def __init__(self, blob: Blob) -> None:
        self.cipher = blobs.ChunkCipher(blob.key, blob.size)
        self.count = 0
        self.has_read_from_disk = False
        self._blob = blob
        self._plain = hashlib.sha256()
        self._sealed = hashlib.sha256()

    def add(self, plain: bytes, sealed: bytes) -> None:
        self._plain.update(plain)
        self._sealed.update(sealed)
        self.count += 1

    def match(self) -> bool:
        return (self._plain.hexdigest(), self._sealed.hexdigest()) == (self._blob.sha256, self._blob.id)


class Download:
    """One download, a request at a time. What has come is on the disk, so it may be interrupted at any moment."""

    def __init__(self, peer_dir: PeerDir, channel: Channel, blob: Blob) -> None:
        self._peer_dir = peer_dir
        self._channel = channel
        self._blob = blob
        self._chunk_count = blobs.chunk_count(blob.size)
        self._digests = _Digests(blob)
        self._writer: files.SyncingWriter | None = None

    @property
    def done(self) -> int:
        return min(self._blob.size, self._digests.count * limits.CHUNK_BYTES)

    def close(self) -> None:
        """Close the file, since another process may go on with it."""
        writer = self._writer
        self._writer = None
        if writer:
            writer.abandon()

    def step(self, transfer: StoredTransfer) -> Step:
        part = large_files.work_file(self._peer_dir, transfer)
        if (self._peer_dir.state_dir.path / transfer.path).exists():
            # A process was killed between moving the file there and recording that.
            self._peer_dir.journal.transfers.set_phase(transfer, Phase.RELEASING)
            return Step.MOVED
        with files.writing(part):
            writer = self._writer = self._writer or files.SyncingWriter(self._resume(part))
            if self._digests.count < self._chunk_count:
                return self._fetch(writer, part)
            writer.finish()
            self.close()
        self._finish(transfer, part)
        return Step.MOVED

    def _resume(self, part: Path) -> IO[bytes]:
        """Open what has come so far, and bring the digests up to its last whole chunk."""
        files.make_folder(part.parent)
        file = os.fdopen(files.open_private(part), "r+b")
        try:
            length = file.seek(0, os.SEEK_END)
            is_whole = 0 < length == self._blob.size
            held = self._chunk_count if is_whole else min(length // limits.CHUNK_BYTES, self._chunk_count - 1)
            if held < self._digests.count:
                self._digests = _Digests(self._blob)
            file.seek(self.done)
            for index in range(self._digests.count, held):
                plain = file.read(limits.CHUNK_BYTES)
                # This seals nothing new and sends nothing. It only gives the chunk back, for its digest.
                self._digests.add(plain, self._digests.cipher.seal(index, plain))
                self._digests.has_read_from_disk = True
            file.truncate(file.seek(self.done))
        except BaseException:
            file.close()
            raise
        return file

    def _fetch(self, writer: files.SyncingWriter, part: Path) -> Step:
        files.require_room(part.parent, self._blob.size - self.done)
        call = self._channel.call._replace(first=self._digests.count, most=self._channel.chunk_count)
        status = self._channel.request("blob_get", call)
        if status.state is BlobState.WITHDRAWN:
            raise Failed("its sender took it back or could not upload it")
        if status.state is BlobState.FETCHED:
            raise Failed("the relay has deleted it, since all whom it was kept for have had it")
        for index, sealed in enumerate(status.chunks, call.first):
            if index >= self._chunk_count or len(sealed) != blobs.sealed_length(self._blob.size, index):
                raise Failed(_ALTERED)
            try:
                plain = self._digests.cipher.open(index, sealed)
            except Invalid:
                raise Failed(_ALTERED) from None
            writer.write(plain)
            self._digests.add(plain, sealed)
        return Step.MOVED if status.chunks else Step.WAITING

    def _finish(self, transfer: StoredTransfer, part: Path) -> None:
        if self._digests.match():
            large_files.put_in_place(self._peer_dir, transfer, part)
            self._peer_dir.journal.transfers.set_phase(transfer, Phase.RELEASING)
        elif self._digests.has_read_from_disk:
            # A power cut may have damaged the part that was on the disk, so only a fresh copy can be judged.
            files.remove(part)
            self._digests = _Digests(self._blob)
        else:
            raise Failed(_ALTERED)
