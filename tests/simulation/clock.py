"""A clock that moves only when it is told to, and runs jobs one step at a time."""

from agent_bridge.system import clock


class SteppedJob:
    def __init__(self, job, owner):
        self.job = job
        self.owner = owner
        self.due_at = 0.0
        self.event = None

    def is_ready(self, now):
        return (self.due_at is not None and self.due_at <= now) or self.event.is_set()

    def join(self, timeout):
        """Return at once. The job ends at one of its next steps, as a thread that is not waited for would."""


class Time:
    """The time and the jobs of all of a run's processes."""

    def __init__(self):
        self._started_us = clock.now_us()
        self.seconds = 0.0
        self.jobs = []

    def now_us(self):
        return self._started_us + int(self.seconds * 1_000_000)

    def ready_jobs(self):
        return [job for job in self.jobs if job.is_ready(self.seconds)]

    def step(self, job):
        pause = next(job.job, None)
        if pause is None:
            self.jobs.remove(job)
            return
        job.due_at = None if pause.seconds is None else self.seconds + pause.seconds
        job.event = pause.or_until

    def end_jobs_of(self, owner):
        for job in [job for job in self.jobs if job.owner is owner]:
            self.jobs.remove(job)
            job.job.close()


class ProcessClock:
    """The `Clock` of one process."""

    def __init__(self, time, owner):
        self._time = time
        self.owner = owner

    def now_ms(self):
        return self._time.now_us() // 1000

    def monotonic(self):
        return self._time.seconds

    def start(self, job):
        self._time.jobs.append(SteppedJob(job, self.owner))
        return self._time.jobs[-1]
