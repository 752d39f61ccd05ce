"""Serving the operations on blobs. Their rows wait their turn with mail, and their chunks have threads of their own."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from agent_bridge.protocol import limits
from agent_bridge.protocol.blobs import SEALED_CHUNK_BYTES
from agent_bridge.protocol.request import Credentials
from agent_bridge.protocol.wire import BlobCall, BlobState, BlobStatus, Call, Update
from agent_bridge.system import memory

from . import blobs
from .budget import Share
from .group_commit import GroupCommit
from .service import Relay
from .store import Store

T = TypeVar("T")

OPERATIONS = ("blob_offer", "blob_put", "blob_get", "blob_release")
_THREADS = 2


class BlobRequests:
    """Owns the threads that read, write and delete chunks. Only the event loop's thread may call it."""

    def __init__(self, relay: Relay, store: Store, group_commit: GroupCommit) -> None:
        self._relay = relay
        self._store = store
        self._group_commit = group_commit
        self._threads = ThreadPoolExecutor(_THREADS)
        self._has_moved_chunks = False

    async def serve(self, operation: str, who: Credentials, call: Call, share: Share) -> Update:
        update = await self._group_commit.run(who.bridge, partial(self._relay.blob_request, operation, who, call))
        status = update.blob
        if call.blob is None or status is None or status.state is not BlobState.OPEN:
            return update
        if not self._has_moved_chunks:
            self._has_moved_chunks = True
            memory.keep_freed_memory()
        if operation == "blob_put" and status.have == call.blob.first:
            status = await self._write(who, call.blob)
        elif operation == "blob_get":
            status = await self._read(who, call.blob, status, share)
        return update._replace(blob=status)

    async def delete_unused_chunks(self) -> None:
        """Delete the chunks of every blob that is no longer open."""
        # The chunks are listed first, since a blob is open before it has any.
        stored = await self.on_thread(self._store.chunks.keys)
        in_use = await self._group_commit.run_unlocked(self._store.blobs.open_keys)
        for key in stored - in_use:
            await self.on_thread(partial(self._store.chunks.delete, key))

    async def on_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def _write(self, who: Credentials, call: BlobCall) -> BlobStatus:
        key = blobs.storage_key(who.bridge, who.peer, call.id)
        is_written = await self.on_thread(partial(self._store.chunks.write, key, call.first, call.chunks))
        record = self._relay.blob_written if is_written else self._relay.blob_lost
        return await self._group_commit.run(who.bridge, partial(record, who, call))

    async def _read(self, who: Credentials, call: BlobCall, status: BlobStatus, share: Share) -> BlobStatus:
        indexes = blobs.chunks_to_read(call, status)
        if not indexes:
            return status
        await share.take(len(indexes) * SEALED_CHUNK_BYTES + limits.KIB)
        key = blobs.storage_key(who.bridge, call.owner, call.id)
        chunks = await self.on_thread(partial(self._store.chunks.read, key, indexes))
        if len(chunks) < len(indexes):
            return await self._group_commit.run(who.bridge, partial(self._relay.blob_lost, who, call))
        return status._replace(chunks=tuple(chunks))
