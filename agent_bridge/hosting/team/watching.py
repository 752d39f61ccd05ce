"""What an operator watches: the health routes, Prometheus metrics and JSON logs. None names a peer or a bridge."""

import asyncio
import json
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import Receive, Scope, Send

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.relay.app import App, Meter, answer
from agent_bridge.relay.store import Store

log = logging.getLogger("agent_bridge.relay")

T = TypeVar("T")

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_READY_SECONDS = 3


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "pid": record.process, "event": record.getMessage()}
        trace = {"traceback": self.formatException(record.exc_info)} if record.exc_info else {}
        return json.dumps(line | getattr(record, "fields", {}) | trace)


class Metrics(Meter):
    def __init__(self) -> None:
        self._own = own = CollectorRegistry()
        self._requests = Counter(
            "agent_bridge_requests", "Requests that have ended.", ["operation", "outcome"], registry=own
        )
        self._seconds = Histogram("agent_bridge_request_seconds", "Time to answer, polls apart.", registry=own)
        self._polls = Gauge("agent_bridge_polls", "Open polls.", multiprocess_mode="livesum", registry=own)
        self._counters: dict[tuple[str, str], Counter] = {}

    def request(self, operation: str, outcome: str, seconds: float) -> None:
        if (key := (operation, outcome)) not in self._counters:
            self._counters[key] = self._requests.labels(*key)
        self._counters[key].inc()
        if operation != "poll":
            self._seconds.observe(seconds)
        # Those beyond the limit on failed attempts are only counted, so a stranger cannot fill the log.
        if outcome not in ("ok", "gone", "rate_limited", "unknown_operation", "storage"):
            log.info("refused", extra={"fields": {"operation": operation, "code": outcome}})

    def polls(self, change: int) -> None:
        self._polls.inc(change)

    def text(self, held: tuple[int, int] | None) -> bytes:
        """This process's and its fellow workers', and what the storage holds."""
        registry = self._own
        if SHARED_FOLDER in os.environ:
            MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
        figures = {"storage_up": int(held is not None)}
        if held is not None:
            figures |= {"bridges": held[0], "queued_bytes": held[1]}
        lines = (f"# TYPE agent_bridge_{name} gauge\nagent_bridge_{name} {value}\n" for name, value in figures.items())
        return generate_latest(registry) + "".join(lines).encode()


class Watched:
    def __init__(self, app: App, store: Store, metrics: Metrics) -> None:
        self._app, self._store, self._metrics, self.is_draining = app, store, metrics, False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        match scope["path"]:
            case "/healthz":
                await answer(send, 200, b'{"status":"alive"}')
            case "/readyz":
                is_up = await self._look(partial(self._store.holding, "")) is not None
                state = "draining" if self.is_draining else "ready" if is_up else "no_storage"
                await answer(send, 200 if state == "ready" else 503, json.dumps({"status": state}).encode())
            case "/metrics":
                await answer(send, 200, self._metrics.text(await self._look(self._store.totals)), CONTENT_TYPE_LATEST)
            case _:
                await self._app(scope, receive, send)

    async def _look(self, query: Callable[[], T]) -> T | None:
        with suppress(BridgeError, TimeoutError):
            return await asyncio.wait_for(self._app.lanes.aside(query), _READY_SECONDS)
        return None
