"""What a serving relay does between requests: it wakes polls, deletes old records and gives back disk space."""

import asyncio
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError

from .blob_requests import BlobRequests
from .group_commit import GroupCommit
from .polls import Polls
from .service import Relay
from .store import News, Store

_SWEEP_SECONDS = 5
_PRUNE_SECONDS = 3600
# Requests get their turn between two steps of pruning.
_PRUNE_STEP_SECONDS = 0.01
_WORTH_GIVING_BACK_BYTES = limits.MIB


class Upkeep:
    """Owns the store's `on_news` callback and the tidying tasks. Only the event loop's thread may call it."""

    def __init__(
        self, relay: Relay, store: Store, polls: Polls, group_commit: GroupCommit, blobs: BlobRequests
    ) -> None:
        self._relay = relay
        self._store = store
        self._polls = polls
        self._group_commit = group_commit
        # The last seq of each polled bridge, as the previous sweep found it.
        self._swept_seqs: dict[str, int] = {}
        # The news that the store's threads have handed over, and whether the loop has been asked to take it.
        self._heard: deque[News] = deque()
        self._is_wake_due = False
        self._next_prune = 0.0
        # The event loop keeps only a weak reference to a task.
        self._pruning: asyncio.Task[None] | None = None
        self._tidying: asyncio.Task[None] | None = None
        self._blobs = blobs
        # The store's `freed_bytes` at the previous sweep, and when the database was last shrunk.
        self._freed_at_sweep = 0
        self._freed_at_shrink = 0

    async def run(self) -> None:
        """Pass on the store's news, make up for any that is lost, and prune, until cancelled."""
        self._subscribe_to_news()
        while True:
            with suppress(BridgeError):
                await self._wake_for_missed_news()
                await self._start_pruning_if_due()
                if self._tidying is None or self._tidying.done():
                    self._tidying = asyncio.create_task(self._tidy())
            await asyncio.sleep(_SWEEP_SECONDS)

    def _subscribe_to_news(self) -> None:
        loop = asyncio.get_running_loop()

        def wake_from_any_thread(news: News) -> None:
            self._heard.append(news)
            # A commit has news for many bridges, and each call into the loop costs a system call.
            if not self._is_wake_due:
                self._is_wake_due = True
                # A store's thread may still commit after the loop has closed.
                with suppress(RuntimeError):
                    loop.call_soon_threadsafe(self._wake_for_heard_news)

        self._store.on_news = wake_from_any_thread if self._store.threads else self._polls.wake

    def _wake_for_heard_news(self) -> None:
        # Clear the flag first, so that news which is added meanwhile is either taken here or makes a new call.
        self._is_wake_due = False
        while self._heard:
            self._polls.wake(self._heard.popleft())

    async def _wake_for_missed_news(self) -> None:
        polled = self._polls.bridges()
        holdings = await self._group_commit.run_unlocked(partial(self._store.bridges, polled))
        seqs = {bridge: holding.last_seq for bridge, holding in holdings.items()}
        for bridge in polled:
            was_purged = bridge not in seqs
            has_changed = seqs.get(bridge) != self._swept_seqs.get(bridge)
            # The one process that serves a SQLite file hears of every change but a purge.
            if was_purged or (self._store.threads and has_changed):
                self._polls.wake(News(bridge, None, presence=True))
        self._swept_seqs = seqs

    async def _start_pruning_if_due(self) -> None:
        if time.monotonic() < self._next_prune:
            return
        bridges = await self._group_commit.run_unlocked(self._store.bridges)
        self._pruning = asyncio.create_task(self._prune(bridges))
        self._next_prune = time.monotonic() + _PRUNE_SECONDS

    async def _prune(self, bridges: Iterable[str]) -> None:
        for bridge in bridges:
            with suppress(BridgeError):
                while await self._group_commit.run(bridge, partial(self._relay.prune, bridge)):
                    await asyncio.sleep(_PRUNE_STEP_SECONDS)
        with suppress(BridgeError):
            await self._blobs.delete_unused_chunks()
            await self._shrink()

    async def _tidy(self) -> None:
        """Delete the chunks that were let go of, and shrink the database once large deliveries have stopped."""
        freed = self._store.freed_bytes
        freed_lately = freed - self._freed_at_sweep
        self._freed_at_sweep = freed
        if freed - self._freed_at_shrink < _WORTH_GIVING_BACK_BYTES:
            return
        with suppress(BridgeError):
            await self._blobs.delete_unused_chunks()
            # While large mail flows, the free pages are soon used again.
            if freed_lately < _WORTH_GIVING_BACK_BYTES:
                await self._shrink()
                self._freed_at_shrink = freed

    async def _shrink(self) -> None:
        if self._store.threads:
            await self._blobs.on_thread(self._store.give_back_space)
        else:
            self._store.give_back_space()
