"""What an operator watches: the health routes, Prometheus metrics and JSON logs. None names a peer or a bridge."""

import asyncio
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import Receive, Scope, Send

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.relay.app import App, Meter
from agent_bridge.relay.asgi import respond
from agent_bridge.relay.store import Store

log = logging.getLogger("agent_bridge.relay")

T = TypeVar("T")

# prometheus_client adds up the figures of several processes through files in the folder that this variable names.
SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_STORAGE_TIMEOUT_SECONDS = 3
# Refusals that a stranger can cause without limit are only counted, so that they cannot fill the log. A fault of the
# storage has been logged with its cause already.
_UNLOGGED_OUTCOMES = ("ok", "gone", "rate_limited", "unknown_operation", "storage")


class JsonLines(logging.Formatter):
    """Formats a record as one line of JSON, with whatever the caller passed as `extra={"fields": …}`."""

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "pid": record.process, "event": record.getMessage()}
        line.update(getattr(record, "fields", {}))
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


class Metrics(Meter):
    """Owns this process's Prometheus figures. Only the event loop's thread may call it."""

    def __init__(self, *, is_shared: bool) -> None:
        """`is_shared` says that several workers keep their figures in one folder."""
        self._is_shared = is_shared
        self._registry = CollectorRegistry()
        self._requests = Counter(
            "agent_bridge_requests", "Requests that have ended.", ["operation", "outcome"], registry=self._registry
        )
        self._seconds = Histogram(
            "agent_bridge_request_seconds", "Time to answer, polls apart.", registry=self._registry
        )
        self._polls = Gauge("agent_bridge_polls", "Open polls.", multiprocess_mode="livesum", registry=self._registry)
        # `labels` is too slow to call for every request, so its results are kept.
        self._counters: dict[tuple[str, str], Counter] = {}

    def count_request(self, operation: str, outcome: str, seconds: float) -> None:
        labels = (operation, outcome)
        if labels not in self._counters:
            self._counters[labels] = self._requests.labels(*labels)
        self._counters[labels].inc()
        if operation != "poll":
            self._seconds.observe(seconds)
        if outcome not in _UNLOGGED_OUTCOMES:
            log.info("refused", extra={"fields": {"operation": operation, "code": outcome}})

    def count_polls(self, change: int) -> None:
        self._polls.inc(change)

    def render(self, totals: tuple[int, int] | None) -> bytes:
        """Return every worker's figures in Prometheus's format, and the store's totals unless it is down."""
        registry = self._registry
        if self._is_shared:
            registry = CollectorRegistry()
            MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        gauges = {"storage_up": int(totals is not None)}
        if totals is not None:
            bridges, queued_bytes = totals
            gauges.update(bridges=bridges, queued_bytes=queued_bytes)
        lines = [f"# TYPE agent_bridge_{name} gauge\nagent_bridge_{name} {value}\n" for name, value in gauges.items()]
        return generate_latest(registry) + "".join(lines).encode()


class MonitoredApp:
    """The relay's application with `/healthz`, `/readyz` and `/metrics` in front of it.

    Only the event loop's thread may call it.
    """

    def __init__(self, app: App, store: Store, metrics: Metrics) -> None:
        self._app = app
        self._store = store
        self._metrics = metrics
        self.is_draining = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        match scope["path"]:
            case "/healthz":
                await respond(send, 200, b'{"status":"alive"}')
            case "/readyz":
                readiness = await self._readiness()
                status = 200 if readiness == "ready" else 503
                await respond(send, status, json.dumps({"status": readiness}).encode())
            case "/metrics":
                totals = await self._query(self._store.totals)
                await respond(send, 200, self._metrics.render(totals), CONTENT_TYPE_LATEST)
            case _:
                await self._app(scope, receive, send)

    async def _readiness(self) -> str:
        # Any cheap query shows that the storage answers.
        answer = await self._query(partial(self._store.holding, ""))
        if self.is_draining:
            return "draining"
        return "no_storage" if answer is None else "ready"

    async def _query(self, query: Callable[[], T]) -> T | None:
        """Return the result of a query, or None if the storage fails or is too slow."""
        with suppress(BridgeError, TimeoutError):
            return await asyncio.wait_for(self._app.group_commit.run_unlocked(query), _STORAGE_TIMEOUT_SECONDS)
        return None
