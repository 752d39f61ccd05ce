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
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple

from prometheus_client.multiprocess import mark_process_dead

from agent_bridge.protocol.errors import BridgeError
from agent_bridge.relay.app import App
from agent_bridge.relay.queues import Quota
from agent_bridge.relay.service import Relay
from agent_bridge.relay.store import Store
from agent_bridge.system import files, network, processes, serving
from agent_bridge.system.context import PROCESS
from agent_bridge.system.locks import Lock

from . import monitoring, storage

log = logging.getLogger("agent_bridge.relay")

_DRAIN_SECONDS = 15
_TICK_SECONDS = 0.1
_WORKER_CHECK_SECONDS = 1
_MOST_CONNECTIONS = 1_000_000


class Settings(NamedTuple):
    """What every worker serves, and on which terms."""

    database: storage.Location
    token: str
    quota: Quota
    heartbeat_seconds: float


def serve(settings: Settings, host: str, port: int, workers: int, ready: Callable[[int], None]) -> None:
    """Serve until SIGTERM or Ctrl-C. `ready` is called with the port once it accepts connections."""
    if workers > 1 and isinstance(settings.database, Path):
        raise BridgeError("usage", "SQLite serves one worker.", "Leave out --workers, or give --db postgresql://…")
    with ExitStack() as cleanup:
        listener = cleanup.enter_context(network.listen_at(host, port))
        if isinstance(settings.database, Path):
            cleanup.enter_context(_sole_server(settings.database))
        # Open the store once here, so that a fault is one plain error and the workers find the tables made.
        storage.open_store(settings.database).close()
        os.umask(0o077)
        _log_as_json()
        announce = partial(ready, listener.getsockname()[1])
        if workers == 1:
            _run_worker(settings, listener, announce)
        else:
            shared_folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="agent-bridge-"))
            # Workers inherit this process's environment, which is the only place where prometheus_client looks.
            os.environ[monitoring.SHARED_FOLDER_VARIABLE] = shared_folder  # noqa: TID251
            _supervise(settings, listener, workers, announce)


@contextmanager
def _sole_server(database: Path) -> Iterator[None]:
    """Keep any other relay from serving a SQLite file for the length of a block."""
    files.make_folder(database.parent, parents=True)
    lock = Lock(database.with_name(f"{database.name}.lock"))
    if not lock.acquire(timeout=1):
        raise BridgeError("relay_running", f"Another relay is serving {database}.", "Stop it, or give another --db.")
    try:
        yield
    finally:
        lock.release()


def _supervise(settings: Settings, listener: socket.socket, count: int, announce: Callable[[], None]) -> None:
    """Keep `count` worker processes running until a signal comes, and then stop them."""
    stopping = _event_set_by_signals()
    workers = [_spawn_worker(settings, listener) for _ in range(count)]
    announce()
    while not stopping.wait(_WORKER_CHECK_SECONDS):
        for index, worker in enumerate(workers):
            if not worker.is_alive():
                log.error("worker died", extra={"fields": {"worker": worker.pid, "exit": worker.exitcode}})
                mark_process_dead(worker.pid)  # type: ignore[no-untyped-call]
                workers[index] = _spawn_worker(settings, listener)
    listener.close()
    for worker in workers:
        worker.terminate()
    for worker in workers:
        worker.join(_DRAIN_SECONDS + 5)
        worker.kill()


def _spawn_worker(settings: Settings, listener: socket.socket) -> BaseProcess:
    worker = multiprocessing.get_context("spawn").Process(target=_worker_main, args=(settings, listener))
    worker.start()
    return worker


def _worker_main(settings: Settings, listener: socket.socket) -> None:
    """Run a worker in a process of its own."""
    _log_as_json()
    try:
        _run_worker(settings, listener, announce=lambda: None)
    except BridgeError as error:
        log.error("worker cannot start", extra={"fields": {"error": error.message}})


def _run_worker(settings: Settings, listener: socket.socket, announce: Callable[[], None]) -> None:
    """Serve in this process until a signal comes or its parent dies."""
    processes.allow_many_connections(_MOST_CONNECTIONS)
    stopping = _event_set_by_signals()
    with closing(storage.open_store(settings.database)) as store:
        asyncio.run(_serve_store(settings, store, listener, announce, stopping))
    log.info("stopped")


async def _serve_store(
    settings: Settings, store: Store, listener: socket.socket, announce: Callable[[], None], stopping: threading.Event
) -> None:
    # This has to agree with prometheus_client, which reads the process's own environment.
    metrics = monitoring.Metrics(is_shared=monitoring.SHARED_FOLDER_VARIABLE in PROCESS.env)
    relay = Relay(store, settings.token, quota=settings.quota)
    app = App(relay, store, settings.heartbeat_seconds, metrics)
    monitored_app = monitoring.MonitoredApp(app, store, metrics)
    server = serving.Server(monitored_app, finish_seconds=_DRAIN_SECONDS)
    upkeep = asyncio.create_task(app.upkeep.run())
    # Only the PostgreSQL store has `follow`, and it cannot be imported here because it needs an optional extra.
    if follow := getattr(store, "follow", None):
        # A break ends every poll. Peers then ask afresh, at another process if need be, and notice a restored database.
        loop = asyncio.get_running_loop()
        follow(partial(loop.call_soon_threadsafe, app.polls.end_all))
    serving_task = asyncio.create_task(server.serve([listener]))
    # A full garbage collection over thousands of polls would hold every one of them up.
    gc.freeze()
    gc.set_threshold(20_000, 50, 100)
    log.info("serving", extra={"fields": {"port": listener.getsockname()[1]}})
    announce()
    while not (stopping.is_set() or serving_task.done() or _has_lost_parent()):
        await asyncio.sleep(_TICK_SECONDS)

    log.info("draining")
    monitored_app.is_draining = True
    server.should_exit = True
    # Polls are ended at every tick, since a listener whose poll ends opens the next at once.
    while not serving_task.done():
        app.polls.end_all()
        await asyncio.wait([serving_task], timeout=_TICK_SECONDS)
    upkeep.cancel()


def _has_lost_parent() -> bool:
    parent = multiprocessing.parent_process()
    return parent is not None and not parent.is_alive()


def _event_set_by_signals() -> threading.Event:
    """Return an event that SIGTERM and SIGINT set, in place of ending the process."""
    stopping = threading.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: stopping.set())
    return stopping


def _log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(monitoring.JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("agent_bridge").setLevel(logging.INFO)
