"""Running the relay's operations on its storage: each bridge's in turn, and those that wait together in one commit.

Operations wait in one queue for each of the store's locks. A store with threads has a lock for each bridge, and a
bridge takes at most one thread, so a busy one holds up no other. A store without threads has one lock, so all bridges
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
# These are plain tuples because every request makes one of each.
# A job is an operation, and the future that its caller awaits.
_Job = tuple[Callable[[], Any], asyncio.Future[Any]]
# An outcome is what an operation returned, and what it raised.
_Outcome = tuple[Any, BaseException | None]
# A queue holds the jobs of each bridge, with the bridge whose turn it is first.
_Queue = dict[str, deque[_Job]]

_SHARED_LOCK = ""
_JOBS_PER_COMMIT = 32
# There is room for a full bridge's polls, and a request from each of its peers.
_MOST_JOBS_PER_BRIDGE = 4096


class GroupCommit:
    """Owns the operations that wait for the storage, and the threads that run them.

    Only the event loop's thread may call it.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._queues_by_lock: dict[str, _Queue] = {}
        self._threads = ThreadPoolExecutor(store.threads) if store.threads else None
        # The event loop keeps only a weak reference to a task.
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self, bridge: str, operation: Callable[[], T], *, even_if_full: bool = False) -> T:
        """Run an operation in the bridge's turn, and return its result once what it wrote is on disk."""
        loop = asyncio.get_running_loop()
        lock = bridge if self._threads else _SHARED_LOCK
        if lock not in self._queues_by_lock:
            self._queues_by_lock[lock] = {}
            task = loop.create_task(self._drain(lock))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        waiting = self._queues_by_lock[lock].setdefault(bridge, deque())
        if len(waiting) >= _MOST_JOBS_PER_BRIDGE and not even_if_full:
            raise Invalid("busy", "This bridge has too many requests waiting.")
        result: asyncio.Future[T] = loop.create_future()
        waiting.append((operation, result))
        return await result

    async def run_unlocked(self, operation: Callable[[], T]) -> T:
        """Run an operation without waiting for any bridge's turn, on a thread if the store needs one."""
        if self._threads is None:
            return operation()
        return await asyncio.get_running_loop().run_in_executor(self._threads, operation)

    async def _drain(self, lock: str) -> None:
        """Commit the jobs that wait for one lock, until none is left."""
        queue = self._queues_by_lock[lock]
        while queue:
            jobs = _take_in_turns(queue)
            outcomes = await self.run_unlocked(partial(self._commit, lock, jobs))
            _resolve(jobs, outcomes)
            # Requests and replies may be large, so let go of them before their callers go on.
            del jobs, outcomes
            await asyncio.sleep(0)
        del self._queues_by_lock[lock]

    def _commit(self, lock: str, jobs: list[_Job]) -> list[_Outcome]:
        """Run jobs in one transaction. A refusal fails its own job, and any other error fails them all."""
        try:
            if len(jobs) == 1:
                operation, _ = jobs[0]
                return [_attempt(operation)]
            with self._store.transaction(lock):
                return [_attempt(operation) for operation, _ in jobs]
        except Exception as error:
            return [(None, error)] * len(jobs)


def _take_in_turns(queue: _Queue) -> list[_Job]:
    """Remove and return the jobs for one commit, taking one from each bridge in turn."""
    jobs: list[_Job] = []
    while queue and len(jobs) < _JOBS_PER_COMMIT:
        bridge = next(iter(queue))
        waiting = queue.pop(bridge)
        jobs.append(waiting.popleft())
        if waiting:
            queue[bridge] = waiting
    return jobs


def _attempt(operation: Callable[[], Any]) -> _Outcome:
    try:
        return operation(), None
    except Invalid as refusal:
        return None, refusal


def _resolve(jobs: list[_Job], outcomes: list[_Outcome]) -> None:
    """Hand each outcome to its caller, unless that caller has been cancelled."""
    for (_, result), (value, error) in zip(jobs, outcomes, strict=True):
        if result.done():
            continue
        if error:
            result.set_exception(error)
        else:
            result.set_result(value)
