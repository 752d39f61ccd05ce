"""The one crash policy for the engine's background jobs.

An outage is no crash, and each job retries it in its own time. Any other exception is recorded as that job's fault,
the subscribers are told, and the job starts again after `RETRY_SECONDS`. The fault stands until the job next succeeds.
A subscriber that serves a waiting caller raises it, and one that runs unattended carries on.
"""

import logging
from collections.abc import Callable

RETRY_SECONDS = 5.0

log = logging.getLogger(__name__)
# With no handler at all, a traceback would go to a command's stderr. A background process adds one for its log.
logging.getLogger("agent_bridge.client").addHandler(logging.NullHandler())


class Faults:
    """Holds each background job's current fault. Any thread may call it."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._by_job: dict[object, Exception] = {}

    @property
    def current(self) -> Exception | None:
        return next(iter(self._by_job.copy().values()), None)

    def has(self, job: object) -> bool:
        return job in self._by_job

    def record(self, job: object, fault: Exception) -> None:
        if repr(fault) != repr(self._by_job.get(job)):
            log.error("syncing failed, and will be tried again", exc_info=fault)
        self._by_job[job] = fault
        self._on_change()

    def clear_all(self) -> None:
        self._by_job.clear()

    def clear(self, job: object) -> None:
        if self._by_job.pop(job, None):
            self._on_change()
