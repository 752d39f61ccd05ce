"""An agent's queue of jobs. It knows nothing of where they come from."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from agent_bridge.client.mailbox.mailbox import Mailbox
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system import clock
from agent_bridge.system.locks import Lock

from . import breaker
from .job import Job
from .profile import Profile
from .records import BreakerState, Run
from .recovery import interrupted, recover
from .run import Execution
from .store import Outcome, Store
from .workplace import workplace

log = logging.getLogger("agent_bridge.agent")

# This bounds the jobs that need no runner: methods and refusals.
_MOST_AT_ONCE = 2 * limits.HOPS


class JobQueue:
    """Owns an agent's waiting and running jobs, its circuit breaker, and the lock that tells others that it is busy.

    Any thread may call it. Each job runs in a thread of its own.
    """

    def __init__(self, profile: Profile, store: Store, mailbox: Mailbox, on_change: Callable[[], None]) -> None:
        """`on_change` is called when a job has begun and when it has ended, from that job's thread."""
        self._profile = profile
        self._store = store
        self._mailbox = mailbox
        self._on_change = on_change
        self._lock = threading.Lock()
        self._busy_lock = Lock(mailbox.peer_dir.busy_lock)
        self._waiting: list[Job] = []
        self._running: list[Job] = []
        self._admitted: dict[Job, BreakerState] = {}
        """The running jobs that have a runner, each with the state in which the breaker let it through."""
        self._breaker = breaker.Breaker()
        self.finished_count = 0
        recover(store, profile.context)

    def jobs(self) -> dict[str, Job]:
        """Return the jobs that are running or waiting, by their requests."""
        with self._lock:
            return {job.request: job for job in (*self._running, *self._waiting)}

    def outcome(self, request: str) -> Run | None:
        """Return a request's run, once that has ended."""
        return self._store.runs.finished_for(request)

    def submit(self, job: Job) -> None:
        with self._lock:
            self._waiting.append(job)
            self._start_ready_jobs()

    def cancel(self, job: Job, reason: BridgeError) -> None:
        """End a job, whether it is running or waiting. The first reason that it was given is recorded."""
        with self._lock:
            job.stop_reason = job.stop_reason or reason
            job.refusal = job.stop_reason
            self._start_ready_jobs()

    def shut_down(self, timeout: float) -> None:
        """Interrupt the running jobs, and wait for them. The rest are not recorded, so the next start takes them up."""
        with self._lock:
            self._waiting = []
            running = list(self._running)
        deadline = time.monotonic() + timeout
        for job in running:
            job.stop_reason = interrupted(self._profile.name)
        for job in running:
            job.done.wait(max(0, deadline - time.monotonic()))

    def _start_ready_jobs(self) -> None:
        limit = self._limit() if self._waiting and len(self._waiting) + len(self._admitted) > 1 else 1
        for job in list(self._waiting):
            if self._may_start(job, limit):
                self._start(job)

    def _limit(self) -> int:
        """Return how many conversations may be run at once."""
        try:
            return self._profile.settings().concurrency
        except BridgeError:
            # Each job is about to fail with this error.
            return 1

    def _may_start(self, job: Job, limit: int) -> bool:
        if not job.needs_runner:
            by_mail = [other for other in self._running if not (other.is_direct or other in self._admitted)]
            return job.is_direct or len(by_mail) < _MOST_AT_ONCE
        # A run that is earlier in a chain of agents may be waiting for this very job, so the job does not wait for it.
        ahead = [other for other in self._admitted if other.hops >= job.hops]
        if self._breaker.state is not BreakerState.CLOSED:
            # The job waits for the outcome of the trial, where the breaker would refuse it.
            limit = 1
        return len(ahead) < limit and all(other.conversation != job.conversation for other in ahead)

    def _start(self, job: Job) -> None:
        if not self._running:
            self._busy_lock.acquire(timeout=1)
        if job.needs_runner and not self._breaker.admits(time.monotonic()):
            cause = f"{self._profile.name} has failed {breaker.FAILURES} times in a row, and is resting."
            job.refusal = BridgeError("breaker_open", cause, f"Try again in {breaker.REST_SECONDS} s.")
        may_resume = all(other.conversation != job.conversation for other in self._admitted)
        execution = Execution(
            self._profile, self._store, self._mailbox, job, may_resume=may_resume, on_begin=self._on_change
        )
        self._waiting.remove(job)
        self._running.append(job)
        if job.needs_runner:
            self._admitted[job] = self._breaker.state
        threading.Thread(target=self._run, args=(job, execution), daemon=True).start()

    def _run(self, job: Job, execution: Execution) -> None:
        outcome = None
        try:
            outcome = execution.run()
        except Exception:
            log.exception("cannot record a run")
            # Without this pause, a full disk would have the same request taken up again at once.
            time.sleep(breaker.REST_SECONDS)
        with self._lock:
            # A run that began before the breaker opened is not its trial.
            if self._admitted.pop(job, None) in (BreakerState.HALF_OPEN, self._breaker.state):
                self._tell_breaker(outcome)
            self._running.remove(job)
            self.finished_count += 1
            if not self._running:
                self._busy_lock.release()
            self._start_ready_jobs()
        job.done.set()
        self._on_change()
        if job.has_begun and not job.method:
            workplace.sweep(self._profile, self._store, clock.now_ms())

    def _tell_breaker(self, outcome: Outcome | None) -> None:
        succeeded = breaker.runner_succeeded(outcome.status, outcome.error) if outcome else None
        was_closed = self._breaker.state is BreakerState.CLOSED
        now = time.monotonic()
        self._breaker.record(succeeded, now)
        if not was_closed or self._breaker.state is not BreakerState.CLOSED:
            rests_until = clock.now_ms() + round(1000 * self._breaker.rest_left(now))
            with suppress(BridgeError):
                self._profile.process.update(breaker=self._breaker.state, rests_until=rests_until)
