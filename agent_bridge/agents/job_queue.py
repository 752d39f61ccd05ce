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

from . import breaker, budget
from .job import Job
from .profile import Profile
from .records import BreakerState, Run, RunStatus
from .recovery import interrupted, recover
from .run import Execution
from .store import Store
from .store.runs import Outcome

log = logging.getLogger("agent_bridge.agent")

_MOST_AT_ONCE = 2 * limits.HOPS
# The other statuses say nothing about the runner.
_RUNNER_SUCCEEDED = {RunStatus.DONE: True, RunStatus.FAILED: False, RunStatus.TIMEOUT: False}
# These errors are the request's doing, and do not count against the runner.
_REQUEST_ERRORS = ("hop_limit", "answer_too_large", "no_runner", budget.SPENT)


class JobQueue:
    """Owns an agent's waiting and running jobs, its circuit breaker, and the lock that tells others that it is busy.

    Any thread may call it. Each job runs in a thread of its own.
    """

    def __init__(self, profile: Profile, store: Store, mailbox: Mailbox, on_finish: Callable[[], None]) -> None:
        """`on_finish` is called after each job, from that job's thread."""
        self._profile = profile
        self._store = store
        self._mailbox = mailbox
        self._on_finish = on_finish
        self._lock = threading.Lock()
        self._busy_lock = Lock(mailbox.peer_dir.busy_lock)
        self._waiting: list[Job] = []
        self._running: list[Job] = []
        self._breaker = breaker.Breaker()
        recover(store)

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
        for job in list(self._waiting):
            if self._may_start(job):
                self._start(job)

    def _may_start(self, job: Job) -> bool:
        if len(self._running) >= _MOST_AT_ONCE:
            return False
        # Prompts take turns, but one from another agent does not wait, since the running one may be waiting for it.
        takes_turns = job.needs_runner and not job.hops
        return not (takes_turns and self._running_prompts())

    def _running_prompts(self) -> list[Job]:
        return [job for job in self._running if not job.method]

    def _start(self, job: Job) -> None:
        if not self._running:
            self._busy_lock.acquire(timeout=1)
        if job.needs_runner and not self._breaker.admits(time.monotonic()):
            cause = f"{self._profile.name} has failed {breaker.FAILURES} times in a row, and is resting."
            job.refusal = BridgeError("breaker_open", cause, f"Try again in {breaker.REST_SECONDS} s.")
        may_resume = all(other.conversation != job.conversation for other in self._running_prompts())
        execution = Execution(self._profile, self._store, self._mailbox, job, may_resume=may_resume)
        self._waiting.remove(job)
        self._running.append(job)
        threading.Thread(target=self._run, args=(job, execution, job.needs_runner), daemon=True).start()

    def _run(self, job: Job, execution: Execution, was_admitted_by_breaker: bool) -> None:
        outcome = None
        try:
            outcome = execution.run()
        except Exception:
            log.exception("cannot record a run")
            # Without this pause, a full disk would have the same request taken up again at once.
            time.sleep(breaker.REST_SECONDS)
        with self._lock:
            if was_admitted_by_breaker:
                self._tell_breaker(outcome)
            self._running.remove(job)
            if not self._running:
                self._busy_lock.release()
            self._start_ready_jobs()
        job.done.set()
        self._on_finish()

    def _tell_breaker(self, outcome: Outcome | None) -> None:
        succeeded = None
        if outcome and outcome.error not in _REQUEST_ERRORS:
            succeeded = _RUNNER_SUCCEEDED.get(outcome.status)
        was_closed = self._breaker.state is BreakerState.CLOSED
        now = time.monotonic()
        self._breaker.record(succeeded, now)
        if not was_closed or self._breaker.state is not BreakerState.CLOSED:
            rests_until = clock.now_ms() + round(1000 * self._breaker.rest_left(now))
            with suppress(BridgeError):
                self._profile.process.update(breaker=self._breaker.state, rests_until=rests_until)
