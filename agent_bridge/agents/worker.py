"""An agent's queue of jobs. It knows nothing of where they come from."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from agent_bridge.client.courier import Courier
from agent_bridge.protocol import limits
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.system.locks import Lock

from . import breaker
from .profile import Profile
from .records import Run
from .store import Store
from .work import Job, Work, interrupted, recover

log = logging.getLogger("agent_bridge.agent")

_MOST_AT_ONCE = 2 * limits.HOPS
# These are the request's doing, and say nothing about the runner.
_BLAMELESS = ("hop_limit", "answer_too_large", "no_runner")


class Worker:
    def __init__(self, profile: Profile, courier: Courier, finished: Callable[[], None]) -> None:
        """`finished` is called after each job, from its thread."""
        self.profile, self.store, self._courier, self._finished = profile, Store(profile), courier, finished
        self._lock, self._busy = threading.Lock(), Lock(courier.home.busy_lock)
        self._waiting: list[Job] = []
        self._running: list[Job] = []
        self._breaker = breaker.Breaker()
        recover(self.store)

    def jobs(self) -> dict[str, Job]:
        with self._lock:
            return {job.request: job for job in (*self._running, *self._waiting)}

    def outcome(self, request: str) -> Run | None:
        return next(iter(self.store.runs("request = ? AND status != 'running'", request)), None)

    def submit(self, job: Job) -> None:
        with self._lock:
            self._waiting.append(job)
            self._start_what_can()

    def cancel(self, job: Job, why: BridgeError) -> None:
        with self._lock:
            job.stop = job.refusal = job.stop or why
            self._start_what_can()

    def shut_down(self, patience: float) -> None:
        """What is waiting has not been recorded, and is taken up at the next start."""
        with self._lock:
            self._waiting, running = [], list(self._running)
        deadline = time.monotonic() + patience
        for job in running:
            job.stop = interrupted(self.profile.name)
        for job in running:
            job.done.wait(max(0, deadline - time.monotonic()))

    def _start_what_can(self) -> None:
        """Prompts take turns. One from another agent does not wait, since the running one may be waiting for it."""
        for job in list(self._waiting):
            thinking = [one for one in self._running if not one.method]
            if len(self._running) < _MOST_AT_ONCE and (job.refusal or job.method or job.hops or not thinking):
                if not self._running:
                    self._busy.acquire(patience=1)
                has_session = all(one.conversation != job.conversation for one in thinking)
                is_judged = not (job.refusal or job.method)
                if is_judged and not self._breaker.admits(time.monotonic()):
                    cause = f"{self.profile.name} has failed {breaker.FAILURES} times in a row, and is resting."
                    job.refusal, is_judged = (
                        BridgeError("breaker_open", cause, f"Try again in {breaker.REST_SECONDS} s."),
                        False,
                    )
                self._waiting.remove(job)
                self._running.append(job)
                threading.Thread(target=self._do, args=(job, has_session, is_judged), daemon=True).start()

    def _do(self, job: Job, has_session: bool, is_judged: bool) -> None:
        run = None
        try:
            run = Work(self.profile, self.store, self._courier, job, has_session=has_session).run()
        except Exception:
            log.exception("cannot record a run")
            # Or a full disk would have the same request taken up again at once.
            time.sleep(breaker.REST_SECONDS)
        with self._lock:
            if is_judged:
                self._judge(run)
            self._running.remove(job)
            if not self._running:
                self._busy.release()
            self._start_what_can()
        job.done.set()
        self._finished()

    def _judge(self, run: Run | None) -> None:
        before, verdicts = self._breaker.state, {"done": True, "failed": False, "timeout": False}
        verdict = verdicts.get(run.status) if run and run.error not in _BLAMELESS else None
        self._breaker.record(verdict, time.monotonic())
        if before != "closed" or self._breaker.state != "closed":
            with suppress(BridgeError):
                self.profile.process.update(breaker=self._breaker.state)
