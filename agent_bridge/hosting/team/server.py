"""`relay serve`: one process, or a parent that keeps several at work on one port."""

import asyncio
import gc
import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from agent_bridge.client import tuning
from agent_bridge.protocol.errors import BridgeError
from agent_bridge.relay.app import App
from agent_bridge.relay.queues import Quota
from agent_bridge.relay.service import Relay
from agent_bridge.system import files, network, processes, serving
from agent_bridge.system.locks import Lock

from . import storage, watching

log = logging.getLogger("agent_bridge.relay")

_DRAIN_SECONDS = 15
_TICK_SECONDS = 0.1


class Plan(NamedTuple):
    place: str | Path
    token: str
    quota: Quota


def serve(plan: Plan, host: str, port: int, workers: int, ready: Callable[[int], None]) -> None:
    """Until SIGTERM or Ctrl-C. `ready` gets the port."""
    if workers > 1 and isinstance(plan.place, Path):
        raise BridgeError("usage", "SQLite serves one worker.", "Leave out --workers, or give --db postgresql://…")
    tuning.heartbeat_seconds()
    os.umask(0o077)
    _log_as_json()
    with ExitStack() as cleanup:
        listener = cleanup.enter_context(network.listen_at(host, port))
        if isinstance(plan.place, Path):
            files.make_folder(plan.place.parent, parents=True)
            if not (lock := Lock(plan.place.with_name(f"{plan.place.name}.lock"))).acquire(patience=1):
                raise BridgeError(
                    "relay_running", f"Another relay is serving {plan.place}.", "Stop it, or give another --db."
                )
            cleanup.callback(lock.release)
        # Here, so that a fault is one plain error, and workers find the tables made.
        storage.open_store(plan.place).close()
        announce = partial(ready, listener.getsockname()[1])
        if workers == 1:
            _work(plan, listener, announce)
        else:
            os.environ[watching.SHARED_FOLDER] = cleanup.enter_context(
                tempfile.TemporaryDirectory(prefix="agent-bridge-")
            )
            _supervise(plan, listener, workers, announce)


def _supervise(plan: Plan, listener: socket.socket, count: int, announce: Callable[[], None]) -> None:
    from prometheus_client.multiprocess import mark_process_dead

    stopping, context = _on_signals(), multiprocessing.get_context("spawn")
    workers = [context.Process(target=_worker, args=(plan, listener)) for _ in range(count)]
    for worker in workers:
        worker.start()
    announce()
    while not stopping.wait(1):
        for n, worker in enumerate(workers):
            if not worker.is_alive():
                log.error("worker died", extra={"fields": {"worker": worker.pid, "exit": worker.exitcode}})
                mark_process_dead(worker.pid)  # type: ignore[no-untyped-call]
                workers[n] = context.Process(target=_worker, args=(plan, listener))
                workers[n].start()
    listener.close()
    for worker in workers:
        worker.terminate()
    for worker in workers:
        worker.join(_DRAIN_SECONDS + 5)
        worker.kill()


def _worker(plan: Plan, listener: socket.socket) -> None:
    _log_as_json()
    try:
        _work(plan, listener, lambda: None)
    except BridgeError as error:
        log.error("worker cannot start", extra={"fields": {"error": error.message}})


def _work(plan: Plan, listener: socket.socket, announce: Callable[[], None]) -> None:
    processes.allow_many_connections(1_000_000)
    stopping, parent, metrics = _on_signals(), multiprocessing.parent_process(), watching.Metrics()

    async def run() -> None:
        app = App(Relay(store, plan.token, quota=plan.quota), store, tuning.heartbeat_seconds(), metrics)
        watched, loop = watching.Watched(app, store, metrics), asyncio.get_running_loop()
        upkeep, server = asyncio.create_task(app.keep_up()), serving.Server(watched, finish_seconds=_DRAIN_SECONDS)
        if follow := getattr(store, "follow", None):
            # Peers then ask afresh, at another process if need be, and notice if the database was restored.
            follow(partial(loop.call_soon_threadsafe, app.polls.end_all))
        serving_task = asyncio.create_task(server.serve([listener]))
        # A full collection over thousands of polls would hold every one of them up.
        gc.freeze()
        gc.set_threshold(20_000, 50, 100)
        log.info("serving", extra={"fields": {"port": listener.getsockname()[1]}})
        announce()
        while not (stopping.is_set() or serving_task.done() or (parent and not parent.is_alive())):
            await asyncio.sleep(_TICK_SECONDS)
        log.info("draining")
        watched.is_draining = server.should_exit = True
        while not serving_task.done():
            app.polls.end_all()
            await asyncio.wait([serving_task], timeout=_TICK_SECONDS)
        upkeep.cancel()

    with closing(storage.open_store(plan.place)) as store:
        asyncio.run(run())
    log.info("stopped")


def _on_signals() -> threading.Event:
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    return stopping


def _log_as_json() -> None:
    (handler := logging.StreamHandler()).setFormatter(watching.JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("agent_bridge").setLevel(logging.INFO)
