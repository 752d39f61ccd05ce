"""Running the relay's operations on its storage: each bridge's in turn, and those that wait together in one commit.

A bridge takes at most one thread, or one short turn on the event loop, so a busy one holds up no other.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from agent_bridge.protocol.errors import Invalid

from .store import Store

T = TypeVar("T")
Job = tuple[Callable[[], Any], asyncio.Future[Any]]
Outcome = tuple[Any, BaseException | None]

_IN_A_COMMIT = 32
# A full bridge's polls, and a request from each of its peers.
_MOST_WAITING = 4096


class Lanes:
    def __init__(self, store: Store) -> None:
        self._store, self._waiting = store, dict[str, deque[Job]]()
        self._threads = ThreadPoolExecutor(store.threads) if store.threads else None
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self, bridge: str, operation: Callable[[], T]) -> T:
        """It returns once what the operation wrote is on disk. The empty `bridge` is for one that finds its own."""
        loop = asyncio.get_running_loop()
        if bridge not in self._waiting:
            self._waiting[bridge] = deque()
            self._tasks.add(task := loop.create_task(self._drain(bridge)))
            task.add_done_callback(self._tasks.discard)
        if len(self._waiting[bridge]) >= _MOST_WAITING:
            raise Invalid("busy", "This bridge has too many requests waiting.")
        result: asyncio.Future[T] = loop.create_future()
        self._waiting[bridge].append((operation, result))
        return await result

    async def aside(self, look: Callable[[], T]) -> T:
        """For what needs no lock."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, look) if self._threads else look()

    async def _drain(self, bridge: str) -> None:
        waiting = self._waiting[bridge]
        while waiting:
            jobs = [waiting.popleft() for _ in range(min(len(waiting), _IN_A_COMMIT if bridge else 1))]
            outcomes = await self.aside(partial(self._commit, bridge, jobs))
            for (_, result), (value, error) in zip(jobs, outcomes, strict=True):
                if not result.done():
                    result.set_exception(error) if error else result.set_result(value)
            del jobs, outcomes
            await asyncio.sleep(0)
        del self._waiting[bridge]

    def _commit(self, bridge: str, jobs: list[Job]) -> list[Outcome]:
        try:
            if len(jobs) == 1:
                return [_attempt(jobs[0][0])]
            with self._store.transaction(bridge):
                return [_attempt(operation) for operation, _ in jobs]
        except Exception as error:
            return [(None, error)] * len(jobs)


def _attempt(operation: Callable[[], Any]) -> Outcome:
    try:
        return operation(), None
    except Invalid as refusal:
        return None, refusal
