"""Running the relay's operations on its storage: each bridge's in turn, and those that wait together in one commit.

Operations wait in one queue, in which bridges take turns at filling the commits. One commit is made at a time, since
many operations cost little more than one. On a store with threads, a busy or stuck bridge must not hold up the rest:

- A commit that takes long is left to itself, and the next begins on another thread. A bridge has one thread at most.
- A bridge gets a commit of its own if another process has its lock, or for an operation that may be slow. The next
  commit does not wait for such a one.

The bridges that are in one commit do wait for each other.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from agent_bridge.protocol.errors import Invalid

from .store import Needs, Store

T = TypeVar("T")
# An outcome is what an operation returned, and what it raised. It is a plain tuple because every request makes one.
_Outcome = tuple[Any, BaseException | None]

_JOBS_PER_COMMIT = 32
_JOBS_NEVER_SPLIT = 8
# There is room for a full bridge's polls, and a request from each of its peers.
_MOST_JOBS_PER_BRIDGE = 4096
_SLOW_COMMIT_SECONDS = 0.02
# A request is read in one turn of the event loop, and queues its job in the next.
_TURNS_TO_ARRIVE = 2
# On a store without threads, this many of the polls that a lone request wakes skip the queue. So a listener's mail
# leaves before the sender's reply, and a broadcast still takes its turns.
_READS_AT_ONCE = 2


class _Job(NamedTuple):
    bridge: str
    operation: Callable[[], Any]
    needs: Needs | None
    result: asyncio.Future[Any]

    @property
    def may_write(self) -> bool:
        return self.needs is None or not self.needs.is_read_only


class GroupCommit:
    """Owns the operations that wait for the storage, and the threads that run them.

    Only the event loop's thread may call it.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._threads = ThreadPoolExecutor(store.threads) if store.threads else None
        # The jobs of each bridge, with the bridge whose turn it is first.
        self._waiting: dict[str, deque[_Job]] = {}
        # The bridges that are in a commit on some thread, and those whose lock was found taken.
        self._busy: set[str] = set()
        self._contended: set[str] = set()
        # How many jobs have ever been queued, and that count at the last one that only reads.
        self._arrivals = 0
        self._last_reader = 0
        self._reads_at_once = 0
        self._last_commit_size = 0
        # While this timer is set, the next commit is about to begin, or waits for the one before it.
        self._next_commit: asyncio.Handle | None = None

    async def run(
        self, bridge: str, operation: Callable[[], T], needs: Needs | None = None, *, even_if_full: bool = False
    ) -> T:
        """Run an operation in the bridge's turn, and return its result once what it wrote is on disk."""
        if self._reads_at_once and needs and needs.is_read_only and needs.is_quick:
            self._reads_at_once -= 1
            with self._store.shared_transaction([bridge], [needs], is_read_only=True):
                return operation()
        waiting = self._waiting.setdefault(bridge, deque())
        if len(waiting) >= _MOST_JOBS_PER_BRIDGE and not even_if_full:
            raise Invalid("busy", "This bridge has too many requests waiting.")
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        waiting.append(_Job(bridge, operation, needs, result))
        self._arrivals += 1
        if needs and needs.is_read_only:
            self._last_reader = self._arrivals
        self._commit_soon()
        return await result

    async def run_unlocked(self, operation: Callable[[], T]) -> T:
        """Run an operation without waiting for any bridge's turn, on a thread if the store needs one."""
        if self._threads is None:
            return operation()
        return await asyncio.get_running_loop().run_in_executor(self._threads, operation)

    def _commit_soon(self) -> None:
        if self._waiting and self._next_commit is None:
            self._next_commit = asyncio.get_running_loop().call_soon(self._gather, self._arrivals, self._arrivals, 0)

    def _gather(self, first: int, last: int, quiet_turns: int) -> None:
        """Begin a commit once the requests that have reached this process are in the queue. It never sleeps.

        `first` and `last` are the count of arrivals when the gathering began, and at the event loop's previous turn.
        """
        quiet_turns = quiet_turns + 1 if self._arrivals == last else 0
        is_worth_waiting = quiet_turns <= _TURNS_TO_ARRIVE and self._arrivals - first < _JOBS_PER_COMMIT
        if not (is_worth_waiting and self._has_several_writers()):
            self._begin_commit()
        else:
            self._next_commit = asyncio.get_running_loop().call_soon(self._gather, first, self._arrivals, quiet_turns)

    def _has_several_writers(self) -> bool:
        """Return whether requests come in a crowd. A lone one, and the polls that it wakes, wait for nothing."""
        first_jobs = islice(chain.from_iterable(self._waiting.values()), _JOBS_PER_COMMIT)
        return sum(job.may_write for job in first_jobs) > 1

    def _begin_commit(self) -> None:
        self._next_commit = None
        jobs, is_alone = self._take_in_turns()
        if not jobs:
            return
        if self._threads is None:
            self._end_commit(jobs, self._commit(jobs))
            self._reads_at_once = _READS_AT_ONCE if len(jobs) == 1 else 0
            return
        loop = asyncio.get_running_loop()
        timer = loop.call_later(0 if is_alone else _SLOW_COMMIT_SECONDS, self._begin_commit)
        self._next_commit = timer
        self._last_commit_size = len(jobs)
        self._busy.update(job.bridge for job in jobs)
        self._threads.submit(self._commit_on_thread, jobs, loop, timer)

    def _commit_on_thread(self, jobs: list[_Job], loop: asyncio.AbstractEventLoop, timer: asyncio.Handle) -> None:
        outcomes = self._commit(jobs)
        # The loop may have closed meanwhile.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(self._end_commit, jobs, outcomes, timer)

    def _end_commit(
        self, jobs: list[_Job], outcomes: list[_Outcome | None], timer: asyncio.Handle | None = None
    ) -> None:
        """Hand each outcome to its caller, and put the jobs that were not run back at the front of their queues."""
        if timer and timer is self._next_commit:
            timer.cancel()
            self._next_commit = None
        self._busy.difference_update(job.bridge for job in jobs)
        not_run = []
        for job, outcome in zip(jobs, outcomes, strict=True):
            if outcome is None:
                not_run.append(job)
            elif not job.result.done():
                _resolve(job.result, outcome)
        for job in reversed(not_run):
            self._waiting.setdefault(job.bridge, deque()).appendleft(job)
            self._contended.add(job.bridge)
        if self._should_overlap and self._next_commit is None:
            # The database works on the next commit while this one's replies are written.
            self._begin_commit()
        else:
            self._commit_soon()

    def _take_in_turns(self) -> tuple[list[_Job], bool]:
        """Remove and return one commit's jobs, one from each bridge in turn, and whether a bridge has it alone."""
        turns = deque(islice((bridge for bridge in self._waiting if bridge not in self._busy), _JOBS_PER_COMMIT))
        is_alone = bool(turns) and not self._may_share(turns[0])
        if is_alone:
            turns = deque([turns[0]])
            self._contended.discard(turns[0])
        jobs: list[_Job] = []
        size = self._next_commit_size()
        while turns and len(jobs) < size:
            bridge = turns.popleft()
            if not is_alone and not self._may_share(bridge):
                continue
            waiting = self._waiting.pop(bridge)
            jobs.append(waiting.popleft())
            if waiting:
                self._waiting[bridge] = waiting
                turns.append(bridge)
        # Readers go first, so that what was fetched for them is not outdated by the writers. News wakes them again.
        return sorted(jobs, key=attrgetter("may_write")), is_alone

    @property
    def _should_overlap(self) -> bool:
        """Whether the event loop would idle during a commit, unless half of the requests were kept out of it.

        Smaller commits cost more CPU, and gain nothing while there are polls for the loop to serve.
        """
        return self._threads is not None and self._arrivals - self._last_reader > 2 * _JOBS_PER_COMMIT

    def _next_commit_size(self) -> int:
        """Return how many jobs the next commit may take."""
        if not self._should_overlap:
            return _JOBS_PER_COMMIT
        waiting = len(list(islice(chain.from_iterable(self._waiting.values()), 2 * _JOBS_PER_COMMIT)))
        half = (waiting + self._last_commit_size) // 2
        return min(max(half, _JOBS_NEVER_SPLIT), _JOBS_PER_COMMIT)

    def _may_share(self, bridge: str) -> bool:
        """Return whether a bridge's next job may be in a commit with other bridges' jobs."""
        if self._threads is None:
            return True
        needs = self._waiting[bridge][0].needs
        return needs is not None and needs.is_quick and bridge not in self._contended

    def _commit(self, jobs: list[_Job]) -> list[_Outcome | None]:
        """Run jobs in one transaction. A refusal fails its own job, and any other error fails them all.

        A job whose bridge could not be locked has no outcome.
        """
        bridges = {job.bridge for job in jobs}
        needs = [job.needs for job in jobs if job.needs]
        is_read_only = not any(job.may_write for job in jobs)
        try:
            if len(jobs) == 1 and not needs:
                return [_attempt(jobs[0].operation)]
            with self._store.shared_transaction(bridges, needs, is_read_only=is_read_only) as locked:
                return [_attempt(job.operation) if job.bridge in locked else None for job in jobs]
        except Exception as error:
            return [(None, error)] * len(jobs)


def _attempt(operation: Callable[[], Any]) -> _Outcome:
    try:
        return operation(), None
    except Invalid as refusal:
        return None, refusal


def _resolve(result: asyncio.Future[Any], outcome: _Outcome) -> None:
    value, error = outcome
    if error:
        result.set_exception(error)
    else:
        result.set_result(value)
