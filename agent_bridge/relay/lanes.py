"""Running the relay's operations on its storage: each bridge's in turn, and those that wait together in one commit.

A bridge takes at most one thread, so a busy one holds up no other. Where there is one lock and no thread, all bridges
share the commits, and take turns at filling them.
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
        self._store = store
        self._lanes: dict[str, dict[str, deque[Job]]] = {}
        """In each, its bridges' jobs, with the bridge whose turn it is first."""
        self._threads = ThreadPoolExecutor(store.threads) if store.threads else None
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self, bridge: str, operation: Callable[[], T], *, insist: bool = False) -> T:
        """It returns once what the operation wrote is on disk. With `insist`, it joins even a full lane."""
        loop, lane = asyncio.get_running_loop(), bridge if self._threads else ""
        if lane not in self._lanes:
            self._lanes[lane] = {}
            self._tasks.add(task := loop.create_task(self._drain(lane)))
            task.add_done_callback(self._tasks.discard)
        waiting = self._lanes[lane].setdefault(bridge, deque())
        if len(waiting) >= _MOST_WAITING and not insist:
            raise Invalid("busy", "This bridge has too many requests waiting.")
        result: asyncio.Future[T] = loop.create_future()
        waiting.append((operation, result))
        return await result

    async def aside(self, look: Callable[[], T]) -> T:
        """For what needs no lock."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, look) if self._threads else look()

    async def _drain(self, lane: str) -> None:
        bridges = self._lanes[lane]
        while bridges:
            jobs = list[Job]()
            while bridges and len(jobs) < _IN_A_COMMIT:
                jobs.append((waiting := bridges.pop(bridge := next(iter(bridges)))).popleft())
                if waiting:
                    bridges[bridge] = waiting
            outcomes = await self.aside(partial(self._commit, lane, jobs))
            for (_, result), (value, error) in zip(jobs, outcomes, strict=True):
                if not result.done():
                    result.set_exception(error) if error else result.set_result(value)
            del jobs, outcomes
            await asyncio.sleep(0)
        del self._lanes[lane]

    def _commit(self, lane: str, jobs: list[Job]) -> list[Outcome]:
        try:
            if len(jobs) == 1:
                return [_attempt(jobs[0][0])]
            with self._store.transaction(lane):
                return [_attempt(operation) for operation, _ in jobs]
        except Exception as error:
            return [(None, error)] * len(jobs)


def _attempt(operation: Callable[[], Any]) -> Outcome:
    try:
        return operation(), None
    except Invalid as refusal:
        return None, refusal
